"""h5nmt with no settings, on corpora of several kinds, from their files as published.

    python -m scripts.bench.quality.corpora WORK DATA [NAME ...] [--config best] [--test]

DATA has the folders named below; see docs/benchmarks.md. Without --test only the dev sets are
scored, so that settings can be tried. A finished run is found again, not repeated, so
the minutes hold only for a fresh WORK.
"""

import argparse
import json
import time
from pathlib import Path
from typing import NamedTuple

from scripts.bench.lib.common import H5NMT, corpus_file, run


class Corpus(NamedTuple):
    folder: str
    sides: tuple[str, ...]  # the endings of its files; a single one is a table
    metric: str
    columns: str | None = None
    splits: tuple[str, str] = ("dev", "test")
    tokenize: str = "13a"  # for BLEU, as in the published figures


CORPORA = {
    "fre": Corpus("g2p/fre", ("tsv",), "accuracy"),
    "dut": Corpus("g2p/dut", ("tsv",), "accuracy"),
    "hun": Corpus("inflection/hun", ("tsv",), "accuracy", "1,3,2"),
    "pol": Corpus("inflection/pol", ("tsv",), "accuracy", "1,3,2"),
    "shp": Corpus("americasnlp/shp", ("es", "shp"), "chrf"),
    "bzd": Corpus("americasnlp/bzd", ("es", "bzd"), "chrf"),
    "sorbian": Corpus("sorbian", ("hsb", "de"), "bleu"),
    "multi30k": Corpus("multi30k/tok", ("en", "de"), "bleu", None, ("val", "test2016"), "none"),
    "messages": Corpus("messages", ("en", "de"), "bleu"),
}


def measure(args: argparse.Namespace, name: str) -> None:
    corpus = CORPORA[name]
    work = args.work / name
    columns = ["--columns", corpus.columns] if corpus.columns else []
    train, dev, test = (
        [corpus_file(args.data / corpus.folder, f"{split}.{side}") for side in corpus.sides]
        for split in ("train", *corpus.splits)
    )
    began = time.monotonic()
    run(*H5NMT, "prepare", "--train", *train, "--dev", *dev, *columns, "--out", work / "data")
    run(
        *H5NMT,
        "train",
        work / "data",
        "--out",
        work / "run",
        *["--config", args.config],
        *(["--set", *args.set] if args.set else []),
    )
    print(f"{name}: {(time.monotonic() - began) / 60:.1f} minutes")
    for split, files in {"dev": dev, **({"test": test} if args.test else {})}.items():
        flags = ["-i", files[0], *(["--ref", files[1]] if files[1:] else [])]
        if len(files) == 1:
            flags += ["--columns", corpus.columns or "1,2"]
        flags += ["--tokenize", corpus.tokenize]
        metrics = dict.fromkeys([corpus.metric, "bleu"])
        scores = json.loads(
            run(*H5NMT, "evaluate", work / "run", *flags, "--metrics", *metrics, "--json")[0]
        )
        figures = {key: value for key, value in scores.items() if isinstance(value, float)}
        print(
            f"  {split}:",
            ", ".join(f"{key} {value:.2f}" for key, value in figures.items()),
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CORPORA)}")
    parser.add_argument("--config", default="auto", help="the preset; give each its own WORK")
    parser.add_argument("--test", action="store_true", help="score the test sets too")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    for each in arguments.names or CORPORA:
        measure(arguments, each)
