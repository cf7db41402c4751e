"""Train a small English-German model on generated phrases, and score it. Needs no network."""

import argparse
from pathlib import Path

from .demo_phrases import write_corpus
from .output import show

SIZES = {"train": 8000, "dev": 100, "test": 300}
SHOWN_LINES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("h5nmt-demo"),
        metavar="DIR",
        help="where to put the text, the data and the run",
    )


def run(args: argparse.Namespace) -> None:
    from transformer import Translator, evaluate, prepare, train

    files = write_corpus(args.out / "text", SIZES)
    prepare(files["train"], files["dev"], args.out / "data", vocab_size=600, target_lang="de")
    model = train(args.out / "data", args.out / "run", "demo")
    source_file, reference_file = files["test"]
    sources = source_file.read_text(encoding="utf-8").splitlines()[:SHOWN_LINES]
    for source, translation in zip(sources, Translator.load(model).translate(sources), strict=True):
        show(source, f"  -> {translation}")
    scores = evaluate(model, input=source_file, ref=reference_file, metrics="bleu")
    show(f"BLEU {scores['bleu']:.1f}")
