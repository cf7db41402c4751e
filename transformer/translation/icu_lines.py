"""Lines that are ICU messages, of which only the text of the branches is translated."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from ..text.codes import CodeTable
from ..text.icu import IcuMessage, is_icu
from ..text.placeholders import Span
from .results import Translation, length_normalized
from .segments import Input


class IcuLine:
    """A line that has been taken apart.

    Attributes:
        inputs: The texts to translate: each branch, and the message around them.
    """

    def __init__(self, line: Input) -> None:
        (text,) = line.row
        self._codes = CodeTable(text)
        self._message = IcuMessage(text, self._codes)
        self.inputs = []
        for masked in self._message.texts:
            shown, codes = self._codes.show(masked)
            self.inputs.append(Input((shown,), line.number, spans=[Span(*code) for code in codes]))

    @classmethod
    def parse(cls, line: Input) -> "IcuLine | None":
        """Return None for any line that is not a well-formed ICU message."""
        if len(line.row) == 1 and not line.spans and not line.prefix and is_icu(line.row[0]):
            with suppress(ValueError):
                return cls(line)
        return None

    def join(self, parts: Sequence[Translation], length_penalty: float) -> Translation:
        """Put the message together from a translation of each of `inputs`."""
        texts = [
            self._codes.recover(part.text, masked)
            for part, masked in zip(parts, self._message.texts, strict=True)
        ]
        logprob = sum(part.logprob for part in parts)
        tokens = sum(part.tokens for part in parts)
        matches = tuple(chain.from_iterable(part.matches or () for part in parts))
        token_logprobs = tuple(chain.from_iterable(part.token_logprobs or () for part in parts))
        return Translation(
            text=self._codes.write(self._message.with_texts(texts)),
            logprob=logprob,
            tokens=tokens,
            score=length_normalized(logprob, tokens, length_penalty),
            truncated=any(part.truncated for part in parts),
            matches=None if parts[0].matches is None else matches,
            token_logprobs=None if parts[0].token_logprobs is None else token_logprobs,
            alignment=None if parts[0].alignment is None else (),  # its words are partly syntax
        )
