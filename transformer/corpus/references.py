"""The references of a dev or test set: several from rows that share their sources."""

from ..log import log
from .formats.rows import Block, Rows


def merge_references(rows: Rows, sources: int) -> Rows:
    """Keep each source once, with its distinct references. Those that it lacks are blank."""
    groups: dict[tuple[str, ...], tuple[int, dict[str, None]]] = {}
    for line, row in zip(rows.lines, zip(*rows.sides, strict=True), strict=True):
        _, references = groups.setdefault(row[:sources], (line, {}))
        references.update(dict.fromkeys(filter(None, row[sources:])))
    width = max(1, *(len(references) for _, references in groups.values()))
    merged = [
        [*key, *references, *[""] * (width - len(references))]
        for key, (_, references) in groups.items()
    ]
    sides = [list(side) for side in zip(*merged, strict=True)]
    return Rows(sides, [line for line, _ in groups.values()])


def arrange_references(name: str, rows: Rows, sources: int, merge: bool) -> Rows:
    """The rows as they are to be scored."""
    inputs, references = rows.sides[:sources], rows.sides[sources:]
    # A table of references often has the source in a column too.
    others = [side for side in references if side != inputs[0]]
    if 0 < len(others) < len(references):
        log.warning(f"{name}: a reference that is the source itself is left out")
        rows = Rows([*inputs, *others], rows.lines)
    if merge:
        rows = merge_references(rows, sources)
    by_line = list(zip(rows.lines, zip(*rows.sides, strict=True), strict=True))
    if bare := [line for line, row in by_line if any(row) and not any(row[sources:])]:
        log.warning(
            f"{name}: {len(bare):,} line(s) have a blank reference and no other (the first is "
            f"line {bare[0]:,}), and are left out of the scores"
        )
    first_targets: dict[tuple[str, ...], str] = {}
    found = [
        line
        for line, row in by_line
        if first_targets.setdefault(row[:sources], row[sources]) != row[sources]
    ]
    if len(found) > len(rows) / 10:
        log.warning(
            f"{name}: {len(found):,} of {len(rows):,} rows repeat a source with another target "
            f"(the first is line {found[0]:,}), and are scored apart; --merge-references makes "
            "them several references of one example"
        )
    return rows


def note_normalization(name: str, written: Rows, scored: Block, sources: int) -> None:
    """Say so if references were changed in more than their spaces, which no metric sees."""
    changed = [
        line
        for before, after in zip(written.sides[sources:], scored[sources:], strict=False)
        for line, old, new in zip(written.lines, before, after, strict=True)
        if old.split() != new.split()
    ]
    if changed:
        log.warning(
            f"{name}: {len(changed):,} reference(s) were normalised as translations are (NFC, no "
            f"byte-order mark, pieces joined; the first is line {min(changed):,}), so the "
            "sacrebleu command would score the file as it is written differently"
        )
