"""Train a small, fast student on a teacher's translations. The same command resumes."""

import argparse
from dataclasses import asdict

from transformer import signals

from .flags import add_file_flags
from .output import show, show_table, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "teachers",
        nargs="+",
        metavar="TEACHER",
        help="a model file, a run or hf:NAME; several make an ensemble",
    )
    add("--data", required=True, metavar="DATA", help="a folder written by prepare")
    add(
        "--mono",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="further text in the source language, for the teacher to translate",
    )
    add("--out", required=True, metavar="RUN", help="the folder of the student's run")
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="settings of the student's run, such as model.decoder_layers=2",
    )
    add("--json", action="store_true", help="print JSON")
    add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.config import parse_assignments
    from transformer.corpus.options import ReadOptions, parse_columns

    overrides = parse_assignments(args.set)
    reading = ReadOptions(parse_columns(args.columns or ()), args.format or (), args.encoding or ())
    with signals.postponed():  # an exception in the middle of torch's import can abort the process
        from transformer.distillation.distill import distill
    results = distill(
        args.teachers, args.data, args.out, mono=args.mono, overrides=overrides, reading=reading
    )
    if args.json:
        show(to_json({name: asdict(figures) for name, figures in results.items()}))
        return
    bleu_titles = [f"{name} BLEU" for name in results["student"].bleu]
    table = [["model", "beam", *bleu_titles, "MB", "lines/s", "latency, ms"]]
    for name, figures in results.items():
        table.append(
            [
                name,
                str(figures.beam),
                *(f"{bleu:.2f}" for bleu in figures.bleu.values()),
                "-" if figures.megabytes is None else f"{figures.megabytes:.1f}",
                f"{figures.lines_per_second:,.0f}",
                f"{figures.latency_ms:.1f}",
            ]
        )
    show_table(table)
