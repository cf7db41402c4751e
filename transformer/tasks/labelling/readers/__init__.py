"""Reading labelled examples: choosing the reader for a file, or for parallel files."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from ....corpus.formats import by_extension, extension_of, jsonl, parquet
from ....corpus.formats.fields import NumberedObject
from ....corpus.named import Corpus
from ....corpus.options import ReadOptions, choice_for
from ....corpus.streams import TextFile, first_look
from ....errors import InputError
from ..examples import Example, ExampleWarnings, in_blocks
from . import conll, records, squad, tables

_RECORD_READERS: dict[str, Callable[[TextFile], Iterator[NumberedObject]]] = {
    "jsonl": jsonl.records,
    "parquet": parquet.records,
}


class ExampleFile(NamedTuple):
    """The examples of one corpus, which can be read once."""

    name: str
    blocks: Iterator[list[Example]]
    numbered_by: str = "line"

    def read(self) -> list[Example]:
        """Read all the examples."""
        return [example for block in self.blocks for example in block]

    def warnings(self) -> ExampleWarnings:
        """Make a counter for their problems."""
        return ExampleWarnings(self.name, self.numbered_by)

    def without_labels(self, is_placeholder: Callable[[str], bool]) -> "ExampleFile":
        """Read the labels that only stand for a missing one as no label."""
        blocks = (without_labels(block, is_placeholder) for block in self.blocks)
        return self._replace(blocks=blocks)


def without_labels(examples: list[Example], is_placeholder: Callable[[str], bool]) -> list[Example]:
    """Take from each example a label that only stands for a missing one."""
    return [
        example._replace(answers=()) if any(map(is_placeholder, example.answers)) else example
        for example in examples
    ]


def count_texts(paths: Sequence[str], options: ReadOptions, with_answers: bool) -> int:
    """Count the texts of a classifier's example, by the files and columns that the user names."""
    sides = max(len(paths), len(options.columns))
    return max(1, sides - 1 if with_answers else sides)


def open_examples(
    task: str,
    paths: Sequence[str],
    options: ReadOptions,
    texts: int,
    with_answers: bool,
    known_labels: Collection[str] = (),
) -> ExampleFile:
    """Open a corpus of examples.

    Args:
        task: `classify`, `tag` or `extract`.
        paths: One file, or one for each side.
        options: How the user says that they are to be read.
        texts: How many an example has.
        with_answers: Whether to read the labels, tags or answers too.
        known_labels: Those of the model or of the training data, if there are any yet. They help
            to recognise a header, and a CoNLL file.
    """
    name = Corpus(paths).name
    if texts > 2:
        raise InputError(
            f"{name} gives {texts} texts an example, but a classifier takes one or two"
        )
    if len(paths) == 1 and task != "classify":
        file = _open_own_format(task, paths[0], options, with_answers, known_labels)
        if file:
            return file
    return ExampleFile(name, tables.read(task, paths, options, texts, with_answers, known_labels))


def _open_own_format(
    task: str, path: str, options: ReadOptions, with_answers: bool, known_labels: Collection[str]
) -> ExampleFile | None:
    """Open a file of sentences to tag, or of questions, unless it is a plain table."""
    named_format = (choice_for(path, options.formats).name or "").lower()
    likely_format = named_format or next((format.name for format in by_extension(path)), "")
    columns = options.columns

    def opened() -> TextFile:
        return TextFile(path, *choice_for(path, options.encodings))

    if task == "extract" and _is_squad(path, named_format, options):
        file = opened()
        return ExampleFile(file.name, squad.read(file, with_answers), numbered_by="question")
    if likely_format in _RECORD_READERS:
        file = opened()
        read = records.read_tagged if task == "tag" else records.read_questions
        examples = read(file, _RECORD_READERS[likely_format](file), columns, with_answers)
        return ExampleFile(file.name, in_blocks(examples))
    if task == "tag" and _is_conll(path, named_format, options, with_answers):
        file = opened()
        is_universal = extension_of(path) == ".conllu"
        return ExampleFile(file.name, conll.read(file, columns, with_answers, is_universal))
    if task == "tag" and not (named_format or columns):
        file = opened()
        return ExampleFile(file.name, conll.read_unknown(file, known_labels))
    return None


def _is_squad(path: str, named_format: str, options: ReadOptions) -> bool:
    if named_format or options.columns:
        return named_format == "squad"
    if extension_of(path) in (".jsonl", ".ndjson", ".parquet"):
        return False
    return squad.may_be_squad(first_look(path, *choice_for(path, options.encodings)))


def _is_conll(path: str, named_format: str, options: ReadOptions, with_answers: bool) -> bool:
    if named_format:
        return named_format == "conll"
    if extension_of(path) in conll.EXTENSIONS:
        return True
    names_columns = any(isinstance(column, str) for column in options.columns)
    return not names_columns and (with_answers or bool(options.columns))
