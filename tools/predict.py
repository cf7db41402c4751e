"""Label text: one line out for each example, with its class, its tags or its answer."""

import argparse
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from . import flags
from .output import results, to_json

if TYPE_CHECKING:
    from transformer.corpus.formats.rows import Example
    from transformer.tasks.labelling.labeller import Labeller


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs=1, metavar="MODEL", help="model file, run or hf:NAME")
    add("-i", "--input", nargs="+", default=["-"], metavar="FILE", help="one, or one for each text")
    add("-o", "--output", default="-", metavar="FILE")
    add("--json", action="store_true", help="print JSON, with each prediction's probability")
    add_answer_flags(parser)
    flags.add_device_flags(parser)
    flags.add_file_flags(parser)
    parser.set_defaults(source_lang=None, target_lang=None)


def add_answer_flags(parser: argparse.ArgumentParser) -> None:
    about = "let a hub model for extraction give no answer"
    parser.add_argument("--unanswerable", action="store_true", help=about)


def run(args: argparse.Namespace) -> None:
    from transformer.log import once_of_each_kind, progress_bar
    from transformer.tasks.labelling.examples import name_of

    labeller = _load(args)
    with (
        once_of_each_kind(),
        results(args.output, args) as write,
        progress_bar("predicting", " examples", shown=args.output != "-") as bar,
    ):
        for block in _read(args, labeller, args.input, answered=False):
            found = labeller.label(block, name_of(args.input))
            write(to_json(each._asdict()) if args.json else each.text for each in found)
            bar.update(len(block))


def _load(args: argparse.Namespace) -> "Labeller":
    from transformer.tasks.labelling.labeller import Labeller

    keys = "device", "precision", "threads", "batch_tokens", "unanswerable"
    return Labeller.load(args.models[0], **{key: getattr(args, key) for key in keys})


def _read(
    args: argparse.Namespace, labeller: "Labeller", paths: Sequence[str], answered: bool
) -> Iterator[list["Example"]]:
    from transformer.tasks.labelling.examples import read_examples

    options = flags.read_options(args)
    options.check_files(paths)
    texts = labeller.texts(max(1, max(len(paths), len(options.columns)) - answered))
    return read_examples(labeller.task, paths, options, texts, answered, labeller.scheme.labels.ids)
