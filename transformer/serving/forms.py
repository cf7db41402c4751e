"""The bodies of requests, as JSON or as forms, within the limits."""

import asyncio
import json
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

MOST_TEXTS, MOST_ALTERNATIVES = 256, 9
BYTES_PER_CHARACTER, SPARE_BYTES = 12, 1 << 16  # with the longest escapes; for the other fields
BODY_SECONDS = 30
Text = Annotated[str, Field(max_length=1 << 24)]  # a bound makes pydantic refuse lone surrogates


class Form(BaseModel):
    source: Text
    target: Text
    api_key: Text | None = None


class TranslateForm(Form):
    q: Annotated[list[Text], Field(max_length=MOST_TEXTS)] | Text
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, Field(ge=0, le=MOST_ALTERNATIVES)] = 0


class SuggestForm(Form):
    q: Text
    s: Text


AnyForm = TypeVar("AnyForm", bound=Form)


async def read_form(request: Request, kind: type[AnyForm], most_characters: int) -> AnyForm:
    body = await _body(request, most_characters * BYTES_PER_CHARACTER + SPARE_BYTES)
    try:
        values = await _values(request, body)
        return kind.model_validate({k: v for k, v in values.items() if v is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise HTTPException(400, f"{problem['loc'][0]}: {problem['msg'].lower()}") from None
    except (ValueError, RecursionError):
        raise HTTPException(400, "the body is neither a JSON object nor a form in UTF-8") from None


async def _body(request: Request, most_bytes: int) -> bytes:
    body, declared = b"", int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(BODY_SECONDS):
            chunks = request.stream()
            while max(declared, len(body)) <= most_bytes:
                if not (chunk := await anext(chunks, b"")):
                    return body
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
    raise HTTPException(413, f"the body has over {most_bytes:,} bytes")


async def _values(request: Request, body: bytes) -> dict[str, Any]:
    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    kind = request.headers.get("content-type", "")
    pairs: list[tuple[str, Any]]
    if "json" in kind or body.lstrip().startswith(b"{"):
        if not isinstance(values := json.loads(body), dict):
            raise ValueError
        return values
    if kind.startswith("multipart/"):
        pairs = (await Request(request.scope, receive).form(max_files=0)).multi_items()
    else:  # Starlette would put U+FFFD for bytes that are not UTF-8
        pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict")
    texts = [value for key, value in pairs if key == "q"]
    return dict(pairs) | ({"q": texts} if len(texts) > 1 else {})
