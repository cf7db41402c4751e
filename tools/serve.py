"""Serve models over HTTP, with LibreTranslate's API."""

import argparse
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from transformer import extras
from transformer.errors import InputError

from . import flags

if TYPE_CHECKING:
    from transformer.translation.translator import Translator

KEY_VARIABLE = "H5NMT_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="[FROM:TO=]MODEL", help="one for each pair of languages")
    add("--host", default="127.0.0.1", help="default: only this machine can connect")
    add("--port", type=int, default=5000, help="default 5000; 0 takes a free one")
    add("--api-key", type=flags.text, metavar="KEY", help=f"to require; or set {KEY_VARIABLE}")
    add("--suggestions", type=Path, metavar="FILE", help="turn /suggest on, and keep them here")
    add("--max-characters", type=flags.count, default=20_000, metavar="N", help="of a request")
    add("--max-queue", type=flags.count, default=256, metavar="N", help="requests that may wait")
    flags.add_running_flags(parser)
    flags.add_search_flags(parser)


def run(args: argparse.Namespace) -> None:
    for module in ("starlette", "uvicorn", "python_multipart", "babel"):
        extras.require(module, "serve")
    from transformer.serving.app import Service
    from transformer.serving.server import serve
    from transformer.serving.suggestions import Suggestions

    key = os.environ.get(KEY_VARIABLE) if args.api_key is None else args.api_key
    if key == "":
        raise InputError(f"the key is empty; give one, or leave out --api-key and {KEY_VARIABLE}")
    if len(args.models) > 1 and (args.memory or args.memory_targets):
        raise InputError(
            "--memory serves one model; give it to 'h5nmt prepare' for each of several"
        )
    translators: dict[tuple[str, str], Translator] = {}
    options = flags.search_options(args)
    for name in args.models:
        pair, translator = _load(args, name)
        if translators.setdefault(pair, translator) is not translator:
            raise InputError(f"two models are for {pair[0]} to {pair[1]}; write FROM:TO=MODEL")
        translator.search(["warm up"], **options)  # which refuses wrong options, and builds indexes
    suggestions = Suggestions(args.suggestions, translators) if args.suggestions else None
    service = Service(translators, options, args.max_characters, args.max_queue, key, suggestions)
    serve(service, args.host, args.port)


def _load(args: argparse.Namespace, name: str) -> tuple[tuple[str, str], "Translator"]:
    own = argparse.Namespace(**vars(args) | {"models": [name]})
    if match := re.fullmatch(r"(?!hf:)([\w-]+):([\w-]+)=(.+)", name):
        own.source_lang, own.target_lang, *own.models = match.groups()
    translator = flags.load_translator(own, own.models)
    source, target = translator.languages
    if translator.sources > 1:
        raise InputError(f"{name} takes several sources, but a request has only one text")
    if not (source and target):
        raise InputError(
            f"{name} does not record its languages; give --source-lang and --target-lang, "
            f"or write them before it, as in en:de={name}"
        )
    return (source, target), translator
