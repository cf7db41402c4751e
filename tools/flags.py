"""Flags that several commands share, and the library's objects that they stand for."""

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transformer.corpus.formats.rows import Rows
    from transformer.corpus.options import ReadOptions
    from transformer.translation.inputs import InputFiles
    from transformer.translation.model_options import ModelOptions
    from transformer.translation.translator import Translator


def count(word: str) -> int:
    """Parse an argument that must be a whole number above 0."""
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number above 0")
    return int(word)


def text(word: str) -> str:
    """Read an argument as UTF-8, whatever the locale."""
    return os.fsencode(word).decode("utf-8")


def add_file_flags(parser: argparse.ArgumentParser) -> Callable[..., Any]:
    """Add the flags for reading files. Return the function that adds more to their group."""
    add = parser.add_argument_group("text").add_argument
    add(
        "--columns",
        type=text,
        metavar="A,B",
        help="a table's columns, by name or by number from 1, with the sources first",
    )
    add(
        "--format",
        action="append",
        metavar="[FILE=]NAME",
        help="the format, where the extension does not tell: text, tsv, csv, jsonl, parquet, "
        "tmx, xliff, po, wmt, sgml, conll or squad",
    )
    add(
        "--encoding",
        action="append",
        metavar="[FILE=]NAME",
        help="the encoding of files that are not UTF-8 and have no byte-order mark, or of FILE",
    )
    return add


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags for reading files, and for turning their text into a model's input."""
    add = add_file_flags(parser)
    add(
        "--source-prefix",
        type=text,
        metavar="TEXT",
        help="text to put before each first source, as it is",
    )
    add(
        "--prompt",
        type=text,
        metavar="FORM",
        help="the prompt of a decoder-only hub model, in which {} stands for a source",
    )
    add(
        "--source-lang",
        metavar="CODE",
        help="the source's language: among a model's directions, and in TMX and the like",
    )
    add(
        "--target-lang",
        metavar="CODE",
        help="the target's language; it also chooses BLEU's tokenizer",
    )


def add_output_flag(parser: argparse.ArgumentParser) -> None:
    about = "where to write; - is standard output"
    parser.add_argument("-o", "--output", default="-", metavar="FILE", help=about)


def add_reference_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--merge-references",
        action="store_true",
        help="score rows with the same source as one example with several references",
    )


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    """Add the model, its input, and all that `add_running_flags` adds."""
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a model file, a run, an export or hf:NAME; several make an ensemble",
    )
    add(
        "-i",
        "--input",
        nargs="+",
        default=["-"],
        metavar="FILE",
        help="a file for each source, or one that has them all; - is standard input",
    )
    add("--json", action="store_true", help="print JSON")
    add_running_flags(parser)


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--batch-tokens", type=count, metavar="N", help="tokens in a batch, times the beam")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add(
        "--precision",
        default="fp32",
        choices=["fp32", "tf32", "bf16", "fp16"],
        help="of the matrix products",
    )
    add(
        "--threads",
        type=count,
        metavar="N",
        help="on the CPU; by default, one for each usable core",
    )


def add_running_flags(parser: argparse.ArgumentParser) -> None:
    """Add what each command needs that runs a model which writes text."""
    add = parser.add_argument
    add("--tag", type=text, default="", help="the corpus tag to put before each source")
    add_device_flags(parser)
    add_text_flags(parser)
    add = add_memory_flags(parser, "+", "add these pairs, in any form that prepare's --train takes")
    add("--no-memory", action="store_true", help="leave out the model's own entries")


def add_memory_flags(parser: argparse.ArgumentParser, nargs: str, about: str) -> Callable[..., Any]:
    """Add the flags of a translation memory. Return the function that adds more to their group."""
    add = parser.add_argument_group("translation memory").add_argument
    add("--memory", nargs=nargs, action="append", metavar="FILE", help=f"{about}; repeatable")
    add(
        "--memory-targets",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="add plain target-language text, for a model with a retriever",
    )
    return add


def add_search_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags of search, and of the handling of real text around it."""
    add = parser.add_argument_group("search (the defaults are the model's)").add_argument
    add("--beam", type=count, metavar="N", help="the beam's width; 1 is greedy search")
    add(
        "--mbr",
        type=count,
        metavar="N",
        help="of N hypotheses or samples, take the one that agrees best with the others by chrF",
    )
    add("--length-penalty", type=float, metavar="A", help="rank by log-probability / length ** A")
    add("--min-length", type=int, metavar="N", help="write at least N tokens")
    add("--max-length", type=count, metavar="N", help="write at most N tokens")
    add(
        "--max-length-ratio",
        type=float,
        metavar="R",
        help="without --max-length, write at most R times the source's tokens, plus 16",
    )
    add("--no-repeat-ngram", type=int, metavar="N", help="forbid repeating N tokens in a row")
    add(
        "--rule",
        dest="rules",
        action="append",
        metavar="NAME",
        help="a rule that your own code registers; repeatable",
    )
    add = parser.add_argument_group("real text").add_argument
    add(
        "--split",
        choices=["auto", "sentences", "never"],
        help="whether to translate sentence by sentence; auto goes by the training data",
    )
    add(
        "--protect",
        action=argparse.BooleanOptionalAction,
        help="keep placeholders, tags, addresses and numbers, as is the default for translation; "
        "--protect also keeps tabs, outer spaces and percent signs, whatever the model",
    )
    add(
        "--protect-pattern",
        dest="protect_patterns",
        action="append",
        type=text,
        metavar="REGEX",
        help="keep what this matches too; repeatable",
    )
    add("--glossary", metavar="FILE", help="a table of terms and their required translations")


def search_options(args: argparse.Namespace) -> dict[str, Any]:
    """Collect the keyword arguments of `Translator.search`."""
    from transformer.search.settings import SearchSettings
    from transformer.translation.glossary import Glossary

    options = {key: getattr(args, key, None) for key in SearchSettings.model_fields}
    return options | {
        "tag": args.tag,
        "split": args.split or "auto",
        "protect": args.protect,
        "protect_patterns": args.protect_patterns or (),
        "glossary": Glossary.read(args.glossary, read_options(args)) if args.glossary else None,
    }


def model_options(args: argparse.Namespace) -> "ModelOptions":
    from transformer.translation.model_options import ModelOptions

    return ModelOptions.from_flags(vars(args))


def load_translator(args: argparse.Namespace, models: list[str]) -> "Translator":
    """Load a model or an ensemble, with any further entries for its memory."""
    options = model_options(args)
    translator = options.load(models).in_direction()  # which refuses an open choice at once
    options.extend_memory(translator)
    return translator


def read_options(args: argparse.Namespace) -> "ReadOptions":
    return model_options(args).reading


def input_files(args: argparse.Namespace) -> "InputFiles":
    glossary = getattr(args, "glossary", None)
    return model_options(args).input_files([glossary] if glossary else [])


def read_input(
    args: argparse.Namespace,
    translator: "Translator",
    targets: Sequence[str] | None = None,
    beside: Sequence[str] = (),
) -> Iterator["Rows"]:
    """Read the files given to -i, as `InputFiles.read` does."""
    return input_files(args).read(translator, targets, beside)
