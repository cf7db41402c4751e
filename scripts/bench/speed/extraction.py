"""Whether preparing and predicting `--task extract` take time in proportion to the text.

    python -m scripts.bench.speed.extraction [--words 100000] [--rounds 3] [--model hf:NAME]

It times both on generated questions, and on ten times the text: once as more questions, and once as
longer contexts. By default the model is tiny and random, and all runs in this process, as a real
network or the start of Python would hide the work around them. A ratio over 12 gives the status 1.
"""

import argparse
import json
import random
import string
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import transformers

from transformer import Labeller, prepare
from transformer.corpus.options import ReadOptions
from transformer.log import quietly

QUESTIONS = 20
FACTOR = 10
HIGHEST_RATIO = 12


def make_words(count: int = 2_000) -> list[str]:
    generator = random.Random(0)
    words = {"".join(generator.choices(string.ascii_lowercase, k=6)) for _ in range(count)}
    return sorted(words)


def save_tiny_model(folder: Path, words: list[str]) -> str:
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    tokenizer = transformers.BertTokenizer(vocab={piece: n for n, piece in enumerate(pieces)})
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=16,
        intermediate_size=16,
        num_attention_heads=1,
        num_hidden_layers=1,
    )
    transformers.BertForQuestionAnswering(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


def write_questions(path: Path, words: list[str], questions: int, context_words: int) -> Path:
    """Write SQuAD's JSON, with a context for each question and the answer at its end."""
    generator = random.Random(1)
    paragraphs = []
    for _ in range(questions):
        before = " ".join(generator.choices(words, k=context_words)) + " "
        answer = {"text": generator.choice(words), "answer_start": len(before)}
        question = {"question": " ".join(generator.choices(words, k=8)), "answers": [answer]}
        paragraphs.append({"context": before + answer["text"], "qas": [question]})
    path.write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--words", type=int, default=100_000, help="of the smaller text")
    parser.add_argument("--rounds", type=int, default=3, help="of which the quickest counts")
    parser.add_argument("--model", help="an extractor, in place of the tiny one")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name, quietly():
        folder = Path(name)
        words = make_words()
        model = args.model or save_tiny_model(folder / "model", words)
        labeller = Labeller.load(model, device="cpu")
        length = args.words // QUESTIONS
        shapes = {
            "small": (QUESTIONS, length),
            "more questions": (FACTOR * QUESTIONS, length),
            "longer contexts": (QUESTIONS, FACTOR * length),
        }
        files = {
            shape: write_questions(folder / f"{shape}.json", words, *sizes)
            for shape, sizes in shapes.items()
        }

        def run_prepare(path: Path) -> None:
            out = folder / "data"
            prepare(path, out=out, task="extract", vocab_from=model, dev_size=0, force=True)

        def run_predict(path: Path) -> None:
            file = labeller.open([str(path)], ReadOptions(), with_answers=False)
            for block in file.blocks:
                labeller.label(block, file.warnings())

        ratios = []
        print("| | Text | Seconds | Ratio |\n|---|---|---|---|")
        for command, function in {"prepare": run_prepare, "predict": run_predict}.items():
            seconds = quickest(function, files, args.rounds)
            for shape, taken in seconds.items():
                ratios.append(taken / seconds["small"])
                print(f"| `{command}` | {shape} | {taken:.2f} | {ratios[-1]:.1f} |", flush=True)
    return int(max(ratios) > HIGHEST_RATIO)


def quickest(run: Callable[[Path], None], files: dict[str, Path], rounds: int) -> dict[str, float]:
    """Time the files in turn, as a machine's speed drifts, after one run to warm up."""
    run(files["small"])
    seconds = dict.fromkeys(files, float("inf"))
    for _ in range(rounds):
        for shape, path in files.items():
            start = time.perf_counter()
            run(path)
            seconds[shape] = min(seconds[shape], time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    sys.exit(main())
