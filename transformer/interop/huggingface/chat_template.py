"""Encoding chats through a tokenizer's own template, and finding the replies among the ids.

A template does not say where a reply lies. Nor does it render the start of a chat as it renders
the whole: Qwen3's puts an empty `<think>` block before the last reply only. So the whole chat is
rendered once as it is, and once for each reply with a mark in place of that reply. The reply is
the stretch in which the two texts differ. What a template puts before it belongs to the prompt.
"""

import re
from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np

from ...corpus.chats import Chat
from ...errors import InputError
from ...vocabulary.chats import EncodedChat, UnsupportedChatError
from .vocabulary import HubVocabulary

# For a tokenizer that has no template of its own.
PLAIN_TEMPLATE = (
    "{{ bos_token or eos_token }}"
    "{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content }}"
    "{% if message.role == 'assistant' %}{{ eos_token }}{% endif %}{{ '\\n\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)
_MARK = "\ufdd0"  # a noncharacter, which Unicode keeps out of interchanged text
_MARKED_REPLY = {"role": "assistant", "content": _MARK}


class ChatTemplate:
    """A `ChatEncoder` for a tokenizer of transformers.

    Args:
        vocabulary: Has the tokenizer. Its `end` closes a last reply that the template leaves open.
        template: The template's Jinja source, which transformers renders in a sandbox.
    """

    def __init__(self, vocabulary: HubVocabulary, template: str) -> None:
        if not hasattr(vocabulary.tokenizer, "backend_tokenizer"):
            raise InputError(
                "this model's tokenizer does not tell where its pieces are, so the replies of a "
                "chat cannot be found; take another model"
            )
        self._vocabulary = vocabulary
        self._template = template
        added = vocabulary.tokenizer.added_tokens_decoder
        self._special_ids = {token for token, piece in added.items() if piece.special}
        special_names = [re.escape(added[token].content) for token in self._special_ids]
        self._special_name = re.compile("|".join(special_names))
        self._closing_token = closing_token_pattern(vocabulary.tokenizer)

    def encode(self, chat: Chat) -> EncodedChat:
        """Return the ids of `apply_chat_template`, with the loss on each reply and its end."""
        text = self._render(chat)
        self._check_complete(chat, text)
        spans = [self._reply_span(chat, index, text) for index in chat.replies]
        ids, offsets = self._tokenize(text, self._render_escaped(chat, text))
        loss_mask = np.zeros(len(ids), bool)
        is_open = False
        for start, stop in spans:
            closing = self._closing_token.match(text, stop)
            if closing:
                stop = closing.end()
            (overlapping,) = np.nonzero((offsets[:, 1] > start) & (offsets[:, 0] < stop))
            loss_mask[overlapping[0] : overlapping[-1] + 1] = True
            # A tool call may have a closing token of its own, which then is a part of its span.
            is_open = not closing and ids[overlapping[-1]] not in self._special_ids
        loss_mask[0] = False  # nothing predicts the first token
        if is_open and chat.replies[-1] == len(chat.messages) - 1:
            # In some templates it is the next speaker's name that ends a reply.
            kept = overlapping[-1] + 1
            ids = np.append(ids[:kept], np.int32(self._vocabulary.end))
            loss_mask = np.append(loss_mask[:kept], True)
        return EncodedChat(ids, loss_mask)

    def encode_prompt(self, chat: Chat) -> list[int]:
        """Return all the ids that would stand before the text of a reply to `chat`."""
        answered = replace(chat, messages=[*chat.messages, _MARKED_REPLY])
        text = self._render(answered)
        self._check_complete(answered, text)
        # A space belongs to the word after it, and so a last one to the reply.
        prompt = text[: text.rindex(_MARK)].rstrip(" ")
        ids, _ = self._tokenize(prompt, self._render_escaped(answered, text))
        return ids.tolist()

    def _render(self, chat: Chat) -> str:
        try:
            text: str = self._vocabulary.tokenizer.apply_chat_template(
                chat.messages, tools=chat.tools, chat_template=self._template, tokenize=False
            )
        except Exception as error:  # a template may raise anything
            raise UnsupportedChatError(f"the model's chat template refuses it: {error}") from None
        return text

    def _check_complete(self, chat: Chat, text: str) -> None:
        """Refuse a chat of which the template has left out a part without a word."""
        if chat.tools and self._render(replace(chat, tools=None)) == text:
            raise UnsupportedChatError("the model's chat template has no place for tools")
        for index, message in enumerate(chat.messages):
            if "tool_calls" in message:
                without_calls = {key: message[key] for key in message if key != "tool_calls"}
                if self._render(_with_message(chat, index, without_calls)) == text:
                    raise UnsupportedChatError(
                        "the model's chat template has no place for tool calls"
                    )
            elif message["content"].strip() not in text:  # it may only be quoted or shortened
                marked = _with_message(chat, index, message | {"content": _MARK})
                if _MARK not in self._render(marked):
                    raise UnsupportedChatError(
                        f"the model's chat template leaves out its {message['role']} turn"
                    )

    def _reply_span(self, chat: Chat, index: int, text: str) -> tuple[int, int]:
        """Return where in `text`, the rendered chat, the message `index` starts and stops."""
        marked = self._render(_with_message(chat, index, _MARKED_REPLY))
        start = _common_length(text, marked)
        stop = len(text) - _common_length(text[start:][::-1], marked[start:][::-1])
        if start == stop:
            raise UnsupportedChatError("the model's chat template leaves out one of its replies")
        return len(text[:start].rstrip(" ")), stop  # with any space before it, as in a prompt

    def _render_escaped(self, chat: Chat, text: str) -> str:
        """Return `text`, but with marks wherever the chat itself names a special token."""
        escaped = Chat(self._escape(chat.messages), self._escape(chat.tools))
        if escaped == chat:
            return text
        escaped_text = self._render(escaped)
        if len(escaped_text) != len(text):
            raise UnsupportedChatError("it names a special token that the chat template acts on")
        return escaped_text

    def _escape(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._special_name.sub(lambda name: _MARK + name[0][1:], value)
        if isinstance(value, list):
            return [self._escape(item) for item in value]
        if isinstance(value, dict):
            return {key: self._escape(item) for key, item in value.items()}
        return value

    def _tokenize(self, text: str, escaped_text: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids (tokens,), and where in `text` each starts and stops (tokens, 2).

        A special token's name that the chat itself holds stays text, so it cannot end a turn.
        """
        tokenized = self._vocabulary.tokenized
        encoding = tokenized(text, add_special_tokens=False, return_offsets_mapping=True)
        ids: list[int] = []
        offsets: list[tuple[int, int]] = []
        for token, (start, stop) in zip(
            encoding["input_ids"], encoding["offset_mapping"], strict=True
        ):
            spelling = [token]
            if token in self._special_ids and text[start:stop] != escaped_text[start:stop]:
                options = {"add_special_tokens": False, "split_special_tokens": True}
                spelling = tokenized(text[start:stop], **options)["input_ids"]
            ids += spelling
            offsets += [(start, stop)] * len(spelling)
        if not ids:
            raise UnsupportedChatError("it is empty")
        return np.array(ids, np.int32), np.array(offsets)


def closing_token_pattern(tokenizer: Any) -> re.Pattern[str]:
    """Return a pattern for what ends a turn: any white space, and then an added token."""
    names = [piece.content for piece in tokenizer.added_tokens_decoder.values()]
    longest_first = sorted(filter(str.strip, names), key=len, reverse=True)
    return re.compile(rf"\s*({'|'.join(map(re.escape, longest_first))})")


def _common_length(first: str, second: str) -> int:
    """Count the characters with which both texts start."""
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect_left(lengths, True, key=lambda length: first[:length] != second[:length])


def _with_message(chat: Chat, index: int, message: dict[str, Any]) -> Chat:
    messages = list(chat.messages)
    messages[index] = message
    return replace(chat, messages=messages)
