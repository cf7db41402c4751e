"""Train a model. The same command resumes an interrupted run."""

import argparse
from pathlib import Path

from transformer import signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a folder written by prepare")
    add("--out", required=True, metavar="RUN", help="the run's folder")
    add(
        "--config",
        metavar="PRESET|FILE",
        help="a preset's name or a YAML file; default: auto, which fits the settings to the data",
    )
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="settings that win over --config, such as optim.lr=0.001",
    )


def run(args: argparse.Namespace) -> None:
    from transformer.config import parse_assignments, read_settings

    overrides = parse_assignments(args.set)
    given = read_settings(args.config, overrides)
    is_new = not Path(args.out, "states").exists()  # a run under way may have older presets
    if is_new and given.stands_alone:
        given.resolve()  # refuse wrong settings without waiting for torch
    with signals.postponed():  # an exception in the middle of torch's import can abort the process
        from transformer.training.launch import train
    train(args.data, args.out, args.config, overrides)
