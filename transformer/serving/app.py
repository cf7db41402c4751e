"""The routes."""

import asyncio
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

from babel import Locale
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from ..errors import InputError
from ..translation.documents.markup import Page
from ..translation.translator import Translator
from .batching import Batcher, Job
from .forms import AnyForm, Form, SuggestForm, TranslateForm, read_form
from .suggestions import Pair, Suggestions

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'"
)


class _Lines:
    """Plain text, with the interface of a `Page`."""

    def __init__(self, text: str) -> None:
        self._parts = re.split(r"(\r\n|[\r\n])", text)
        self.texts = self._parts[::2]

    def with_texts(self, translations: Sequence[str]) -> str:
        return "".join(a + b for a, b in zip(translations, [*self._parts[1::2], ""], strict=True))


@dataclass
class Service:
    translators: Mapping[Pair, Translator]
    options: dict[str, Any]  # of search
    max_characters: int  # of a request
    max_queue: int  # requests
    api_key: str | None = None
    suggestions: Suggestions | None = None
    batcher: Batcher = field(default_factory=Batcher)

    def app(self) -> Starlette:
        routes = [
            Route("/", self.page),
            Route("/health", self.health),
            Route("/languages", self.languages, methods=["GET", "POST"]),
            Route("/translate", self.translate, methods=["POST"]),
            Route("/suggest", self.suggest, methods=["POST"]),
        ]
        kinds = HTTPException, InputError, Exception
        return Starlette(routes=routes, exception_handlers=dict.fromkeys(kinds, _as_json))

    async def page(self, request: Request) -> Response:
        text = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        return HTMLResponse(text, headers={"Content-Security-Policy": _POLICY})

    async def health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def languages(self, request: Request) -> Response:
        pairs, names = self.translators, Locale("en").languages
        return JSONResponse(
            [
                {
                    "code": code,
                    "name": names.get(code.replace("-", "_"), code),
                    "targets": [target for source, target in pairs if source == code],
                }
                for code in sorted({code for pair in pairs for code in pair})
            ]
        )

    async def translate(self, request: Request) -> Response:
        form = await self._form(request, TranslateForm)
        pair, texts = self._pair(form), [form.q] if isinstance(form.q, str) else form.q
        self._check_size(texts)
        if len(self.batcher.waiting) >= self.max_queue:
            problem = f"{self.max_queue:,} requests are waiting already; try again soon"
            raise HTTPException(429, problem, {"Retry-After": "1"})
        documents = [Page(text) if form.format == "html" else _Lines(text) for text in texts]
        options = self.options | ({"protect": True} if form.format == "html" else {})
        if form.alternatives:
            options |= {"nbest": 1 + form.alternatives, "beam": max(5, 1 + form.alternatives)}
        job = Job(self.translators[pair], [line for d in documents for line in d.texts], options)
        await self.batcher.run(job)
        found, versions = iter(job.texts), []
        for document in documents:
            by_rank = zip(*(next(found) for _ in document.texts), strict=True)
            versions.append(list(dict.fromkeys(map(document.with_texts, by_rank))))
        answer: dict[str, Any] = {"translatedText": [best for best, *_ in versions]}
        if form.alternatives:
            answer["alternatives"] = [others for _, *others in versions]
        if form.source == "auto":  # nothing is detected: there is only one choice
            answer["detectedLanguage"] = [{"confidence": 0, "language": pair[0]}] * len(texts)
        if isinstance(form.q, str):
            answer = {key: values[0] for key, values in answer.items()}
        return JSONResponse(answer | ({"warnings": job.warnings} if job.warnings else {}))

    async def suggest(self, request: Request) -> Response:
        if not self.suggestions:
            raise HTTPException(403, "suggestions are turned off on this server")
        # Any page in a browser can send a form, and this one has a lasting effect.
        origin = request.headers.get("origin")
        if origin and urlsplit(origin).netloc != request.headers.get("host"):
            raise HTTPException(403, "a page from another site may not make suggestions")
        form = await self._form(request, SuggestForm)
        self._check_size([form.q, form.s])
        await asyncio.to_thread(self.suggestions.add, self._pair(form), form.q, form.s)
        return JSONResponse({"success": True})

    async def _form(self, request: Request, kind: type[AnyForm]) -> AnyForm:
        form = await read_form(request, kind, self.max_characters)
        given = (form.api_key or "").encode()
        if self.api_key and not secrets.compare_digest(given, self.api_key.encode()):
            raise HTTPException(403, "api_key is missing or wrong")
        return form

    def _check_size(self, texts: Sequence[str]) -> None:
        if (size := sum(map(len, texts))) > self.max_characters:
            problem = f"the text has {size:,} characters; the limit is {self.max_characters:,}"
            raise HTTPException(413, problem)

    def _pair(self, form: Form) -> Pair:
        fitting = [
            (source, target)
            for source, target in self.translators
            if form.source.lower() in (source.lower(), "auto")
            and form.target.lower() == target.lower()
        ]
        if len(fitting) != 1:
            known = ", ".join(f"{source} to {target}" for source, target in self.translators)
            raise HTTPException(400, f"source and target must name one of these pairs: {known}")
        return fitting[0]


async def _as_json(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, InputError):
        return JSONResponse({"error": str(error)}, 400)
    return JSONResponse({"error": "the server failed; its log has the reason"}, 500)
