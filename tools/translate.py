"""Translate text: one line out for each line in. Or fill in a PO or XLIFF file."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from transformer.errors import InputError

from . import documents, flags
from .output import results, to_json

if TYPE_CHECKING:
    from transformer.translation.translator import Translation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    add = parser.add_argument
    add("-o", "--output", default="-", metavar="FILE")
    add(
        "--nbest",
        type=flags.count,
        metavar="N",
        help="translations or samples a line, tab-separated",
    )
    add("--detail", action="store_true", help="for --json: token log-probabilities and alignment")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--prefix", type=flags.text, metavar="TEXT", help="start every translation with this")
    add("--prefix-file", metavar="FILE", help="the same, with one prefix for each line")
    flags.add_search_flags(parser)
    add = parser.add_argument_group("sampling").add_argument
    add("--sample", action="store_true", help="draw translations at random")
    add("--temperature", type=float, metavar="T")
    add("--top-k", type=flags.count, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest tokens that make up P")
    add("--seed", type=int, metavar="N")


def run(args: argparse.Namespace) -> None:
    from transformer.log import WarningCounter, progress_bar

    translator, options = flags.load_translator(args, args.models), flags.search_options(args)
    if kind := documents.kind_of(args):
        return documents.fill(args, kind, translator, options)
    if args.detail and not args.json:
        raise InputError("--detail adds to the output of --json; give both")
    options["detail"] = args.detail
    sources, more = translator.sources, [args.prefix_file] if args.prefix_file else []
    line = 1
    with (
        WarningCounter() as warnings,
        results(args.output, args) as write,
        progress_bar("translating", " lines", shown=args.output != "-") as bar,
    ):
        # Refuse wrong options before waiting for input.
        translator.search([], warnings=warnings, **options)
        for read in flags.read_input(args, translator, beside=more):
            block = read.sides
            rows = list(zip(*block[:sources], strict=True))
            prefixes = block[-1] if more else [args.prefix or ""] * len(rows)
            found = translator.search(
                rows, prefixes=prefixes, first_line=line, warnings=warnings, **options
            )
            write(_format(translations, args) for translations in found)
            line += len(rows)
            bar.update(len(rows))


def _format(translations: "list[Translation]", args: argparse.Namespace) -> str:
    if not args.json:
        return "\t".join(each.text for each in translations if each.text)
    nbest = {"nbest": [_fields(each) for each in translations]} if args.nbest else {}
    return to_json(_fields(translations[0]) | nbest)


def _fields(translation: "Translation") -> dict[str, Any]:
    fields = asdict(translation).items()
    return {key: value for key, value in fields if value is not False and value is not None}
