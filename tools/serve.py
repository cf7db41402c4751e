"""Serve models over HTTP, with LibreTranslate's API."""

import argparse
import os
from pathlib import Path

from transformer import extras

from . import flags

KEY_VARIABLE = "H5NMT_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="[FROM:TO=]MODEL", help="one for each pair of languages")
    add("--host", default="127.0.0.1", help="default: only this machine can connect")
    add("--port", type=int, default=5000, help="default 5000; 0 takes a free one")
    add("--api-key", type=flags.text, metavar="KEY", help=f"to require; or set {KEY_VARIABLE}")
    add(
        "--allow-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="a site whose pages may call the server, as https://example.org, or *; repeatable",
    )
    add("--suggestions", type=Path, metavar="FILE", help="accept corrections, and keep them here")

    add = parser.add_argument_group("limits").add_argument
    add(
        "--max-characters",
        type=flags.count,
        default=20_000,
        metavar="N",
        help="of a request, which may have a tenth as many sentences, and placeholders; "
        "default 20,000",
    )
    add(
        "--max-seconds",
        type=flags.count,
        default=120,
        metavar="N",
        help="that the model may spend on a request; default 120",
    )
    add(
        "--max-queue",
        type=flags.count,
        default=256,
        metavar="N",
        help="requests that may wait; default 256",
    )
    flags.add_running_flags(parser)
    flags.add_search_flags(parser)


def run(args: argparse.Namespace) -> None:
    for module in ("starlette", "uvicorn", "python_multipart", "py3langid"):
        extras.require(module, "serve")
    from transformer.serving.access import Access
    from transformer.serving.directions import Directions
    from transformer.serving.limits import Limits
    from transformer.serving.server import Server
    from transformer.serving.service import Service
    from transformer.serving.suggestions import Suggestions

    api_key = os.environ.get(KEY_VARIABLE) if args.api_key is None else args.api_key
    access = Access(api_key, args.allow_origin)
    limits = Limits(args.max_characters, args.max_seconds, args.max_queue)
    directions = Directions.load(args.models, flags.model_options(args), flags.search_options(args))
    suggestions = Suggestions(args.suggestions, directions) if args.suggestions else None
    Server(Service(directions, limits, suggestions), access, args.host, args.port).run()
