"""Print each pair's log-probability, token count and mean per token."""

import argparse

from transformer.errors import InputError

from . import flags
from .output import results, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    parser.add_argument("--target", metavar="FILE", help="the translations to score")
    parser.add_argument("-o", "--output", default="-", metavar="FILE")


def run(args: argparse.Namespace) -> None:
    from transformer.log import WarningCounter

    translator, line = flags.load_translator(args, args.models), 1
    more = [args.target] if args.target else []
    if (
        not more
        and not translator.is_language_model
        and not flags.input_files(args).holds_targets(translator.sources)
    ):
        raise InputError("give the translations with --target, or as the last of --columns")
    with WarningCounter() as warnings, results(args.output, args) as write:
        for read in flags.read_input(args, translator, more):
            *sources, targets = read.sides
            rows = list(zip(*sources, strict=True))
            scored = translator.score(
                rows,
                targets,
                tag=args.tag,
                batch_tokens=args.batch_tokens,
                first_line=line,
                warnings=warnings,
            )
            line += len(rows)
            write(
                to_json({"text": s.text, "logprob": s.logprob, "tokens": s.tokens, "mean": s.score})
                if args.json
                else f"{s.logprob:.4f}\t{s.tokens}\t{s.score:.4f}"
                for s in scored
            )
