"""Bringing a test set's text, and files of output, into the form in which they are scored."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...corpus.formats.rows import Rows
from ...corpus.reading import joined
from ...corpus.references import arrange_references, note_normalization
from ...errors import InputError
from ...evaluation.examples import EvalSet
from ...log import log
from ...text.lines import normalize
from ...text.whitespace import Whitespace, on_one_line
from ...translation.chats import NumberedChat
from .job import Job

Detokenize = Callable[[Sequence[str]], list[str]]


@dataclass(frozen=True)
class TextTestSet:
    """A test set of written text.

    Attributes:
        inputs: Each example's sources as they are written, which is how `translate` gets them.
        examples: The references and the sources, normalised.
        outputs: The lines of each system that is given as a file, by its path.
    """

    inputs: list[tuple[str, ...]]
    examples: EvalSet
    outputs: dict[str, list[str]]


def read_test_set(
    job: Job,
    read: Callable[[Sequence[str]], Iterable[Rows]],
    sources: int,
    detokenize: Detokenize,
) -> TextTestSet:
    """Read the sources, the references and the files of output.

    Args:
        job: Names the files.
        read: Gives the sources, the references, and a side for each of the files that it gets.
        sources: How many of the sides are sources.
        detokenize: Gives references the form that translations have.
    """
    inputs = job.model_options.input
    name = " + ".join(job.references or inputs)
    merge = bool(job.options.get("merge_references"))
    files = list(dict.fromkeys(job.output_files))
    # Merging changes the rows, so a system's lines are then counted against the merged ones.
    beside = [] if merge else files
    written = joined(read(beside))
    if not written:
        work = "translate" if job.models else "score"
        raise InputError(f"{(inputs or job.references)[0]} has no lines to {work}")

    end = len(written.sides) - len(beside)
    sides = Whitespace(layout=True, no_break_spaces=True).normalize_sides(
        written.sides[:end], sources
    )
    sides[sources:] = map(detokenize, sides[sources:])
    if files:  # their lines have no breaks, so no system is scored on any
        sides[sources:] = [list(map(on_one_line, side)) for side in sides[sources:]]
    note_normalization(name, written, sides, sources)
    # Without sources, each line is an example of its own.
    keys = sides[:sources] or [[f"\0{line}" for line in written.lines]]
    rows = Rows([*keys, *sides[sources:]], written.lines)
    arranged = arrange_references(name, rows, len(keys), merge).sides
    examples = EvalSet.from_columns(arranged[len(keys) :], arranged[:sources])

    raw_inputs = list(zip(*written.sides[:sources], strict=True))
    if merge:
        as_written = dict(zip(zip(*keys, strict=True), raw_inputs, strict=True))
        raw_inputs = [as_written[row] for row in examples.sources]
        texts = [job.read_output(path, len(examples), "distinct sources") for path in files]
    else:
        texts = written.sides[end:]
    outputs = {
        path: _normalize_output(path, lines, detokenize)
        for path, lines in zip(files, texts, strict=True)
    }
    return TextTestSet(raw_inputs, examples, outputs)


def chat_rows(job: Job, chats: Sequence[NumberedChat], beside: Sequence[str]) -> list[Rows]:
    """Give chats the form of a test set, as the `read` of `read_test_set`.

    The source is what the user said last. The references are the files of `--ref`, or else the
    reply that ends each chat.
    """
    if job.options.get("merge_references"):
        raise InputError("--merge-references does not go with chats; leave it out")
    references = [job.read_output(path, len(chats), "chats") for path in job.references]
    if not references:
        references = [[chat.reference for _, chat in chats]]
        if chats and not any(references[0]):
            raise InputError("no chat ends with a reply; give the references with --ref")
    outputs = [job.read_output(path, len(chats), "chats") for path in beside]
    sources = [chat.last_user_text for _, chat in chats]
    return [Rows([sources, *references, *outputs], [line for line, _ in chats])]


def _normalize_output(path: str, written: list[str], detokenize: Detokenize) -> list[str]:
    """Normalise a system's lines as the references are, and say so if a score could notice."""
    if all(line.startswith('{"text": ') and '"logprob": ' in line for line in written):
        raise InputError(
            f"{path} is the output of 'translate --json', and its JSON would be scored as text; "
            "translate without --json"
        )
    lines = detokenize([normalize(line, keep_no_break_spaces=True) for line in written])
    pairs = enumerate(zip(written, lines, strict=True), 1)
    changed = [number for number, (old, new) in pairs if old.split() != new.split()]
    if changed:
        log.warning(
            f"{path}: {len(changed):,} translation(s) were normalised as references are (the first "
            f"is line {changed[0]:,}), so the sacrebleu command would score them differently"
        )
    return lines
