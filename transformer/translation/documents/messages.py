"""From one message of a catalogue to the texts that a model gets, and back.

On the way there, ICU branches are taken apart, outer white space and the accelerator are set aside,
and wrapped lines are joined. The way back undoes each step, whatever the model has written. Texts
are masked throughout, as `text.codes` describes.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...text.codes import Code, CodeTable, Role
from ...text.icu import IcuMessage, is_icu
from ...text.placeholders import Span
from .accelerators import AcceleratorFinder
from .directives import Directives
from .wrapping import Wrapping

_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x01-\x08\x0b\x0c\x0e-\x1f\x7f]")
_NOT_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
# The first column of a command's help, as in "  -m, --mode=MODE   set the mode".
_OPTIONS = re.compile(r"(?m)^( *)(--?\w[ -~]*+)(?=\t)")
_LETTER = re.compile(r"[^\W\d_]")


class SourceText(NamedTuple):
    """A text for the model."""

    text: str
    codes: Sequence[Span]
    line: int  # in its file


Translate = Callable[[Sequence[SourceText]], list[str]]


class Message:
    """A source that is to be translated.

    Args:
        masked: The source, with its directives or inline elements masked.
        codes: What those masks stand for.
        line: Where the source is in its file.
        accelerators: Finds the accelerators of its catalogue.
        directives: Those of its format flags, if it has any.

    Raises:
        ValueError: If it is an ICU message that is not well formed.
    """

    def __init__(
        self,
        masked: str,
        codes: CodeTable,
        *,
        line: int,
        accelerators: AcceleratorFinder,
        directives: Directives | None = None,
    ) -> None:
        self.codes = codes
        self.line = line
        self.translation: str | None = None  # masked; None if the model wrote no words
        directives = directives or Directives()
        masked = _TERMINAL_CODE.sub(lambda code: codes.add(Code(code[0], Role.ORDERED)), masked)
        self._icu = None
        if directives.is_java or is_icu(masked):
            self._icu = IcuMessage(masked, codes, directives.is_java)
        texts = self._icu.texts if self._icu else [masked]
        self._passages = [_Passage(text, codes, accelerators, directives) for text in texts]

    def source_texts(self) -> list[SourceText]:
        """List the texts that have words to translate."""
        sources = []
        for passage in self._passages:
            if passage.has_words:
                text, spans = self.codes.show(passage.body)
                sources.append(SourceText(text, [Span(*span) for span in spans], self.line))
        return sources

    def take_translations(self, translations: Iterator[str]) -> None:
        """Set `translation` from the next `translations`, one for each of `source_texts`."""
        results = [passage.restore(translations) for passage in self._passages]
        texts = [text for text in results if text is not None]
        if len(texts) < len(results):
            return
        if self._icu:
            self.translation = self._icu.with_texts(texts)
        elif "'{" in self._passages[0].body:
            self.translation = texts[0]
        else:
            self.translation = _with_typographic_apostrophes(texts[0])


def _with_typographic_apostrophes(text: str) -> str:
    """Replace those that would quote a brace in ICU, as in `l'{name}`. That suits any format."""
    text = re.sub(r"(?<!\w)'(\{[^']*)'", r"‘\1’", text)
    return text.replace("'{", "’{")


def translate_messages(messages: Sequence[Message], translate: Translate) -> None:
    """Set the `translation` of all `messages`, with one call of `translate`."""
    sources = [source for message in messages for source in message.source_texts()]
    translations = iter(translate(sources))
    for message in messages:
        message.take_translations(translations)


class _Passage:
    """A whole message, or one branch of it."""

    def __init__(
        self, masked: str, codes: CodeTable, accelerators: AcceleratorFinder, directives: Directives
    ) -> None:
        self._masked = masked
        self._codes = codes
        self._directives = directives
        self._wrapping = Wrapping(masked)
        self._options: dict[int, str] = {}  # by the code point of each one's mask
        text = _OPTIONS.sub(self._mask_options, self._wrapping.unwrapped)
        terminal_codes = [m for m in codes.masks_in(text) if _TERMINAL_CODE.match(codes[m].text)]
        margin = "".join([*filter(str.isspace, set(text)), *terminal_codes])
        body = text.strip(margin)
        self._before, _, self._after = text.partition(body) if body else (text, "", "")
        self.body, self._accelerator = accelerators.take_from(body)
        self.has_words = _LETTER.search(body) is not None

    def restore(self, translations: Iterator[str]) -> str | None:
        """Take the next translation, and return it in this passage's form; None if it is empty."""
        if not self.has_words:
            return self._masked
        translation = next(translations)
        text = self._codes.recover(translation, self._source_for(translation))
        text = _NOT_TEXT.sub("", text).strip()
        if not re.search(r"\w", text):
            return None
        if self._accelerator:
            text = self._accelerator.put_into(text)
        # The outer line breaks are the source's, as msgfmt demands.
        return self._wrapping.wrap(self._before + text.translate(self._options) + self._after)

    def _mask_options(self, match: re.Match[str]) -> str:
        indent, options = match.groups()
        mask = self._codes.add(Code(options, Role.VERBATIM))
        self._options[ord(mask)] = options
        return indent + mask

    def _source_for(self, translation: str) -> str:
        """Return `body`, with numbered directives if that is how `translation` has them."""
        numbered = self._directives.numbered(self.body, self._codes) if "$" in translation else None
        if numbered is None:
            return self.body
        texts = [self._codes[mask].text for mask in self._codes.masks_in(numbered)]
        return numbered if all(text in translation for text in texts) else self.body
