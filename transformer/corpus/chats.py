"""Chats, and the three forms in which they are published: `messages`, ShareGPT and Alpaca.

Each is read into the first form, which is the one that chat templates take: a list of messages
with a `role` and a `content`. The text keeps all its white space, and is only put into NFC.
"""

import json
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ..errors import InputError
from ..log import quietly
from ..text.lines import is_blank
from . import formats
from .formats import jsonl, parquet
from .options import ReadOptions, choice_for
from .streams import STDIN, TextFile

Message = dict[str, Any]

FORMAT = "chat"  # the name for `--format`, which a pipe needs
_TURN_LISTS = ("messages", "conversations", "conversation")
_CHAT_KEYS = (*_TURN_LISTS, "instruction")
_JSON_CHAT_START = re.compile(
    rf'(?s)\s*\[?\s*\{{.*?"(({"|".join(_TURN_LISTS)})"\s*:\s*\[|instruction"\s*:)'
)
_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "model": "assistant",
    "bard": "assistant",
    "bing": "assistant",
    "function_call": "assistant",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
    "observation": "tool",
}
_PASSED_TO_TEMPLATES = ("name", "tool_call_id", "reasoning_content", "weight")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Chat:
    """A conversation.

    Attributes:
        messages: Each has a `role` and a `content`. An assistant's may have `tool_calls`, or a
            `weight` of 0, which keeps it out of the loss.
        tools: The JSON schemas of the tools that the assistant may call.
    """

    messages: list[Message]
    tools: list[Any] | None = None

    @classmethod
    def parse(cls, record: Any) -> Self:
        """Read a published record, or a bare list of messages; or raise ValueError."""
        if isinstance(record, list):
            record = {"messages": record}
        if not isinstance(record, Mapping):
            raise ValueError("a chat is a list of messages, or an object that has one")
        turns = next((record[key] for key in _TURN_LISTS if record.get(key) is not None), None)
        if turns is None:
            turns = _alpaca_turns(record)
        if not isinstance(turns, list):
            raise ValueError("its messages are not a list")
        messages = [_message(turn) for turn in turns]
        has_system_turn = any(message["role"] == "system" for message in messages)
        if not has_system_turn and (system := _text(record.get("system"))):
            messages.insert(0, {"role": "system", "content": system})
        tools = _unpacked(record.get("tools") or None)
        if tools is not None and not isinstance(tools, list):
            raise ValueError("its tools are not a list")
        return cls(messages, tools or None)

    def to_json(self) -> str:
        """Return the chat as one line of ASCII, in the form `messages`."""
        return json.dumps({"messages": self.messages, "tools": self.tools})

    @property
    def replies(self) -> list[int]:
        """The indices of the messages that a model is to learn."""
        return [index for index, message in enumerate(self.messages) if _is_reply(message)]

    @property
    def reference(self) -> str:
        """The text of the assistant's message that ends the chat; blank if there is none."""
        return self.messages[-1]["content"] if self._ends_with_assistant else ""

    def prompt(self) -> Self:
        """Return the chat that a model is to answer: this one, without any `reference`."""
        return self.first(len(self.messages) - 1) if self._ends_with_assistant else self

    def first(self, count: int) -> Self:
        """Return the chat of the first `count` messages."""
        return replace(self, messages=self.messages[:count])

    @property
    def last_user_text(self) -> str:
        """What the user said last."""
        texts = [message["content"] for message in self.messages if message["role"] == "user"]
        return texts[-1] if texts else ""

    @property
    def _ends_with_assistant(self) -> bool:
        return bool(self.messages) and self.messages[-1]["role"] == "assistant"


def holds_chats(path: str, options: ReadOptions) -> bool:
    """Tell whether a file is to be read as chats: by `--format`, or else by its first fields."""
    format_name = (choice_for(path, options.formats).name or "").lower()
    if format_name == FORMAT:
        return True
    chooses_fields = options.columns or (options.source_lang and options.target_lang)
    if chooses_fields or format_name not in ("", "jsonl", "parquet"):
        return False
    if path == STDIN or not os.path.isfile(path):  # a pipe can be read only once
        return False
    with quietly():
        file = _open(path, options)
        if _is_parquet(path, options):
            return any(field[0] in _CHAT_KEYS for field in parquet.paths_in_schema(file))
        return starts_like_chats(file.head)


def starts_like_chats(text: str) -> bool:
    """Tell whether a text begins as JSON with the fields of a chat."""
    return _JSON_CHAT_START.match(text) is not None


def read_chats(path: str, options: ReadOptions) -> Iterator[tuple[int, Chat]]:
    """Yield the chats of JSON Lines, a JSON array or Parquet, each with its line number."""
    if options.columns:
        raise InputError("chats are read without --columns; leave it out")
    file = _open(path, options)
    if _is_parquet(path, options):
        records = parquet.records(file)
    else:
        records = jsonl.records(file, numbers_as_text=False)
    for line, record in records:
        try:
            chat = Chat.parse(record)
        except ValueError as error:
            raise file.error(line, f"{error}; mend or remove that chat") from None
        yield line, chat


def _open(path: str, options: ReadOptions) -> TextFile:
    return TextFile(path, *choice_for(path, options.encodings))


def _is_parquet(path: str, options: ReadOptions) -> bool:
    format_name = (choice_for(path, options.formats).name or "").lower()
    return format_name == "parquet" or formats.extension_of(path) == ".parquet"


def _is_reply(message: Message) -> bool:
    if message["role"] != "assistant" or message.get("weight") == 0:
        return False
    return "tool_calls" in message or not is_blank(message["content"])


def _alpaca_turns(record: Mapping[str, Any]) -> list[Message]:
    """Turn an instruction, its input and its output into messages. Dolly's names serve too."""
    if "instruction" not in record:
        raise ValueError("it has no field 'messages', 'conversations' or 'instruction'")
    history = record.get("history") or []
    if not isinstance(history, list) or any(
        not isinstance(pair, list) or len(pair) != 2 for pair in history
    ):
        raise ValueError("its history is not a list of pairs of a request and a reply")
    request_parts = [_text(record.get(key)) for key in ("instruction", "input", "context")]
    request = "\n\n".join(part for part in request_parts if not is_blank(part))
    turns = []
    for earlier_request, earlier_reply in history:
        turns.append({"role": "user", "content": earlier_request})
        turns.append({"role": "assistant", "content": earlier_reply})
    turns.append({"role": "user", "content": request})
    reply = record.get("output", record.get("response"))
    if reply is not None:
        turns.append({"role": "assistant", "content": reply})
    return turns


def _message(turn: Any) -> Message:
    """Put a turn of `messages` or of ShareGPT into the form that chat templates take."""
    if not isinstance(turn, Mapping) or not turn.keys() & {"content", "value", "tool_calls"}:
        raise ValueError("a turn needs 'role' and 'content', or 'from' and 'value'")
    speaker = str(turn.get("role") or turn.get("from")).lower()
    if speaker not in _ROLES:
        raise ValueError(f"the role {speaker!r} is not system, user, assistant or tool")
    content = turn.get("content", turn.get("value"))
    calls = turn.get("tool_calls") or turn.get("function_call")
    if speaker == "function_call":  # in ShareGPT, the call is the turn's text
        calls = content
        content = None
    message: Message = {"role": _ROLES[speaker], "content": _text(content)}
    if calls:
        calls = _unpacked(calls)
        message["tool_calls"] = list(map(_tool_call, calls if isinstance(calls, list) else [calls]))
    return message | {key: turn[key] for key in _PASSED_TO_TEMPLATES if turn.get(key) is not None}


def _tool_call(call: Any) -> dict[str, Any]:
    """Return a call with its arguments as an object, as templates expect them."""
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise ValueError("a tool call names no function")
    arguments = _unpacked(function.get("arguments") or {})
    identity = {"id": call["id"]} if call.get("id") else {}
    function = {"name": function["name"], "arguments": arguments}
    return {**identity, "type": "function", "function": function}


def _unpacked(value: Any) -> Any:
    """Parse JSON that a field holds as a string."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise ValueError("a tool, or a call of one, is not valid JSON") from None


def _text(content: Any) -> str:
    """Return a turn's text. It may be null, a number, or a list of parts that are all text."""
    if content is None:
        return ""
    if isinstance(content, list):
        if any(isinstance(part, str) for part in content):
            raise ValueError("a turn is a list of texts; join them, or make a chat of each")
        if not all(isinstance(part, Mapping) and part.get("type") == "text" for part in content):
            raise ValueError("a turn holds more than text, such as an image")
        return "".join(_text(part.get("text")) for part in content)
    if isinstance(content, int | float):
        return json.dumps(content)
    if not isinstance(content, str):
        raise ValueError(f"a turn holds a {type(content).__name__}, not text")
    if _NOT_TEXT.search(content):
        raise ValueError("a turn holds a NUL or half of a surrogate pair, which is not text")
    return unicodedata.normalize("NFC", content)
