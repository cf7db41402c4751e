"""Arranges the references of a dev or test set for scoring."""

from ..log import log
from .formats.rows import Block, Rows


def merge_references(rows: Rows, sources: int) -> Rows:
    """Turn the rows that share their first `sources` sides into one row with several references.

    A row with fewer distinct references than another is filled up with blank ones.
    """
    first_lines: dict[tuple[str, ...], int] = {}
    references: dict[tuple[str, ...], dict[str, None]] = {}  # the inner ones are ordered sets
    for line, row in rows.numbered():
        source = row[:sources]
        first_lines.setdefault(source, line)
        references.setdefault(source, {}).update(dict.fromkeys(filter(None, row[sources:])))
    width = max(1, *map(len, references.values()))
    merged = []
    for source, texts in references.items():
        blanks = [""] * (width - len(texts))
        merged.append([*source, *texts, *blanks])
    sides = [list(side) for side in zip(*merged, strict=True)]
    return Rows(sides, list(first_lines.values()))


def arrange_references(name: str, rows: Rows, sources: int, merge: bool) -> Rows:
    """Return the rows as they are to be scored, and warn of what would distort the scores.

    Args:
        name: What messages call the set.
        rows: Its sources, and then its references.
        sources: How many of the sides are sources.
        merge: Whether to apply `merge_references`.
    """
    inputs = rows.sides[:sources]
    references = rows.sides[sources:]
    # A table of references often has the source in a column too.
    real_references = [side for side in references if side != inputs[0]]
    if 0 < len(real_references) < len(references):
        log.warning(f"{name}: a reference that is the source itself is left out")
        rows = Rows([*inputs, *real_references], rows.lines)
    if merge:
        rows = merge_references(rows, sources)
    _warn_of_blank_references(name, rows, sources)
    _warn_of_repeated_sources(name, rows, sources)
    return rows


def note_normalization(name: str, written: Rows, scored: Block, sources: int) -> None:
    """Warn if the `scored` references differ from the `written` ones in more than their spaces."""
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


def _warn_of_blank_references(name: str, rows: Rows, sources: int) -> None:
    lines = [line for line, row in rows.numbered() if any(row) and not any(row[sources:])]
    if lines:
        log.warning(
            f"{name}: {len(lines):,} line(s) have a blank reference and no other (the first is "
            f"line {lines[0]:,}), and are left out of the scores"
        )


def _warn_of_repeated_sources(name: str, rows: Rows, sources: int) -> None:
    """Warn if over a tenth of the rows look like further references of an earlier row."""
    first_targets: dict[tuple[str, ...], str] = {}
    lines = []
    for line, row in rows.numbered():
        target = row[sources]
        if first_targets.setdefault(row[:sources], target) != target:
            lines.append(line)
    if len(lines) > len(rows) / 10:
        log.warning(
            f"{name}: {len(lines):,} of {len(rows):,} rows repeat a source with another target "
            f"(the first is line {lines[0]:,}), and are scored apart; --merge-references makes "
            "them several references of one example"
        )
