"""Label text: one line out for each example, with its class, its tags or its answer."""

import argparse

from . import flags
from .output import results, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("models", nargs=1, metavar="MODEL", help="model file, run or hf:NAME")
    add(
        "-i",
        "--input",
        nargs="+",
        default=["-"],
        metavar="FILE",
        help="one file, or one for each text of an example (default: standard input)",
    )
    add(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="where the predictions go (default: standard output)",
    )
    add("--json", action="store_true", help="print JSON, with each prediction's probability")
    add_answer_flags(parser)
    flags.add_device_flags(parser)
    flags.add_file_flags(parser)
    parser.set_defaults(source_lang=None, target_lang=None)


def add_answer_flags(parser: argparse.ArgumentParser) -> None:
    """Declare the flags of extraction, which `evaluate` has too."""
    about = "let a hub model for extraction give no answer"
    parser.add_argument("--unanswerable", action="store_true", help=about)


def run(args: argparse.Namespace) -> None:
    """Print the predictions block by block, as the input arrives."""
    from transformer import Labeller
    from transformer.log import progress_bar

    labeller = Labeller.load(
        args.models[0],
        device=args.device,
        precision=args.precision,
        threads=args.threads,
        batch_tokens=args.batch_tokens,
        unanswerable=args.unanswerable,
    )
    options = flags.read_options(args)
    options.check_files(args.input)
    with (
        results(args.output, args) as write,
        progress_bar("predicting", " examples", shown=args.output != "-") as bar,
    ):
        file = labeller.open(args.input, options, with_answers=False)
        with file.warnings() as warnings:
            for block in file.blocks:
                predictions = labeller.label(block, warnings)
                if args.json:
                    write(to_json(prediction._asdict()) for prediction in predictions)
                else:
                    write(prediction.text for prediction in predictions)
                bar.update(len(block))
