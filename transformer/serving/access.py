"""Who may use the server: the key, and the pages from which browsers may call it."""

import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ..errors import InputError
from .forms import Form

ANY_ORIGIN = "*"
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Access:
    """The checks that a request must pass.

    Args:
        api_key: What requests must give, if anything.
        origins: The other sites whose pages may call the server from a browser.
    """

    def __init__(self, api_key: str | None = None, origins: Sequence[str] = ()) -> None:
        if api_key == "":  # as from an unset variable, which must not leave the server open
            raise InputError("the key is empty; give one, or leave out --api-key and H5NMT_API_KEY")
        self.api_key = api_key
        self.origins = [_as_browsers_send_it(origin) for origin in origins]

    def check_key(self, form: Form) -> None:
        """Refuse a request without the right key."""
        given = (form.api_key or "").encode()
        if self.api_key and not secrets.compare_digest(given, self.api_key.encode()):
            raise HTTPException(403, "api_key is missing or wrong")

    def check_may_suggest(self, request: Request) -> None:
        """Refuse a suggestion from a page of a site that is not named.

        A browser lets any page send a form, and only hides the answer. That is no protection for a
        request with a lasting effect. Neither does `*` open this to every site.
        """
        origin = request.headers.get("origin")
        if origin is None or (origin in self.origins and origin != ANY_ORIGIN):
            return
        is_own_host = origin.partition("://")[2] == request.headers.get("host")
        # Behind a proxy that rewrites `Host`, only the browser knows that the page is this site's.
        if not is_own_host and request.headers.get("sec-fetch-site") != "same-origin":
            raise HTTPException(403, "a page from another site may not make suggestions")


def _as_browsers_send_it(origin: str) -> str:
    if origin == ANY_ORIGIN:
        return origin
    problem = f"{origin!r} is no origin; give a scheme and a host, as in https://example.org, or *"
    try:
        parts = urlsplit(origin.lower())
    except ValueError:
        raise InputError(problem) from None
    if not (parts.scheme and parts.netloc) or parts.path not in ("", "/") or "*" in origin:
        raise InputError(problem)
    return f"{parts.scheme}://{parts.netloc.removesuffix(_DEFAULT_PORTS.get(parts.scheme, ''))}"
