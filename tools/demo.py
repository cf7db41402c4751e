"""Train a small English-German model on generated phrases, and score it. Needs no network."""

import argparse
from pathlib import Path

from .demo_phrases import write_corpus
from .output import show

SIZES = {"train": 8000, "dev": 100, "test": 300}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("h5nmt-demo"), metavar="DIR")


def run(args: argparse.Namespace) -> None:
    from transformer import Translator, prepare, train
    from transformer.evaluation.metrics import Scorer

    files = write_corpus(args.out / "text", SIZES)
    prepare(files["train"], files["dev"], args.out / "data", vocab_size=600, target_lang="de")
    translator = Translator.load(train(args.out / "data", args.out / "run", "demo"))
    sources, references = (path.read_text(encoding="utf-8").splitlines() for path in files["test"])
    translations = translator.translate(sources)
    for source, translation in zip(sources[:5], translations, strict=False):
        show(source, f"  -> {translation}")
    show(f"BLEU {Scorer(translator.bleu_tokenizer).score(translations, [references])['bleu']:.1f}")
