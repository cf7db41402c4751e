"""Messages that are wrapped over several lines. A model gets each paragraph on one line."""

import re
import textwrap
from dataclasses import dataclass

MIN_WORDS = 3  # of a line that was wrapped; a shorter one is an item or a heading
MIN_FILL = 0.7  # of the message's width, which a wrapped line and the next word would pass
MIN_PROSE_CHARACTERS = 40  # from which a line may go on with a capital

_SENTENCE_END = re.compile(r"""[.!?:;…。！？：]["'”’)\]]*\Z""")
_INNER_SENTENCE_END = re.compile(r"[a-z][.!?] +[A-Z][a-z]")
_NEW_ITEM = re.compile(r"[-*•+]+ |--?\w|\d+[.)] |[\w-]+: ")  # of a list, or an option's help
_COLUMN_GAP = re.compile(r"(?<=[^\s.!?]) {2,}+(?=\S)|\t")
_UNBREAKABLE = re.compile(r"<[^<>]*>|\{[^{}]*\}|(?<=\S) {2,}")


@dataclass
class _Paragraph:
    lines: list[str]

    @property
    def hanging_indent(self) -> str:
        return _indent(self.lines[-1])


class Wrapping:
    """Joins the lines of `text` that break in the middle of a sentence, and wraps translations.

    Attributes:
        unwrapped: The text, with a line for each paragraph, and a tab between the columns of a
            table. A translator keeps a tab, and would take a run of spaces for one space.
    """

    def __init__(self, text: str) -> None:
        lines = text.split("\n")
        self._width = max(map(len, lines))
        self._paragraphs = [_Paragraph([lines[0]])]
        for line in lines[1:]:
            if self._continues(self._paragraphs[-1], line):
                self._paragraphs[-1].lines.append(line)
            else:
                self._paragraphs.append(_Paragraph([line]))
        joined = "\n".join(map(_joined, self._paragraphs))
        self._column_gaps = _COLUMN_GAP.findall(joined)
        self.unwrapped = _COLUMN_GAP.sub("\t", joined)

    def wrap(self, translation: str) -> str:
        """Wrap those paragraphs of a translation of `unwrapped` that were wrapped in the source."""
        if translation.count("\t") == len(self._column_gaps):
            gaps = iter(self._column_gaps)
            translation = re.sub("\t", lambda _: next(gaps), translation)
        lines = translation.split("\n")
        if len(lines) != len(self._paragraphs):
            return translation
        for index, paragraph in enumerate(self._paragraphs):
            if len(paragraph.lines) > 1:
                bound = _UNBREAKABLE.sub(lambda match: match[0].replace(" ", "\0"), lines[index])
                wrapped = textwrap.fill(
                    bound,
                    self._width,
                    subsequent_indent=paragraph.hanging_indent,
                    break_long_words=False,
                    break_on_hyphens=False,
                )
                lines[index] = wrapped.replace("\0", " ")
        return "\n".join(lines)

    def _continues(self, paragraph: _Paragraph, line: str) -> bool:
        """Tell whether `line` only goes on where the last one of `paragraph` ran out of room."""
        previous = paragraph.lines[-1].rstrip(" ")
        content = line.strip()
        if not content or len(previous.split()) < MIN_WORDS or _SENTENCE_END.search(previous):
            return False
        if _NEW_ITEM.match(content) or _COLUMN_GAP.search(line) or previous.endswith("\r"):
            return False
        if len(_indent(line)) < len(_indent(previous)) and len(paragraph.lines) > 1:
            return False
        if len(previous) + 1 + len(content.split()[0]) < MIN_FILL * self._width:
            return False
        if content[0].islower():
            return True
        ends_like_prose = previous[-1].islower() or previous[-1] == ","
        ends_like_prose |= _INNER_SENTENCE_END.search(previous) is not None
        starts_like_prose = not content[0].isupper() or not previous.istitle()
        return ends_like_prose and starts_like_prose and len(previous) >= MIN_PROSE_CHARACTERS


def _joined(paragraph: _Paragraph) -> str:
    first, *others = paragraph.lines
    return " ".join([first.rstrip(" "), *map(str.strip, others)]) if others else first


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" "))]
