"""Examples from a table, or from a file for each side, in any format that a corpus may have."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ....corpus.formats.columns import listed, looks_like_header
from ....corpus.named import Corpus
from ....corpus.options import ReadOptions
from ....corpus.reading import Shape, read_corpus
from ....errors import InputError
from ....log import log
from ....text.lines import normalize
from ..examples import Example
from ..labels import as_number

FEWEST_ROWS_TO_COMPARE = 3
_COLUMN_NAME = re.compile(r"[^\W\d][\w.-]*")
_LABEL_COLUMN_NAME = re.compile(
    r"(?i)(\w+[ _-])?(label|class|category|target|sentiment|intent|score|rating|tag)s?([ _-]\w+)?"
)


def read(
    task: str,
    paths: Sequence[str],
    options: ReadOptions,
    texts: int,
    with_answers: bool,
    known_labels: Collection[str],
) -> Iterator[list[Example]]:
    """Yield the examples in blocks, without a header. The arguments are `open_examples`'s."""
    name = Corpus(paths).name
    if not with_answers and len(paths) == 1 and len(options.columns) == texts + 1:
        options = replace(options, columns=options.columns[:texts])  # as given to `prepare`
    # Only the labels show for certain whether the first row is a header.
    shape = Shape(
        sources=texts,
        targets=int(with_answers),
        all_references=task == "extract",
        answer_lists=False,  # a classifier gives one label, and `records.py` reads other lists
        header_warnings=not with_answers,
    )
    names_columns = any(isinstance(column, str) for column in options.columns)
    may_have_header = with_answers and not names_columns
    for rows in read_corpus(paths, shape, options):
        block = []
        for line, *fields in zip(rows.lines, *rows.sides, strict=True):
            fields = [normalize(field) for field in fields]
            block.append(Example(line, tuple(fields[:texts]), tuple(filter(None, fields[texts:]))))
        filled = [example for example in block if example.answers] if may_have_header else []
        if filled:
            may_have_header = False
            first, *later = filled
            if _is_header(first, later, task, known_labels):
                names = listed(first.texts + first.answers)
                log.info(f"{name}: line {first.line:,} is a header ({names}), and is left out")
                block.remove(first)
        if task == "tag":
            for example in block:
                check_tag_count(name, example)
        yield block


def check_tag_count(name: str, example: Example) -> None:
    """Refuse a sentence that has tags, but not one for each word."""
    if not example.answers:
        return
    words = len(example.texts[0].split())
    tags = len(example.answers[0].split())
    if words != tags:
        raise InputError(
            f"{name}, line {example.line:,} has {words} words but {tags} tags; "
            "give one tag for each word"
        )


def _is_header(
    first: Example, later: Sequence[Example], task: str, known_labels: Collection[str]
) -> bool:
    """Whether the first row names the columns: its label can be none, and its fields are names."""
    label = first.answers[0]
    if not _COLUMN_NAME.match(label.lstrip('"')) or label in known_labels:
        return False
    later_labels = {example.answers[0] for example in later}
    if task == "tag":
        later_labels = {tag for tags in later_labels for tag in tags.split()}
        if len(label.split()) > 1:
            return False
    if label in later_labels or (task == "extract" and label in first.texts[1]):
        return False
    if looks_like_header([*first.texts, label], []):
        return True
    if any(len(text.split()) > 2 for text in first.texts):
        return False
    if _LABEL_COLUMN_NAME.fullmatch(label):
        return True
    if len(later) < FEWEST_ROWS_TO_COMPARE:
        return False
    if all(as_number(other) is not None for other in later_labels):
        return True
    # Single words above sentences, with a label that is unique where the others recur.
    sentences = sum(" " in example.texts[-1] for example in later)
    labels_recur = task != "classify" or len(later_labels) <= len(later) / 5
    are_names = all(_COLUMN_NAME.fullmatch(text) for text in first.texts)
    return are_names and labels_recur and sentences > 0.9 * len(later)
