"""Print runs' differing settings, best scores and time, with means over seeds."""

import argparse
from pathlib import Path

from .evaluate import metric
from .output import show, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="a folder written by train"
    )
    parser.add_argument(
        "--metrics",
        nargs="+",
        action="extend",
        type=metric,
        metavar="NAME",
        help="default: each run's validation.metric, bleu and chrf",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    from transformer.runs.comparison import Comparison
    from transformer.runs.comparison_table import table_lines

    comparison = Comparison(args.runs, args.metrics or ())
    if args.json:
        show(to_json(comparison.as_dict()))
    else:
        show(*table_lines(comparison))
