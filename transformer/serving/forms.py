"""The parameters of requests: in a JSON object, a form or the query string."""

import asyncio
import json
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

MAX_TEXTS = 256
MAX_ALTERNATIVES = 9
BYTES_PER_CHARACTER = 12  # with the longest escapes
SPARE_BYTES = 1 << 16  # for the parameters other than text
BODY_SECONDS = 30

Text = Annotated[str, Field(max_length=1 << 24)]  # a bound makes pydantic refuse lone surrogates


class Form(BaseModel):
    """What any request may have."""

    api_key: Text | None = None


class TextsForm(Form):
    """A request about one text or a list of them, which is all that `/detect` takes."""

    q: Annotated[list[Text], Field(max_length=MAX_TEXTS)] | Text

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class TranslateForm(TextsForm):
    """The parameters of `/translate`."""

    source: Text
    target: Text
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, Field(ge=0, le=MAX_ALTERNATIVES)] = 0

    @property
    def is_html(self) -> bool:
        return self.format == "html"


class SuggestForm(Form):
    """The parameters of `/suggest`: `s` is the right translation of `q`."""

    source: Text
    target: Text
    q: Text
    s: Text


AnyForm = TypeVar("AnyForm", bound=Form)


async def read_form(request: Request, form_class: type[AnyForm], max_characters: int) -> AnyForm:
    """Read and check a request's parameters. Those in the body count before the query string's.

    Args:
        request: Whose body has not been read yet.
        form_class: The parameters that the route takes.
        max_characters: Of the texts. A body too large for so many is refused unread.
    """
    body = await _read_body(request, max_characters)
    try:
        values = _parse_urlencoded(request.scope["query_string"])
    except ValueError:
        raise HTTPException(400, "the query string is not in UTF-8") from None
    try:
        values |= await _parse_body(request, body)
    except (ValueError, RecursionError):
        raise HTTPException(400, "the body is neither a JSON object nor a form in UTF-8") from None
    for name in ("format", "alternatives"):  # a form also sends the fields that are left blank
        if values.get(name) == "":
            del values[name]
    try:
        return form_class.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise HTTPException(400, f"{problem['loc'][0]}: {problem['msg'].lower()}") from None


async def _read_body(request: Request, max_characters: int) -> bytes:
    max_bytes = max_characters * BYTES_PER_CHARACTER + SPARE_BYTES
    too_large = HTTPException(
        413, f"the request has over {max_bytes:,} bytes; the limit is {max_characters:,} characters"
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
    return bytes(body)


async def _parse_body(request: Request, body: bytes) -> dict[str, Any]:
    """Return the body's parameters. Raise `ValueError` if it is malformed."""
    content_type = request.headers.get("content-type", "")
    if not body:
        return {}
    if "json" in content_type or body.lstrip().startswith(b"{"):
        values = json.loads(body)
        if not isinstance(values, dict):
            raise ValueError("no object")
        return {name: value for name, value in values.items() if value is not None}
    if content_type.startswith("multipart/"):
        return await _parse_multipart(request, body)
    return _parse_urlencoded(body)


def _parse_urlencoded(data: bytes) -> dict[str, Any]:
    # Starlette's own parser would put U+FFFD for bytes that are not UTF-8.
    return _by_name(parse_qsl(data.decode(), keep_blank_values=True, errors="strict"))


async def _parse_multipart(request: Request, body: bytes) -> dict[str, Any]:
    async def receive_again() -> Message:
        return {"type": "http.request", "body": body}

    form = await Request(request.scope, receive_again).form(max_files=0)
    return _by_name(form.multi_items())


def _by_name(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Turn a form's fields into a mapping, in which a repeated `q` is a list."""
    values = dict(fields)
    texts = [value for name, value in fields if name == "q"]
    if len(texts) > 1:
        values["q"] = texts
    return values
