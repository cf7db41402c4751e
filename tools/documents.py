"""`translate` from a PO or XLIFF file into one of the same kind."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from transformer.errors import InputError

from . import flags
from .output import results

if TYPE_CHECKING:
    from transformer.translation.translator import Translator

KINDS = {"po": (".po", ".pot"), "xliff": (".xlf", ".xliff", ".sdlxliff", ".mqxliff")}
LINE_FLAGS = ("nbest", "json", "detail", "prefix", "prefix_file", "columns")
BLOCK = 2_000  # texts


def kind_of(args: argparse.Namespace) -> str | None:
    """The output's name asks for a document, if the input can be one."""
    from transformer.corpus.formats import by_extension
    from transformer.corpus.options import choice_for

    named = choice_for(args.input[0], args.format or ())[0]
    inputs = [named.lower()] if named else [each.name for each in by_extension(args.input[0])]
    kind = next((k for k, endings in KINDS.items() if args.output.lower().endswith(endings)), None)
    if kind and kind not in inputs and KINDS.keys() & inputs:
        raise InputError(f"{args.input[0]} cannot become {args.output}; keep the file's format")
    return kind if kind in inputs else None


def fill(
    args: argparse.Namespace, kind: str, translator: "Translator", options: dict[str, Any]
) -> None:
    from transformer.corpus.options import choice_for
    from transformer.corpus.streams import TextFile
    from transformer.log import WarningCounter, log, progress_bar

    for flag in LINE_FLAGS:
        if getattr(args, flag):
            raise InputError(
                f"--{flag.replace('_', '-')} does not go with filling in {args.output}"
            )
    if translator.sources > 1 or len(args.input) > 1:
        raise InputError(f"to fill in {args.output}, give one file and a model with one source")
    warnings, options = WarningCounter(), options | {"protect": True}

    def translate(texts: Sequence[str], lines: Sequence[int]) -> list[str]:
        found: list[str] = []
        with progress_bar("translating", " texts", total=len(texts)) as bar:
            for block in (slice(at, at + BLOCK) for at in range(0, len(texts), BLOCK)):
                found += translator.translate(
                    texts[block], line_numbers=lines[block], warnings=warnings, **options
                )
                bar.update(len(found) - bar.n)
        return found

    path, reading = args.input[0], flags.read_options(args)
    file = TextFile(path, *choice_for(path, reading.encodings), self_declared=True)
    with warnings, results(args.output, args) as write:
        filled = import_module(f"transformer.translation.documents.{kind}").fill(file, translate)
        write([filled.text.removesuffix("\n")])
    ours, theirs = translator.languages[1] or "", filled.language
    if ours and theirs and ours[:2].lower() != theirs[:2].lower():
        log.warning(f"{file.name} is for the language {theirs}, but the model writes {ours}")
    log.info(f"{filled.translated:,} message(s) are translated, and marked for review")
