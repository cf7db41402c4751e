"""Draw the loss, dev score, learning rate, speed and gate of one run or several."""

import argparse
from pathlib import Path

from transformer.storage.outputs import refuse_stored

from .evaluate import metric


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="a folder written by train")
    add("--out", required=True, type=Path, metavar="FILE", help="the picture: .png, .svg or .pdf")
    add("--x", choices=["update", "minutes"], default="update", help="the horizontal axis")
    add(
        "--metric",
        type=metric,
        metavar="NAME",
        help="the dev score to draw; default: the first run's validation.metric",
    )


def run(args: argparse.Namespace) -> None:
    from transformer.runs.plot import plot_runs

    refuse_stored(args.out)
    plot_runs(args.runs, args.out, args.x, args.metric)
