"""Score a model's output or a file of translations, and compare it with other systems."""

import argparse
from collections.abc import Sequence
from typing import Any

from . import flags, predict
from .output import input_names, show, show_table, to_json

# Keys of a report that the plain output does not list as scores.
NOT_METRICS = (
    *("name", "length_ratio", "signature", "signatures", "baseline", "p_values"),
    *("loss", "tokens"),
)


def metric(word: str) -> str:
    """Accept the name of a built-in metric as it is printed, too."""
    from transformer.evaluation.metrics import DISPLAY_NAMES

    return word.lower() if word.lower() in (*DISPLAY_NAMES, "f1") else word


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    # Files of translations need neither a model nor sources.
    next(action for action in parser._actions if action.dest == "models").required = False
    parser.set_defaults(input=[])
    add = parser.add_argument
    add("--hyp", metavar="FILE", help="score these translations, and give no MODEL")
    add("--ref", nargs="+", action="extend", default=[], metavar="FILE", help="the references")
    add(
        "--metrics",
        nargs="+",
        action="extend",
        default=[],
        type=metric,
        metavar="NAME",
        help="bleu, chrf and ter (the default), chrf++, accuracy, or your own; "
        "for a model that labels, all that suit its task",
    )
    predict.add_answer_flags(parser)
    add("--tokenize", metavar="NAME", help="sacreBLEU's tokenizer (default: as in validation)")
    add("-o", "--output", metavar="FILE", help="also write the MODEL's translations here")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--baseline",
        nargs="+",
        default=[],
        metavar="MODEL",
        help="compare with this model or ensemble, by paired bootstrap",
    )
    add("--baseline-text", metavar="FILE", help="the same, given a system's translations")
    add(
        "--systems",
        nargs="+",
        action="extend",
        default=[],
        metavar="MODEL|FILE",
        help="models or files of translations, for a table that tests each against the first",
    )
    flags.add_reference_flags(parser)
    flags.add_search_flags(parser)


def run(args: argparse.Namespace) -> None:
    from transformer import evaluate
    from transformer.storage.outputs import refuse_input

    if args.output:
        refuse_input(args.output, input_names(args))
    options = vars(args).copy()
    for name in ("models", "json", "run", "imports"):
        del options[name]
    report = evaluate(*args.models or (), **options)
    if args.json:
        show(to_json(report))
    elif "systems" in report:
        _show_systems(report["systems"], args.metrics)
    else:
        _show_scores(report, args.metrics)


def _metric_names(scores: dict[str, Any], chosen: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(chosen)) or [name for name in scores if name not in NOT_METRICS]


def _show_scores(report: dict[str, Any], chosen: Sequence[str]) -> None:
    """Print a line for each metric."""
    from transformer.evaluation.metrics import display_name
    from transformer.log import log

    baseline = report.get("baseline")
    for name in _metric_names(report, chosen):
        line = f"{display_name(name)} {report[name]:.2f}"
        if baseline:
            line += f"  baseline {baseline[name]:.2f}  p = {report['p_values'][name]:.3f}"
        show(f"{line}  {report['signatures'].get(name, '')}".rstrip())
    if "length_ratio" in report:  # not among the results, where scripts expect a line a metric
        ratios = f"{report['length_ratio']:.3f}"
        if baseline:
            ratios += f", baseline {baseline['length_ratio']:.3f}"
        log.info(f"length ratio {ratios} (characters, output / reference)")


def _show_systems(systems: list[dict[str, Any]], chosen: Sequence[str]) -> None:
    """Print a row for each system. The signatures go to standard error."""
    from transformer.evaluation.metrics import display_name
    from transformer.log import log

    names = _metric_names(systems[0], chosen)
    header = ["system"]
    for name in names:
        header += [display_name(name), "p"]
    if "length_ratio" in systems[0]:
        header.append("length ratio")
    rows = [header]
    for system in systems:
        row = [system["name"]]
        for name in names:
            p_value = f"{system['p_values'][name]:.3f}" if "p_values" in system else "-"
            row += [f"{system[name]:.2f}", p_value]
        if "length_ratio" in system:
            row.append(f"{system['length_ratio']:.3f}")
        rows.append(row)
    show_table(rows)
    for name, signature in systems[0]["signatures"].items():
        log.info(f"{display_name(name)}: {signature}")
