"""Translate, and score with BLEU, chrF, TER or others; optionally against a baseline."""

import argparse
from typing import TYPE_CHECKING, Any

from transformer.errors import InputError

from . import flags
from .output import results, show, to_json

if TYPE_CHECKING:
    from transformer.translator import Translator

NAMES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER"}


def metric(word: str) -> str:
    """The names may be written as they are printed."""
    return word.lower() if word.lower() in NAMES else word


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    add = parser.add_argument
    add("--ref", nargs="+", action="extend", default=[], metavar="FILE", help="the references")
    add(
        "--metrics",
        nargs="+",
        action="extend",
        type=metric,
        metavar="NAME",
        help="bleu, chrf and ter (the default), chrf++, accuracy, or your own",
    )
    add("--tokenize", metavar="NAME", help="sacreBLEU's tokenizer (default: as in validation)")
    add("-o", "--output", metavar="FILE", help="also write the translations here")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--baseline", nargs="+", metavar="MODEL", help="compare with this, by paired bootstrap")
    add("--baseline-text", metavar="FILE", help="the same, given a system's translations")
    flags.add_reference_flags(parser)
    flags.add_search_flags(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.log import log
    from transformer.metrics import DEFAULT_METRICS, Scorer, bleu_problem, tokenizer_for

    translator, options = flags.load_translator(args, args.models), flags.search_options(args)
    rival = flags.load_translator(args, args.baseline) if args.baseline else None
    by_language = args.target_lang and tokenizer_for(args.target_lang)
    tokenize = args.tokenize or by_language or translator.bleu_tokenizer
    metrics = list(dict.fromkeys(args.metrics or DEFAULT_METRICS))
    scorer = Scorer(tokenize, metrics)
    rows, references, baseline = _read_test_set(args, translator)
    if "bleu" in metrics and (warning := bleu_problem(tokenize, references[0])):
        log.warning(warning)

    with results(args.output or "/dev/null", args) as write:
        best = [found[0] for found in translator.search(rows, **options)]
        write(hypotheses := [each.text for each in best])
    if args.max_length and (cut := [n for n, each in enumerate(best, 1) if each.truncated]):
        log.warning(
            f"{len(cut):,} translation(s) stop at --max-length (the first is line {cut[0]:,}), "
            "which lowers the scores"
        )
    if rival:
        baseline = rival.translate([row[: rival.sources] for row in rows], **options)
    report = scorer.score(hypotheses, references)
    if baseline:
        report["baseline"] = scorer.score(baseline, references)
        report["p_values"] = scorer.p_values(hypotheses, baseline, references)
    show(*([to_json(report)] if args.json else (_format(report, key) for key in metrics)))


def _read_test_set(
    args: argparse.Namespace, translator: "Translator"
) -> tuple[list[tuple[str, ...]], list[list[str]], list[str] | None]:
    """The rows of sources, the references, and the lines of any `--baseline-text`."""
    from transformer.text.corpus import joined, normalized
    from transformer.text.formats.rows import Rows
    from transformer.text.references import arrange_references, note_normalization

    sources, name = translator.sources, " + ".join(args.ref or args.input)
    if not args.ref and not flags.holds_targets(args, sources):
        raise InputError("give the references with --ref, or as the last of --columns")
    # Merging changes the rows, so a system's lines are counted against the merged ones.
    beside = [args.baseline_text] if args.baseline_text and not args.merge_references else []
    written = joined(flags.read_input(args, translator, args.ref, beside, all_references=True))
    if not written:
        raise InputError(f"{args.input[0]} has no lines to translate")
    sides = normalized(written, sources, keep_no_break_spaces=True).sides
    sides[sources:] = map(translator.present, sides[sources:])
    baseline = sides.pop() if beside else None
    note_normalization(name, written, sides, sources)
    sides = arrange_references(
        name, Rows(sides, written.lines), sources, args.merge_references
    ).sides
    if args.baseline_text and not beside:
        baseline = translator.present(_read_system(args, len(sides[0])))
    return list(zip(*sides[:sources], strict=True)), sides[sources:], baseline


def _read_system(args: argparse.Namespace, examples: int) -> list[str]:
    from transformer.text.lines import read_lines
    from transformer.text.options import choice_for
    from transformer.text.streams import TextFile

    file = TextFile(args.baseline_text, *choice_for(args.baseline_text, args.encoding or ()))
    lines = [line.strip() for block in read_lines(file) for line in block]
    if len(lines) != examples:
        raise InputError(
            f"{file.name} has {len(lines):,} lines, but there are {examples:,} distinct sources; "
            "with --merge-references it needs one line for each"
        )
    return lines


def _format(report: dict[str, Any], key: str) -> str:
    line = f"{NAMES.get(key, key)} {report[key]:.2f}"
    if "baseline" in report:
        line += f"  baseline {report['baseline'][key]:.2f}  p = {report['p_values'][key]:.3f}"
    return f"{line}  {report['signatures'].get(key, '')}".rstrip()
