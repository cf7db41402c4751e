"""The routes, which are LibreTranslate's."""

import asyncio
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ..errors import InputError
from ..text.languages import english_name
from .access import Access
from .forms import AnyForm, SuggestForm, TextsForm, TranslateForm, read_form
from .jobs import Job
from .limits import TooMuchError
from .service import Service

_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'"
)
_CLIENT_GONE = 499  # the status of an answer that nobody will read


def make_app(service: Service, access: Access) -> ASGIApp:
    """Make the web application. It answers only while some thread runs `service.scheduler`."""
    handlers = _Handlers(service, access)
    routes = [
        Route("/", handlers.page),
        Route("/health", handlers.health),
        Route("/frontend/settings", handlers.settings),
        Route("/languages", handlers.languages, methods=["GET", "POST"]),
        Route("/translate", handlers.translate, methods=["POST"]),
        Route("/detect", handlers.detect, methods=["POST"]),
        Route("/suggest", handlers.suggest, methods=["POST"]),
    ]
    error_handlers = dict.fromkeys((HTTPException, InputError, Exception), _error_as_json)
    app = Starlette(routes=routes, exception_handlers=error_handlers)
    if not access.origins:
        return app
    # Around the whole application, so that a page can read its errors too.
    return CORSMiddleware(app, access.origins, allow_methods=["GET", "POST"], allow_headers=["*"])


@dataclass
class _Handlers:
    """One method for each route. They run in the event loop, so slow work goes to a thread."""

    service: Service
    access: Access

    async def page(self, request: Request) -> Response:
        text = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        return HTMLResponse(text, headers={"Content-Security-Policy": _PAGE_POLICY})

    async def health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def settings(self, request: Request) -> Response:
        """Tell the page what it must know of this server."""
        directions = [
            {
                "source": direction.source,
                "target": direction.target,
                "name": f"{english_name(direction.source)} → {english_name(direction.target)}",
            }
            for direction in self.service.directions
        ]
        settings = {
            "charLimit": self.service.limits.max_characters,
            "keyRequired": bool(self.access.api_key),
            "suggestions": self.service.suggestions is not None,
            "directions": directions,
        }
        return JSONResponse(settings)

    async def languages(self, request: Request) -> Response:
        return JSONResponse(self.service.directions.listing())

    async def translate(self, request: Request) -> Response:
        form = await self._read(request, TranslateForm)
        order = await asyncio.to_thread(self.service.accept, form)
        if order.job:
            await self._run(order.job, request)
        return JSONResponse(order.answer())

    async def detect(self, request: Request) -> Response:
        form = await self._read(request, TextsForm)
        self.service.limits.check_texts(form.texts)
        return JSONResponse([self.service.detect(form.texts)._asdict()])

    async def suggest(self, request: Request) -> Response:
        suggestions = self.service.suggestions
        if not suggestions:
            raise HTTPException(403, "suggestions are turned off on this server")
        self.access.check_may_suggest(request)
        form = await self._read(request, SuggestForm)
        for text in (form.q, form.s):
            self.service.limits.check_texts([text])
        direction = self.service.direction(form.source, form.target)
        await asyncio.to_thread(suggestions.add, direction, form.q, form.s)
        return JSONResponse({"success": True})

    async def _read(self, request: Request, form_class: type[AnyForm]) -> AnyForm:
        form = await read_form(request, form_class, self.service.limits.max_characters)
        self.access.check_key(form)
        return form

    async def _run(self, job: Job, request: Request) -> None:
        """Queue a job and wait for it, or abandon it if its client hangs up."""
        max_queue = self.service.limits.max_queue
        if self.service.scheduler.waiting >= max_queue:
            problem = f"{max_queue:,} requests are waiting already; try again soon"
            raise HTTPException(429, problem, {"Retry-After": "1"})
        self.service.scheduler.submit(job)
        done = asyncio.wrap_future(job.done)
        # After the body, nothing else can be received.
        hung_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        await asyncio.wait([done, hung_up], return_when=asyncio.FIRST_COMPLETED)
        hung_up.cancel()
        if done.cancel():  # which also cancels the job, and fails if that is done
            raise HTTPException(_CLIENT_GONE, "the client has hung up")
        done.result()


async def _error_as_json(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, TooMuchError):
        return JSONResponse({"error": str(error)}, 413)
    if isinstance(error, InputError):
        return JSONResponse({"error": str(error)}, 400)
    return JSONResponse({"error": "the server failed; its log has the reason"}, 500)
