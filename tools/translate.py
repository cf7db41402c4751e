"""Translate text: one line out for each line in. Or an HTML page, or a PO or XLIFF file."""

import argparse
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from transformer.errors import InputError

from . import flags
from .output import input_names, to_json

if TYPE_CHECKING:
    from transformer.translation.results import Translation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="default: standard output; a PO or XLIFF file is filled in from -i",
    )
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
    add("--temperature", type=float, metavar="T", help="divides the logits; default: 1")
    add("--top-k", type=flags.count, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest tokens that make up P")
    add("--seed", type=int, metavar="N", help="the same seed draws the same samples")


def run(args: argparse.Namespace) -> None:
    from transformer.translation.documents.files import translate_file

    if args.detail and not args.json:
        raise InputError("--detail adds to the output of --json; give both")
    translate_file(
        flags.load_translator(args, args.models),
        flags.input_files(args),
        args.output,
        prefix=args.prefix,
        prefix_file=args.prefix_file,
        line_format=partial(_json_line, with_nbest=bool(args.nbest)) if args.json else None,
        other_inputs=input_names(args),
        detail=args.detail,
        **flags.search_options(args),
    )


def _json_line(translations: "list[Translation]", with_nbest: bool) -> str:
    """Format the best translation of a line as a JSON object, which may list them all."""
    fields = _fields(translations[0])
    if with_nbest:
        fields["nbest"] = [_fields(translation) for translation in translations]
    return to_json(fields)


def _fields(translation: "Translation") -> dict[str, Any]:
    """Return the fields of a translation that are set."""
    fields = asdict(translation).items()
    return {key: value for key, value in fields if value is not False and value is not None}
