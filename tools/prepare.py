"""Turn parallel or labelled text into a data set of length-bucketed batches."""

import argparse
from pathlib import Path
from typing import Any

from . import flags
from .output import show


class AddCorpus(argparse.Action):
    def __call__(self, parser: Any, args: Any, files: Any, flag: str | None = None) -> None:
        args.latest = {"files": files}
        setattr(args, self.dest, [*(getattr(args, self.dest) or []), args.latest])


class TagCorpus(argparse.Action):
    def __call__(self, parser: Any, args: Any, tag: Any, flag: str | None = None) -> None:
        if "tag" in getattr(args, "latest", ["tag"]):
            parser.error("each --tag must follow the --train, --dev or --test that it is for")
        args.latest["tag"] = tag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    corpus: dict[str, Any] = {"nargs": "+", "action": AddCorpus, "metavar": "FILE"}
    add("--train", required=True, help="sources then target, or one file; repeatable", **corpus)
    add("--dev", help="sources then references; repeatable", **corpus)
    add("--dev-size", type=int, metavar="N", help="without --dev: sources to hold out of --train")
    add("--test", help="like --dev; scored once, when a run ends", **corpus)
    add("--tag", action=TagCorpus, type=flags.text, help="for the sources of the corpus just named")
    add("--out", required=True, type=Path, metavar="DATA", help="the folder to write")
    add(
        "--task",
        choices=["classify", "tag", "extract", "language"],
        help="default: write a target from its sources",
    )
    add("--regression", action=argparse.BooleanOptionalAction, help="whether labels are amounts")
    add("--force", action="store_true", help="replace other data in that folder")
    add("--batch-tokens", type=flags.count, metavar="N", help="target tokens a batch (default 512)")
    add("--seed", type=int, metavar="N", help="for the samples, and ties in length")
    add("--threads", type=flags.count, metavar="N", help="default: the usable cores")

    add = parser.add_argument_group("vocabulary").add_argument
    add("--vocab-size", type=flags.count, metavar="N", help="default: by the amount of text")
    add(
        "--tokenizer",
        choices=["bpe", "unigram", "char", "words"],
        help="default: bpe; char for single words",
    )
    add("--separate-vocabs", action="store_true", help="learn one for each side")
    add(
        "--keep-bpe-marks", action="store_true", help="with words: do not join pieces in the output"
    )
    add("--protect", action="store_true", help="make each frequent placeholder one piece")
    add("--keep-no-break-spaces", action="store_true", help="in targets, as French needs")
    add(
        "--vocab-from",
        nargs="+",
        metavar="FROM",
        help="a data set, a model, hf:NAME, or SentencePiece models (one, or one for each side)",
    )
    add(
        "--grow-vocab", action="store_true", help="add the tags, codes and characters that it lacks"
    )

    add = parser.add_argument_group("filters (for training pairs only)").add_argument
    add("--max-length", type=flags.count, metavar="N", help="tokens on any side (default 256)")
    add("--max-ratio", type=float, metavar="R", help="of source and target tokens, either way")
    add("--drop-duplicates", action="store_true", help="keep only the first of equal pairs")
    add("--drop-copies", action="store_true", help="drop pairs whose source equals their target")
    flags.add_memory_flags(parser, "*", "make one of the training pairs, and of any files given")
    flags.add_reference_flags(parser)
    flags.add_text_flags(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.corpus.named import Corpus
    from transformer.data.preparation.options import Options
    from transformer.data.preparation.prepare import prepare
    from transformer.data.preparation.summary import format_summary

    train, dev, test = (
        [Corpus(**corpus) for corpus in given or []] for given in (args.train, args.dev, args.test)
    )
    values = {key: getattr(args, key) for key in [*Options.model_fields, "force", "threads"]}
    # A switch that is off was not set by the user, and so is left to the default.
    options = {key: value for key, value in values.items() if value is not False}
    options["regression"] = args.regression
    further = [files for files in args.memory or () if files]
    options |= {"memory": further or bool(args.memory), "memory_targets": args.memory_targets or ()}
    show(format_summary(prepare(train, dev or None, args.out, test=test, **options), args.out))
