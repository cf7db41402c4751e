"""The vocabulary of a decoder-only model, whose sources make a prompt.

The prompt's *form* is the text before, between and after the sources. A chat template is rendered
once to find it, so a stored model depends neither on that template nor on the day.
"""

import re
from functools import cached_property

from ...errors import InputError
from ...vocabulary.base import Vocabulary
from .vocabulary import HubVocabulary

_SLOT, _REPLY = "\ue000", "\ue001"  # private characters, which no template holds


class PromptVocabulary(HubVocabulary):
    """Each source brings the text before it, and the last one also what follows.

    Like all lines, each ends in `end`, which the network leaves out of the prompt.
    """

    kind = "huggingface-prompt"
    editable = False

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self.form: list[str] = self._content["form"]
        self.chat_template: str | None = self._content["chat_template"]
        self._side, tail = self._content["side"], self.form[-1].rstrip(" ")
        # A space belongs to the word after it, and so a last one to the target.
        self._before = self.form[-1][len(tail) :] if self._is_target else self.form[self._side]
        self._after = tail if self._side == len(self.form) - 2 else ""
        if self.unknown in (self.tokenizer.eos_token_id, self.tokenizer.bos_token_id):
            self.unknown = None  # as in GPT-2, which can spell anything

    def prompted(
        self, form: str | None, sources: int, chosen: bool = True
    ) -> tuple[Vocabulary, ...]:
        """A `chosen` form stays when the model is fine-tuned again."""
        tokenizer, end = self.tokenizer, self.tokenizer.eos_token_id
        first = tokenizer.bos_token or tokenizer.eos_token
        start = first * (self.tokenized("a")["input_ids"][0] == tokenizer.bos_token_id)
        if form is not None:
            parts = (start + form.replace("\\n", "\n")).split("{}")
            if len(parts) != sources + 1 or not sources:
                raise InputError(f"--prompt needs one {{}} for each of the {sources} source(s)")
        elif not sources:
            parts = [first, ""]
        elif self._content["chosen"] and len(self.form) == sources + 1:
            parts, end = self.form, self.end
        elif self.chat_template:
            parts, end = self._chat(sources)
        else:
            parts = [start, *["\n"] * sources]
        shared = self._content | {"form": parts, "end": end, "chosen": chosen and bool(sources)}
        places = ({"side": at, "is_target": at == len(parts) - 1} for at in range(len(parts)))
        return tuple(self.of(shared | place) for place in places)

    def continuing(self) -> tuple[Vocabulary, ...]:
        """Until it is trained to answer, a plain model can only go on with its source."""
        return self.prompted("{} ", 1, chosen=False)

    def _chat(self, sources: int) -> tuple[list[str], int]:
        """The form, and the token that ends a reply. The last source is the user's turn."""
        roles = [("assistant", "user")[(sources - at) % 2] for at in range(sources)]
        turns = [{"role": role, "content": _SLOT} for role in roles]
        options = {"chat_template": self.chat_template, "tokenize": False}
        render = self.tokenizer.apply_chat_template
        try:
            parts = render(turns, add_generation_prompt=True, **options).split(_SLOT)
            replied = render([*turns, {"role": "assistant", "content": _REPLY}], **options)
            if len(parts) != sources + 1:
                raise ValueError("it drops or repeats one")
        except Exception as error:  # a template may raise anything
            raise InputError(
                f"this model's chat template does not take {sources} turn(s) that end with the "
                f"user's ({error}); give another number of sources, or a --prompt"
            ) from None
        closing = self._special.search(replied.partition(_REPLY)[2])
        return parts, self.pieces.index(closing[0]) if closing else self.tokenizer.eos_token_id

    @cached_property
    def _special(self) -> re.Pattern[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        return re.compile("|".join(re.escape(each.content) for each in added if each.special))

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        # Some tokenizers put a space before a text's start. After a special token they do not.
        guard = self.tokenizer.eos_token if self._side else ""
        befores = [guard + (self._before if line or not self._is_target else "") for line in lines]
        texts = [before + line + self._after for before, line in zip(befores, lines, strict=True)]
        rows = self._ids(texts)
        for at, line in enumerate(lines):
            if self._special.search(line):  # the user's text stays text
                before, after = self._ids([befores[at], self._after])
                rows[at] = before + self._ids([line], split_special_tokens=True)[0] + after
        return [[*row[bool(guard) :], self.end] for row in rows]

    def _ids(self, texts: list[str], **options: bool) -> list[list[int]]:
        found = self.tokenized(texts, add_special_tokens=False, **options) if texts else {}
        rows: list[list[int]] = found.get("input_ids", [])
        return rows

    def decode(self, rows: list[list[int]]) -> list[str]:
        before, after = super().decode(self._ids([self._before, self._after]))
        return [text.removeprefix(before).removesuffix(after) for text in super().decode(rows)]

    @cached_property
    def fingerprint(self) -> str:
        """An ensemble's models must agree in the form too."""
        return f"{super().fingerprint} {self.form}"
