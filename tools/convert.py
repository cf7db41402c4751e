"""Turn Neutron's HDF5 batches and vocabularies into a data set."""

import argparse
from pathlib import Path

from . import flags
from .output import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("train", type=Path, metavar="NEUTRON.h5")
    add("--vocabs", nargs=2, required=True, metavar=("SRC.vcb", "TGT.vcb"))
    add("--dev", type=Path, metavar="NEUTRON.h5")
    add("--out", required=True, type=Path, metavar="DATA")
    add("--force", action="store_true", help="replace other data in that folder")
    add("--batch-tokens", type=flags.count, metavar="N", help="target tokens a batch (default 512)")
    add("--target-lang", metavar="CODE", help="chooses BLEU's tokenizer")


def run(args: argparse.Namespace) -> None:
    from transformer.data.preparation.summary import format_summary, summarize
    from transformer.interop.neutron import convert

    files = {"train": args.train} | ({"dev": args.dev} if args.dev else {})
    convert(files, args.vocabs, args.out, args.batch_tokens, args.target_lang, args.force)
    show(format_summary(summarize(args.out), args.out))
