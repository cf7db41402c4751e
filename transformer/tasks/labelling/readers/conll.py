"""CoNLL and CoNLL-U: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ....corpus.lines import read_lines
from ....corpus.options import Column
from ....corpus.streams import STDIN, TextFile
from ....errors import InputError
from ....log import WarningCounter, log
from ....text.lines import normalize
from ..examples import Example
from .words import SPACE_REPLACED, as_word

EXTENSIONS = (".conll", ".conllu", ".iob", ".iob2", ".bio")
UNIVERSAL_WIDTH = 10
UNIVERSAL_COLUMNS = (1, 3)  # the form and the universal part of speech, counted from 0
_DOCUMENT_START = "-DOCSTART-"
_METADATA = re.compile(r"# ?[\w.:-]+ ?=[^\t]*|# new(doc|par)[^\t]*")
_FIRST_WORD_NUMBER = re.compile(r"1(-\d+)?|0\.1")
_NO_WORD_NUMBER = re.compile(r"\d+[-.]\d+")  # of a contraction or an empty node, in CoNLL-U


class _Layout(NamedTuple):
    """What the first word of a file tells about all."""

    width: int
    has_tabs: bool
    is_universal: bool


def _fields(line: str) -> list[str]:
    line = line.lstrip("\ufeff").rstrip(" \t\r")
    return line.split("\t") if "\t" in line else re.findall("[^ ]+", line)


def _layout(file: TextFile) -> _Layout | None:
    """Look at the first line that is certainly a word, and not perhaps a comment."""
    for line in file.head.splitlines():
        fields = _fields(line)
        if fields and fields[0] != _DOCUMENT_START and not fields[0].startswith("#"):
            is_numbered = bool(_FIRST_WORD_NUMBER.fullmatch(fields[0]))
            is_universal = len(fields) == UNIVERSAL_WIDTH and is_numbered
            return _Layout(len(fields), "\t" in line.strip(), is_universal)
    return None


def _is_comment(line: str, layout: _Layout | None) -> bool:
    """Tell a comment before a sentence from a first word such as "#" or a hashtag."""
    line = line.lstrip("\ufeff").strip()
    if not line.startswith("#"):
        return False
    if _METADATA.fullmatch(line):
        return True
    if layout is None or layout.width == 1:
        return line.startswith("# ") and layout is not None
    if layout.is_universal:
        return True
    return "\t" not in line and (layout.has_tabs or len(_fields(line)) != layout.width)


def _chosen_columns(columns: Sequence[Column], with_tags: bool, is_universal: bool) -> list[int]:
    """Give the index of the word's column, and if wanted that of the tag's."""
    wanted = 2 if with_tags else 1
    if not columns:
        return list(UNIVERSAL_COLUMNS if is_universal else (0, -1))[:wanted]
    if any(isinstance(column, str) for column in columns) or not wanted <= len(columns) <= 2:
        raise InputError("--columns of a CoNLL file are two numbers: the word's, and the tag's")
    return [int(column) - 1 for column in columns[:wanted]]


def read(
    file: TextFile, columns: Sequence[Column], with_tags: bool, is_universal: bool = False
) -> Iterator[list[Example]]:
    """Yield the sentences in blocks.

    Args:
        file: The open file.
        columns: The user's choice. By default the word is the first column and the tag the last;
            in CoNLL-U, the second and the fourth.
        with_tags: Whether to read the tags too.
        is_universal: Whether its name says that it is CoNLL-U. Its content can say so too.
    """
    layout = _layout(file)
    is_universal = is_universal or bool(layout and layout.is_universal)
    chosen = _chosen_columns(columns, with_tags, is_universal)
    width = max(layout.width if layout else 0, len(chosen), max(chosen) + 1)
    sentence: list[list[str]] = []  # each word, with any tag
    first_line = 0
    number = 0
    with WarningCounter(file.name, "word") as warnings:
        for lines in read_lines(file):
            block = []
            for line in lines:
                number += 1
                fields = _fields(line)
                if not fields or fields[0] == _DOCUMENT_START:
                    block += _examples_of(sentence, first_line)
                    sentence = []
                    continue
                if (is_universal or not sentence) and _is_comment(line, layout):
                    continue
                if len(fields) == UNIVERSAL_WIDTH and _NO_WORD_NUMBER.fullmatch(fields[0]):
                    continue
                if len(fields) != width and (layout or len(fields) < width):
                    raise file.error(
                        number,
                        f"{len(fields)} column(s), not {width}; a CoNLL file has a word and its "
                        "tag on each line, and a blank line after each sentence",
                    )
                word, *tags = (normalize(fields[column]) for column in chosen)
                if tags and len(tags[0].split()) != 1:
                    raise file.error(number, f"the tag {tags[0]!r} is not one word")
                if " " in word:
                    warnings.add(SPACE_REPLACED, number)
                if not sentence:
                    first_line = number
                sentence.append([as_word(word), *tags])
            yield block
        yield _examples_of(sentence, first_line)


def _examples_of(sentence: list[list[str]], line: int) -> list[Example]:
    """Give the one example of a sentence, or none if it has no words."""
    if not sentence:
        return []
    words, *tags = (" ".join(column) for column in zip(*sentence, strict=True))
    return [Example(line, (words,), tuple(tags))]


def read_unknown(file: TextFile, tags: Collection[str]) -> Iterator[list[Example]]:
    """Read input to be tagged: a sentence on each line, unless it is evidently CoNLL.

    Args:
        file: The open file, whose name says nothing.
        tags: The model's.
    """
    if file.path != STDIN and _looks_like_conll(file, tags):
        log.info(f"{file.name} has a word and its tags on each line, so it is read as CoNLL")
        yield from read(file, (), with_tags=False)
        return
    first_line = 1
    for lines in read_lines(file):
        yield [Example(number, (normalize(line),)) for number, line in enumerate(lines, first_line)]
        first_line += len(lines)


def _looks_like_conll(file: TextFile, tags: Collection[str]) -> bool:
    layout = _layout(file)
    if layout and layout.is_universal and layout.has_tabs:
        return True
    rows = [fields for fields in map(_fields, file.head.splitlines()) if fields]
    ending_in_tag = sum(len(fields) > 1 and fields[-1] in tags for fields in rows)
    return ending_in_tag > len(rows) / 2
