"""Average the weights of model files, or of a run's last or best models."""

import argparse
from pathlib import Path

from transformer.errors import InputError
from transformer.storage.outputs import refuse_input, refuse_stored

from . import flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="model files or runs")
    parser.add_argument("--out", required=True, type=Path, metavar="MODEL", help="file to write")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--last", type=flags.count, metavar="N", help="of each run; needs train.keep_last")
    add("--best", type=flags.count, metavar="N", help="of each run; needs train.keep_best")


def run(args: argparse.Namespace) -> None:
    from transformer.log import log
    from transformer.model.averaging import is_average, write_average
    from transformer.runs.folder import RunFolder

    models = args.models
    if count := args.last or args.best:
        models = []
        for name in args.models:
            models += RunFolder(Path(name)).kept_models(count, bool(args.best))
    elif len(models) < 2:
        raise InputError("name two or more models, or a run with --last N or --best N")
    refuse_input(args.out, [*args.models, *args.imports])
    if not is_average(args.out):
        refuse_stored(args.out)
    write_average(models, args.out)
    log.info(f"wrote {args.out}, the mean of {', '.join(map(str, models))}")
