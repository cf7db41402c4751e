"""Flags that several commands share."""

import argparse
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from transformer.errors import InputError

if TYPE_CHECKING:
    from transformer.text.parallel import Block
    from transformer.translator import Translator


def count(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number above 0")
    return int(word)


def columns(word: str) -> list[int]:
    return [count(part.strip()) for part in word.split(",")]


def text(word: str) -> str:
    """An argument as UTF-8, whatever the locale."""
    return os.fsencode(word).decode("utf-8")


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text").add_argument
    add(
        "--encoding", metavar="NAME", help="of files that are not UTF-8 and have no byte-order mark"
    )
    add("--columns", type=columns, metavar="N,N", help="of a TSV file: sources first, from 1")
    add("--source-prefix", type=text, metavar="TEXT", help="put before each first source, as it is")
    add("--source-lang", metavar="CODE", help="for pretrained models with language codes")
    add("--target-lang", metavar="CODE", help="the same; it also chooses BLEU's tokenizer")


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        metavar="MODEL",
        help="model file, run or hf:NAME; several: an ensemble",
    )
    add("-i", "--input", nargs="+", default=["-"], metavar="FILE", help="one for each source")
    add("--tag", type=text, default="", help="the corpus tag to put before each source")
    add("--batch-tokens", type=count, metavar="N", help="tokens in a batch, times the beam")
    add("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    add("--precision", default="fp32", choices=["fp32", "tf32", "bf16", "fp16"])
    add("--threads", type=count, metavar="N", help="default: the usable cores")
    add("--json", action="store_true", help="print JSON")
    add_text_flags(parser)


def add_search_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("search (the defaults are the model's)").add_argument
    add("--beam", type=count, metavar="N", help="1 is greedy search")
    add("--length-penalty", type=float, metavar="A", help="rank by log-probability / length ** A")
    add("--min-length", type=int, metavar="N", help="in tokens")
    add("--max-length", type=count, metavar="N", help="in tokens")
    add("--max-length-ratio", type=float, metavar="R", help="else: R times the source's, plus 16")
    add("--no-repeat-ngram", type=int, metavar="N", help="forbid repeating N tokens in a row")


def search_options(args: argparse.Namespace) -> dict[str, Any]:
    from transformer.search.settings import SearchSettings

    options = {key: getattr(args, key, None) for key in SearchSettings.model_fields}
    return options | {"tag": args.tag}


def load_translator(args: argparse.Namespace, models: list[str]) -> "Translator":
    from transformer.translator import Translator

    keys = ("device", "precision", "threads", "source_prefix", "source_lang", "target_lang")
    return Translator.load(*models, **{key: getattr(args, key) for key in keys})


def read_input(args: argparse.Namespace, sources: int, more: list[str]) -> Iterator["Block"]:
    """The sources, then the sides in the files `more` or in further columns."""
    from transformer.text.parallel import read_parallel, read_table

    if args.columns and (len(args.input) > 1 or more):
        raise InputError("with --columns, every side comes from the one TSV file given to -i")
    given = min(len(args.columns), sources) if args.columns else len(args.input)
    if given != sources:
        raise InputError(
            f"this model takes {sources} source(s), but got {given}; give -i one file for each, "
            "or a TSV file with --columns"
        )
    if args.columns:
        return read_table(args.input[0], sources, args.columns, args.encoding)
    return read_parallel([*args.input, *more], args.encoding)
