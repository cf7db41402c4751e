"""Turn Neutron's HDF5 batches and vocabularies into a data set."""

import argparse
from pathlib import Path

from . import flags
from .output import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("train", type=Path, metavar="NEUTRON.h5", help="the training batches")
    add(
        "--vocabs",
        nargs=2,
        required=True,
        metavar=("SRC.vcb", "TGT.vcb"),
        help="the vocabulary files that the batches were built with",
    )
    add("--dev", type=Path, metavar="NEUTRON.h5", help="the batches of a dev set")
    add("--out", required=True, type=Path, metavar="DATA", help="the folder to write")
    add("--force", action="store_true", help="replace other data in that folder")
    add("--batch-tokens", type=flags.count, metavar="N", help="target tokens a batch (default 512)")
    add("--target-lang", metavar="CODE", help="chooses BLEU's tokenizer")


def run(args: argparse.Namespace) -> None:
    """Write the data set, and print its summary."""
    from transformer.data.preparation.summary import format_summary, summarize
    from transformer.interop.neutron import convert

    files = {"train": args.train}
    if args.dev:
        files["dev"] = args.dev
    convert(
        files,
        args.vocabs,
        args.out,
        batch_tokens=args.batch_tokens,
        target_lang=args.target_lang,
        force=args.force,
    )
    show(format_summary(summarize(args.out), args.out))
