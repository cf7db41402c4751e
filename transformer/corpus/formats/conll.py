"""CoNLL: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections.abc import Collection, Iterator, Sequence

from ...errors import InputError
from ...log import WarningCounter, log
from ...text.lines import normalize
from ..lines import read_lines
from ..options import Column
from ..streams import TextFile
from .rows import Example

UNSEEN = "\u25af"  # stands for a word that shows nothing, so that its tag has a place
_COMMENT = re.compile(r"# ?[\w.:-]+ ?=[^\t]*|# new(doc|par)[^\t]*")
_NO_WORD = re.compile(r"\d+[-.]\d+")  # in CoNLL-U, the number of a contraction or an empty node


def _fields(line: str) -> list[str]:
    line = line.lstrip("\ufeff").rstrip(" \t\r")
    return line.split("\t") if "\t" in line else re.findall("[^ ]+", line)


def read(
    file: TextFile, columns: Sequence[Column], answered: bool, universal: bool = False
) -> Iterator[list[Example]]:
    """The word is the first column and the tag the last; in CoNLL-U, the second and the fourth."""
    if (
        any(isinstance(each, str) for each in columns)
        or not 1 + answered <= len(columns or "ab") <= 2
    ):
        raise InputError("--columns of a CoNLL file are two numbers: the word's, and the tag's")
    chosen = [int(each) - 1 for each in columns] or ([1, 3] if universal else [0, -1])
    chosen, tally = chosen[: 1 + answered], WarningCounter(file.name, "word")
    sentence: list[list[str]] = []
    number = first = width = 0

    def ended() -> list[Example]:
        sides = tuple(" ".join(side) for side in zip(*sentence, strict=True))
        sentence.clear()
        return [Example(first, sides[:1], sides[1:])] if sides else []

    for lines in read_lines(file):
        block = []
        for line in lines:
            number, fields = number + 1, _fields(line)
            if not fields or fields[0] == "-DOCSTART-":
                block += ended()
            elif not (_COMMENT.fullmatch(line.strip()) and not sentence):
                if len(fields) == 10 and _NO_WORD.fullmatch(fields[0]):
                    continue
                width = width or max(len(fields), len(chosen), max(chosen) + 1)
                if len(fields) != width:
                    raise file.error(
                        number,
                        f"{len(fields)} column(s), not {width}; a CoNLL file has a word and its "
                        "tag on each line, and a blank line after each sentence",
                    )
                word, *tag = (normalize(fields[at]) for at in chosen)
                if any(" " in each or not each for each in tag):
                    raise file.error(number, f"the tag {tag[0]!r} is not one word")
                if " " in word:
                    tally.add("with a space, which is read as '_'", number)
                first = first if sentence else number
                sentence.append([word.replace(" ", "_") or UNSEEN, *tag])
        yield block
    yield ended()
    tally.report()


def read_unnamed(file: TextFile, tags: Collection[str]) -> Iterator[list[Example]]:
    """A sentence on each line, unless the lines end in the model's tags."""
    rows = [] if file.path == "-" else list(filter(None, map(_fields, file.head.splitlines())))
    if rows and sum(len(row) > 1 and row[-1] in tags for row in rows) > len(rows) / 2:
        log.info(f"{file.name} has tags at the ends of its lines, so it is read as CoNLL")
        yield from read(file, (), answered=False)
        return
    done = 0
    for lines in read_lines(file):
        yield [Example(done + at, (normalize(line),)) for at, line in enumerate(lines, 1)]
        done += len(lines)
