"""Pretrained models fine-tuned with default settings, on a task of each kind.

    python -m scripts.bench.quality.tasks WORK DATA [NAME ...] [--test] [--set KEY=VALUE ...]

DATA has the folders named below; see docs/benchmarks.md. Without --test only the dev sets are
scored, in each run's log. A finished run is found again, not repeated.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

from scripts.bench.lib.common import H5NMT, corpus_file

BERT = "google-bert/bert-base-cased"
XQUAD_ARTICLES = 16  # to train on; as many others are the test set


class Task(NamedTuple):
    model: str
    files: tuple[str, str | None, str | None]  # train, dev and test
    preparing: tuple[str, ...] = ()
    reading: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()


TASKS = {
    "mrpc": Task(
        BERT,
        ("train.tsv", "dev.tsv", None),
        ("--task", "classify"),
        ("--columns", "#1 String,#2 String,Quality"),
    ),
    "wnut17": Task(BERT, ("train.conll", "dev.conll", "test.conll"), ("--task", "tag")),
    "e2e": Task(
        "distilbert/distilgpt2",
        ("devset.csv", None, "testset_w_refs.csv"),
        reading=("--columns", "mr,ref", "--merge-references"),
        settings=("lora.rank=8",),
    ),
    "xquad": Task(
        "distilbert/distilbert-base-uncased",
        ("train.json", None, "test.json"),
        ("--task", "extract"),
    ),
}


def h5nmt(*arguments: object) -> None:
    subprocess.run([*H5NMT, *map(str, arguments)], check=True)


def split_articles(whole: Path, folder: Path) -> Path:
    with xopen(whole, encoding="utf-8", threads=0) as file:
        articles = json.load(file)["data"]
        cut = XQUAD_ARTICLES
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in (("train", articles[:cut]), ("test", articles[-cut:])):
        (folder / f"{name}.json").write_text(json.dumps({"data": part}))
    return folder


def prepared(work: Path, data: Path, name: str) -> Path | None:
    """Write `work / name / "data"`, and return the test set."""
    task = TASKS[name]
    folder = data / name
    if name == "xquad":
        folder = split_articles(corpus_file(folder, "en.json"), work / name)
    train, dev, test = (file and corpus_file(folder, file) for file in task.files)
    flags = [*task.preparing, *task.reading, *(["--dev", dev] if dev else [])]
    out = work / name / "data"
    h5nmt("prepare", "--train", train, *flags, "--vocab-from", f"hf:{task.model}", "--out", out)
    return test


def measure(args: argparse.Namespace, name: str) -> None:
    task = TASKS[name]
    work = args.work / name
    test = prepared(args.work, args.data, name)
    runs = {"run": []}
    if name == "xquad":  # a new head, as it is drawn
        runs["untrained"] = ["train.max_updates=1", "optim.lr=1e-12"]
    for run, more in runs.items():
        settings = f"train.init_from=hf:{task.model}", *task.settings, *args.set, *more
        h5nmt("train", work / "data", "--out", work / run, "--set", *settings)
        if args.test and test:
            print(f"{name}, {run}, on the test set:", flush=True)
            flags = ["--metrics", "bleu", "chrf"] if name == "e2e" else []
            h5nmt("evaluate", work / run, "-i", test, *task.reading, *flags)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(TASKS)}")
    parser.add_argument("--test", action="store_true", help="score the test sets too")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    for each in arguments.names or TASKS:
        measure(arguments, each)
