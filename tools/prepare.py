"""Turn parallel or labelled text into a data set of length-bucketed batches."""

import argparse
from pathlib import Path
from typing import Any

from . import flags
from .output import show


class AddCorpus(argparse.Action):
    """Starts a corpus, as the keywords of a `Corpus`, to which the next flags may add."""

    def __call__(self, parser: Any, args: Any, files: Any, flag: str | None = None) -> None:
        args.latest_corpus = {"files": files}
        earlier_corpora = getattr(args, self.dest) or []
        setattr(args, self.dest, [*earlier_corpora, args.latest_corpus])


class DescribeCorpus(argparse.Action):
    """Sets a field of the corpus that was named last."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        corpus = getattr(args, "latest_corpus", None)
        if corpus is None or self.dest in corpus:
            parser.error(
                f"each {flag} must follow the --train, --dev, --test or --mono that it is for"
            )
        args.latest_corpus[self.dest] = value


# A switch that is not given stays None, so that `prepare` can tell it from one that is turned off.
SWITCH: dict[str, Any] = {"action": "store_true", "default": None}
SWITCH_WITH_NEGATIVE: dict[str, Any] = {"action": argparse.BooleanOptionalAction}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    _add_corpus_flags(parser)
    _add_vocabulary_flags(parser)
    _add_whitespace_flags(parser)
    _add_filter_flags(parser)
    flags.add_memory_flags(
        parser, "*", "make a memory of the training pairs, and of any files given"
    )
    flags.add_reference_flags(parser)
    parser.set_defaults(merge_references=None)
    flags.add_text_flags(parser)


def _add_corpus_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    corpus: dict[str, Any] = {"nargs": "+", "action": AddCorpus, "metavar": "FILE"}
    add(
        "--train",
        required=True,
        help="a corpus: its sources then its target, or one file with all; repeatable",
        **corpus,
    )
    add("--dev", help="a dev set: its sources then its references; repeatable", **corpus)
    add("--dev-size", type=int, metavar="N", help="without --dev: sources to hold out of --train")
    add("--test", help="like --dev; scored once, when a run ends", **corpus)
    add(
        "--tag",
        action=DescribeCorpus,
        type=flags.text,
        help="a word to put before the sources of the corpus just named",
    )
    add(
        "--langs",
        action=DescribeCorpus,
        metavar="FROM:TO",
        help="the languages of the corpus just named, as in en:de; for --mono, as in de",
    )
    add("--both-ways", help="add the reverse of each corpus, dev set and test set", **SWITCH)
    add("--mono", help="text in one language, to learn from by denoising; repeatable", **corpus)
    add("--out", required=True, type=Path, metavar="DATA", help="the folder to write")
    add(
        "--task",
        choices=["classify", "tag", "extract", "language", "chat"],
        help="default: chat for a file of chats, or else write a target from its sources",
    )
    add("--regression", help="whether labels are amounts", **SWITCH_WITH_NEGATIVE)
    add("--force", action="store_true", help="replace other data in that folder")
    add("--batch-tokens", type=flags.count, metavar="N", help="target tokens a batch (default 512)")
    add(
        "--seed",
        type=int,
        metavar="N",
        help="seeds the held-out and vocabulary samples, and the order of equal lengths",
    )
    add(
        "--threads",
        type=flags.count,
        metavar="N",
        help="threads that encode; by default, one for each usable core",
    )


def _add_vocabulary_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("vocabulary").add_argument
    add(
        "--vocab-size",
        type=flags.count,
        metavar="N",
        help="the most pieces; default: by the amount of text",
    )
    add(
        "--tokenizer",
        choices=["bpe", "unigram", "char", "words"],
        help="default: bpe; char for single words",
    )
    add("--separate-vocabs", help="learn one vocabulary for each side", **SWITCH)
    add("--keep-bpe-marks", help="with words: do not join pieces in the output", **SWITCH)
    add("--protect", help="make each frequent placeholder one piece", **SWITCH)
    add(
        "--vocab-from",
        nargs="+",
        metavar="FROM",
        help="a data set, a model, hf:NAME, or SentencePiece models (one, or one for each side)",
    )
    add(
        "--grow-vocab",
        help="add all tags, language codes and characters that it lacks, or none; "
        "default: grow it where the text needs that",
        **SWITCH_WITH_NEGATIVE,
    )


def _add_whitespace_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("white space (kept by default)").add_argument
    add(
        "--keep-layout",
        help="keep line breaks and indentation inside a field, as is the default",
        **SWITCH_WITH_NEGATIVE,
    )
    add(
        "--keep-no-break-spaces",
        help="keep no-break spaces in targets, as is the default",
        **SWITCH_WITH_NEGATIVE,
    )


def _add_filter_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("filters (for training pairs only)").add_argument
    add(
        "--max-length",
        type=flags.count,
        metavar="N",
        help="drop examples with over N tokens on any side (default 256)",
    )
    add(
        "--max-ratio",
        type=float,
        metavar="R",
        help="drop pairs of which one side has over R times the tokens of the other",
    )
    add(
        "--clean",
        help="drop pairs that are misaligned, in a wrong language, copied, cut short or junk",
        **SWITCH,
    )
    add("--drop-duplicates", help="keep only the first of equal pairs", **SWITCH)
    add("--drop-copies", help="drop pairs whose source equals their target", **SWITCH)
    add(
        "--drop-overlap",
        help="drop pairs that match a dev or test example, in either direction",
        **SWITCH_WITH_NEGATIVE,
    )


def run(args: argparse.Namespace) -> None:
    """Write the data set, and print its summary."""
    from transformer.corpus.named import Corpus
    from transformer.data.preparation.options import Options
    from transformer.data.preparation.prepare import prepare
    from transformer.data.preparation.summary import format_summary

    def corpora(given: list[dict[str, Any]] | None) -> list[Corpus]:
        return [Corpus(**fields) for fields in given or []]

    # A --memory without files asks for a memory of the training pairs alone.
    memory_corpora = [files for files in args.memory or () if files]
    summary = prepare(
        train=corpora(args.train),
        dev=corpora(args.dev) or None,
        out=args.out,
        test=corpora(args.test),
        mono=corpora(args.mono),
        memory=memory_corpora or bool(args.memory),
        memory_targets=args.memory_targets or (),
        force=args.force,
        threads=args.threads,
        **{name: getattr(args, name) for name in Options.model_fields},
    )
    show(format_summary(summary, args.out))
