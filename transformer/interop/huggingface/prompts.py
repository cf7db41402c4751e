"""The vocabulary of a decoder-only model, whose sources make a prompt.

The prompt's *form* is the text before, between and after the sources: a list with one more item
than there are sources. A chat template is rendered once to find it, so a stored model depends
neither on that template nor on the day.
"""

import re
from functools import cached_property

from ...errors import InputError
from ...vocabulary.base import Vocabulary
from ...vocabulary.chats import ChatVocabulary
from .chat_template import PLAIN_TEMPLATE, ChatTemplate, closing_token_pattern
from .vocabulary import HubVocabulary

# Private-use characters, which no template holds.
_SOURCE_MARK = "\ue000"
_REPLY_MARK = "\ue001"


class PromptVocabulary(HubVocabulary, ChatVocabulary):
    """One side of a prompt: a source with the part of the form before it, or the target.

    The last source also brings the part that follows it. Like any encoded text, each source ends
    in `end`, which the network leaves out of the prompt. The description has these keys too:

        form           the prompt's form
        chosen         whether it was trained with or given, and so stays in further fine-tuning
        side           the index of this side
        chat_template  the tokenizer's, or null
    """

    kind = "huggingface-prompt"
    editable = False

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self.form: list[str] = self._description["form"]
        self.chat_template: str | None = self._description["chat_template"]
        self._side = self._description["side"]
        # A space belongs to the word after it, and so the form's last one to the target.
        prompt_ending = self.form[-1].rstrip(" ")
        if self._is_target:
            self._before = self.form[-1].removeprefix(prompt_ending)
        else:
            self._before = self.form[self._side]
        is_last_source = self._side == len(self.form) - 2
        self._after = prompt_ending if is_last_source else ""
        if self.unknown in (self.tokenizer.eos_token_id, self.tokenizer.bos_token_id):
            self.unknown = None  # as in GPT-2, which can spell anything

    def prompted(
        self, form: str | None, sources: int, chosen: bool = True
    ) -> tuple[Vocabulary, ...]:
        """Return one vocabulary per side. A `chosen` form stays in further fine-tuning."""
        parts, end = self._form_and_end(form, sources)
        shared = self._description | {"form": parts, "end": end, "chosen": chosen and sources > 0}
        return tuple(
            self.of(shared | {"side": side, "is_target": side == len(parts) - 1})
            for side in range(len(parts))
        )

    def continuing(self) -> tuple[Vocabulary, ...]:
        """Return the sides for a model that was never trained to answer, and so only continues."""
        return self.prompted("{} ", sources=1, chosen=False)

    def chat_encoder(self) -> ChatTemplate | None:
        return ChatTemplate(self, self.chat_template) if self.chat_template else None

    def for_chats(self) -> tuple[Vocabulary, ...]:
        changes = {"chat_template": self.chat_template or PLAIN_TEMPLATE, "chosen": False}
        return self.of(self._description | changes).prompted(None, sources=1)

    def _form_and_end(self, user_form: str | None, sources: int) -> tuple[list[str], int]:
        """Choose the form for so many sources, and the id that ends the target."""
        tokenizer = self.tokenizer
        first_token = tokenizer.bos_token or tokenizer.eos_token
        adds_first_token = self.tokenized("a")["input_ids"][0] == tokenizer.bos_token_id
        opening = first_token if adds_first_token else ""
        if user_form is not None:
            parts = (opening + user_form.replace("\\n", "\n")).split("{}")
            if len(parts) != sources + 1 or not sources:
                raise InputError(f"--prompt needs one {{}} for each of the {sources} source(s)")
            return parts, tokenizer.eos_token_id
        if not sources:  # a language model needs a token from which to predict the first word
            return [first_token, ""], tokenizer.eos_token_id
        if self._description["chosen"] and len(self.form) == sources + 1:
            return self.form, self.end
        if self.chat_template:
            return self._chat_form_and_end(sources)
        return [opening] + ["\n"] * sources, tokenizer.eos_token_id

    def _chat_form_and_end(self, sources: int) -> tuple[list[str], int]:
        """Render the chat template with the sources as turns, of which the last is the user's."""
        roles = (["assistant", "user"] * sources)[-sources:]
        turns = [{"role": role, "content": _SOURCE_MARK} for role in roles]
        reply = {"role": "assistant", "content": _REPLY_MARK}
        options = {"chat_template": self.chat_template, "tokenize": False}
        render = self.tokenizer.apply_chat_template
        try:
            # Not the template's generation prompt, after which it may put more before a reply.
            text = render([*turns, reply], **options)
            prompt, reply_mark, after_reply = text.partition(_REPLY_MARK)
            parts = prompt.split(_SOURCE_MARK)
            if len(parts) != sources + 1 or not reply_mark:
                raise ValueError("it drops or repeats one")
        except Exception as error:  # a template may raise anything
            raise InputError(
                f"this model's chat template does not take {sources} turn(s) that end with the "
                f"user's ({error}); give another number of sources, or a --prompt"
            ) from None
        closing = closing_token_pattern(self.tokenizer).search(after_reply)
        return parts, self.pieces.index(closing[1]) if closing else self.tokenizer.eos_token_id

    @cached_property
    def _special_tokens(self) -> re.Pattern[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        return re.compile("|".join(re.escape(token.content) for token in added if token.special))

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        # Some tokenizers put a space before a text's start, but not after a special token. So each
        # side that goes on from another is encoded behind such a token, which is then removed.
        guard = self.tokenizer.eos_token if self._side > 0 else ""
        openings = [guard + self._before] * len(lines)
        if self._is_target:  # an empty prefix must not begin a word
            openings = [guard + self._before if line else guard for line in lines]
        pairs = list(zip(openings, lines, strict=True))
        rows = self._ids([opening + line + self._after for opening, line in pairs])
        for index, (opening, line) in enumerate(pairs):
            if self._special_tokens.search(line):  # in the user's text, its name is only text
                opening_ids, closing_ids = self._ids([opening, self._after])
                (line_ids,) = self._ids([line], split_special_tokens=True)
                rows[index] = opening_ids + line_ids + closing_ids
        guard_length = 1 if guard else 0
        return [[*row[guard_length:], self.end] for row in rows]

    def _ids(self, texts: list[str], **options: bool) -> list[list[int]]:
        """Encode texts as they stand, adding no special token."""
        if not texts:
            return []
        return self.tokenized(texts, add_special_tokens=False, **options)["input_ids"]

    def decode(self, rows: list[list[int]]) -> list[str]:
        before, after = super().decode(self._ids([self._before, self._after]))
        return [text.removeprefix(before).removesuffix(after) for text in super().decode(rows)]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the ids, and the form, in which an ensemble's models must agree too."""
        return f"{super().fingerprint} {self.form}"
