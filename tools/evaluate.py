"""Score a model's output, or a file of translations; optionally against a baseline."""

import argparse
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from transformer.errors import InputError

from . import flags, predict
from .output import results, show, to_json

if TYPE_CHECKING:
    from transformer.corpus.formats.rows import Rows
    from transformer.evaluation.metrics import Scorer
    from transformer.translation.translator import Translator

# Besides the flags of search.
MODEL_ONLY = ("baseline", "output", "source_prefix", "memory", "memory_targets", "no_memory")
TEXT_ONLY = ("baseline_text", "tokenize", "merge_references", "prompt")


class _TestSet(NamedTuple):
    rows: list[tuple[str, ...]]  # of sources
    references: list[list[str]]
    systems: list[list[str]]  # the lines of any --hyp, then of any --baseline-text


def metric(word: str) -> str:
    """The names may be written as they are printed."""
    from transformer.evaluation.metrics import DISPLAY_NAMES

    return word.lower() if word.lower() in (*DISPLAY_NAMES, "f1") else word


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    # --hyp needs neither a model nor sources.
    next(action for action in parser._actions if action.dest == "models").required = False
    parser.set_defaults(input=None)
    add = parser.add_argument
    add("--hyp", metavar="FILE", help="score these translations, and give no MODEL")
    add("--ref", nargs="+", action="extend", default=[], metavar="FILE", help="the references")
    add(
        "--metrics",
        nargs="+",
        action="extend",
        type=metric,
        metavar="NAME",
        help="bleu, chrf and ter (the default), chrf++, accuracy, or your own; "
        "for a model that labels, all that suit its task",
    )
    predict.add_answer_flags(parser)
    add("--tokenize", metavar="NAME", help="sacreBLEU's tokenizer (default: as in validation)")
    add("-o", "--output", metavar="FILE", help="also write the translations here")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--baseline", nargs="+", metavar="MODEL", help="compare with this, by paired bootstrap")
    add("--baseline-text", metavar="FILE", help="the same, given a system's translations")
    flags.add_reference_flags(parser)
    flags.add_search_flags(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.log import log

    if bool(args.models) == bool(args.hyp):
        raise InputError("give either a MODEL to translate with, or translations with --hyp FILE")
    report = _score_text(args) if args.hyp else _score_model(args)
    if args.json:
        return show(to_json(report))
    show(*(_format(report, key) for key in args.metrics))
    if "length_ratio" not in report:
        return
    # Not among the results, of which scripts expect a line for each metric.
    theirs = f", baseline {report['baseline']['length_ratio']:.3f}" if "baseline" in report else ""
    log.info(f"length ratio {report['length_ratio']:.3f}{theirs} (characters, output / reference)")


def _score_model(args: argparse.Namespace) -> dict[str, Any]:
    from transformer.log import log
    from transformer.model.file import task_of
    from transformer.vocabulary.labels import LABEL_TASKS

    args.input = args.input or ["-"]
    if (task := task_of(args.models[0])) in LABEL_TASKS:
        others = [key for key in (*MODEL_ONLY, *TEXT_ONLY) if key != "output"]
        _refuse_flags(args, others, f"a model for {task}")
        return predict.score(args)
    if args.unanswerable:
        raise InputError(f"--unanswerable is for extraction, but {args.models[0]} writes text")
    translator, options = flags.load_translator(args, args.models), flags.search_options(args)
    if translator.is_language_model:
        return _score_language_model(args, translator)
    rival = flags.load_translator(args, args.baseline) if args.baseline else None
    scorer, tokenize = _scorer(args, translator.bleu_tokenizer)
    _check_references_given(args, translator.sources)
    rows, references, systems = _read_test_set(
        args,
        lambda beside: flags.read_input(args, translator, args.ref, beside, all_references=True),
        translator.sources,
        translator.detokenize,
    )
    _check_bleu(args, tokenize, references)

    with results(args.output or "/dev/null", args) as write:
        best = [found[0] for found in translator.search(rows, **options)]
        write(hypotheses := [each.text for each in best])
    if args.max_length and (cut := [n for n, each in enumerate(best, 1) if each.truncated]):
        log.warning(
            f"{len(cut):,} translation(s) stop at --max-length (the first is line {cut[0]:,}), "
            "which lowers the scores"
        )
    if rival:
        systems = [rival.translate([row[: rival.sources] for row in rows], **options)]
    return _report(scorer, references, hypotheses, *systems)


def _score_language_model(args: argparse.Namespace, translator: "Translator") -> dict[str, Any]:
    from transformer.corpus.reading import joined

    _refuse_flags(args, ["baseline", "output", *TEXT_ONLY], "a language model")
    if args.metrics not in (None, ["perplexity"]):
        raise InputError("a language model has no references; its metric is perplexity")
    args.metrics, rows = ["perplexity"], joined(flags.read_input(args, translator, args.ref))
    if not rows or not (lines := [line for line in rows.sides[-1] if line.strip()]):
        raise InputError(f"{(args.ref or args.input)[0]} has no lines to score")
    scored = translator.score(lines, lines, batch_tokens=args.batch_tokens)
    tokens = sum(each.tokens for each in scored)
    loss = -sum(each.logprob for each in scored) / tokens
    return {"perplexity": math.exp(loss), "loss": loss, "tokens": tokens, "signatures": {}}


def _score_text(args: argparse.Namespace) -> dict[str, Any]:
    from transformer.corpus.reading import Shape, read_corpus
    from transformer.text.lines import normalize

    _refuse_flags(args, [*MODEL_ONLY, "prompt", "unanswerable"], "--hyp")
    scorer, tokenize = _scorer(args, "13a")
    args.input, options = args.input or [], flags.read_options(args)
    sources, paths = _count_sources(args, len(options.columns)), [*args.input, *args.ref]
    options.check_files([*paths, *_system_files(args)])
    _, references, systems = _read_test_set(
        args,
        lambda beside: read_corpus(paths, Shape(sources, 1, all_references=True), options, beside),
        sources,
        lambda lines: [normalize(line) for line in lines],
    )
    _check_bleu(args, tokenize, references)
    return _report(scorer, references, *systems)


def _refuse_flags(args: argparse.Namespace, keys: Sequence[str], what: str) -> None:
    """Those, and the flags of search."""
    parser = argparse.ArgumentParser()
    flags.add_search_flags(parser)
    for key in (*keys, *vars(parser.parse_args([])), "tag"):
        if (value := getattr(args, key)) not in (None, "") and value is not False:
            flag = "--" + key.replace("_", "-").removesuffix(
                "s" * (key in ("rules", "protect_patterns"))
            )
            advice = "use --baseline-text" if key == "baseline" and args.hyp else "leave it out"
            raise InputError(f"{flag} is for translating, which {what} does not do; {advice}")


def _count_sources(args: argparse.Namespace, columns: int) -> int:
    """How many of the sides are sources, where no model says so."""
    from transformer.log import log

    if args.merge_references and not args.input:
        raise InputError("--merge-references goes by the sources; give them with -i")
    if args.ref:
        if args.input and columns > len(args.input):
            raise InputError(
                "without a model it is not known which of --columns are sources; leave out -i"
            )
        return len(args.input)
    sources = max(1, columns - 1)
    _check_references_given(args, sources)
    if sources > 1:
        log.info(
            "the last of --columns is taken as the reference, and the others as sources; "
            "for several references, give the table to --ref with their columns"
        )
    return sources


def _check_references_given(args: argparse.Namespace, sources: int) -> None:
    if not args.ref and not flags.holds_targets(args, sources):
        raise InputError("give the references with --ref, or as the last of --columns")


def _scorer(args: argparse.Namespace, default_tokenizer: str) -> tuple["Scorer", str]:
    from transformer.evaluation.metrics import DEFAULT_METRICS, Scorer, tokenizer_for

    args.metrics = list(dict.fromkeys(args.metrics or DEFAULT_METRICS))
    by_language = args.target_lang and tokenizer_for(args.target_lang)
    tokenize = args.tokenize or by_language or default_tokenizer
    return Scorer(tokenize, args.metrics), tokenize


def _check_bleu(args: argparse.Namespace, tokenize: str, references: list[list[str]]) -> None:
    from transformer.evaluation.metrics import bleu_problem
    from transformer.log import log

    if "bleu" in args.metrics and (warning := bleu_problem(tokenize, references[0])):
        log.warning(warning)


def _system_files(args: argparse.Namespace) -> list[str]:
    return [path for path in (args.hyp, args.baseline_text) if path]


def _read_test_set(
    args: argparse.Namespace,
    read: Callable[[Sequence[str]], Iterable["Rows"]],
    sources: int,
    present: Callable[[Sequence[str]], list[str]],
) -> _TestSet:
    """`read` gives the sources, the references, and a side for each of the files that it gets."""
    from transformer.corpus.formats.rows import Rows
    from transformer.corpus.reading import joined, normalized
    from transformer.corpus.references import arrange_references, note_normalization

    name, files = " + ".join(args.ref or args.input), _system_files(args)
    # Merging changes the rows, so a system's lines are counted against the merged ones.
    beside = [] if args.merge_references else files
    written = joined(read(beside))
    if not written:
        work = "score" if args.hyp else "translate"
        raise InputError(f"{(args.input or args.ref)[0]} has no lines to {work}")
    end = len(written.sides) - len(beside)
    sides = normalized(written, sources, keep_no_break_spaces=True).sides[:end]
    sides[sources:] = map(present, sides[sources:])
    note_normalization(name, written, sides, sources)
    if not sources:  # each line is an example of its own
        sides, sources = [[f"\0{line}" for line in written.lines], *sides], 1
    sides = arrange_references(
        name, Rows(sides, written.lines), sources, args.merge_references
    ).sides
    texts = written.sides[end:] or [_read_system(args, path, len(sides[0])) for path in files]
    systems = [_presented(path, lines, present) for path, lines in zip(files, texts, strict=True)]
    return _TestSet(list(zip(*sides[:sources], strict=True)), sides[sources:], systems)


def _read_system(args: argparse.Namespace, path: str, examples: int) -> list[str]:
    from transformer.corpus.lines import read_lines
    from transformer.corpus.options import choice_for
    from transformer.corpus.streams import TextFile

    file = TextFile(path, *choice_for(path, args.encoding or ()))
    lines = [line.strip() for block in read_lines(file) for line in block]
    if len(lines) != examples:
        raise InputError(
            f"{file.name} has {len(lines):,} lines, but there are {examples:,} distinct sources; "
            "with --merge-references it needs one line for each"
        )
    return lines


def _presented(
    path: str, written: list[str], present: Callable[[Sequence[str]], list[str]]
) -> list[str]:
    from transformer.log import log
    from transformer.text.lines import normalize

    lines = present([normalize(line, keep_no_break_spaces=True) for line in written])
    pairs = enumerate(zip(written, lines, strict=True), 1)
    if changed := [number for number, (old, new) in pairs if old.split() != new.split()]:
        log.warning(
            f"{path}: {len(changed):,} translation(s) were normalised as references are (the first "
            f"is line {changed[0]:,}), so the sacrebleu command would score them differently"
        )
    return lines


def _report(
    scorer: "Scorer",
    references: list[list[str]],
    hypotheses: list[str],
    baseline: list[str] | None = None,
) -> dict[str, Any]:
    report = scorer.score(hypotheses, references)
    if baseline:
        report["baseline"] = scorer.score(baseline, references)
        report["p_values"] = scorer.p_values(hypotheses, baseline, references)
    return report


def _format(report: dict[str, Any], key: str) -> str:
    from transformer.evaluation.metrics import display_name

    line = f"{display_name(key)} {report[key]:.2f}"
    if "baseline" in report:
        line += f"  baseline {report['baseline'][key]:.2f}  p = {report['p_values'][key]:.3f}"
    return f"{line}  {report['signatures'].get(key, '')}".rstrip()
