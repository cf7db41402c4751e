"""Translate, and score with BLEU, chrF and TER; optionally against a baseline."""

import argparse
from typing import Any

from transformer.errors import InputError

from . import flags
from .output import results, show, to_json

NAMES = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    add = parser.add_argument
    add("--ref", nargs="+", action="extend", default=[], metavar="FILE", help="the references")
    add("--tokenize", metavar="NAME", help="sacreBLEU's tokenizer (default: as in validation)")
    add("-o", "--output", metavar="FILE", help="also write the translations here")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--baseline", nargs="+", metavar="MODEL", help="compare with this, by paired bootstrap")
    add("--baseline-text", metavar="FILE", help="the same, given a system's translations")
    flags.add_search_flags(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.log import log
    from transformer.metrics import Scorer, bleu_problem, tokenizer_for
    from transformer.text.parallel import collect

    translator, options = flags.load_translator(args, args.models), flags.search_options(args)
    rival = flags.load_translator(args, args.baseline) if args.baseline else None
    by_language = args.target_lang and tokenizer_for(args.target_lang)
    tokenize = args.tokenize or by_language or translator.bleu_tokenizer
    scorer, sources = Scorer(tokenize), translator.sources
    if not args.ref and len(args.columns or []) <= sources:
        raise InputError("give the references with --ref, or as the last of --columns")
    more = [*args.ref, *([args.baseline_text] if args.baseline_text else [])]
    sides = collect(flags.read_input(args, sources, more))
    if not sides:
        raise InputError(f"{args.input[0]} has no lines to translate")
    rows = list(zip(*sides[:sources], strict=True))
    references = [translator.present(side) for side in sides[sources:]]
    baseline = references.pop() if args.baseline_text else None
    if warning := bleu_problem(tokenize, references[0]):
        log.warning(warning)

    with results(args.output or "/dev/null", [*args.input, *more, *args.models]) as write:
        hypotheses = translator.translate(rows, **options)
        write(hypotheses)
    if rival:
        baseline = rival.translate([row[: rival.sources] for row in rows], **options)
    report = scorer.score(hypotheses, references)
    if baseline:
        report["baseline"] = scorer.score(baseline, references)
        report["p_values"] = scorer.p_values(hypotheses, baseline, references)
    show(*([to_json(report)] if args.json else (_format(report, key) for key in NAMES)))


def _format(report: dict[str, Any], key: str) -> str:
    line = f"{NAMES[key]} {report[key]:.2f}"
    if "baseline" in report:
        line += f"  baseline {report['baseline'][key]:.2f}  p = {report['p_values'][key]:.3f}"
    return f"{line}  {report['signatures'][key]}"
