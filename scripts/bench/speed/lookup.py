"""The fuzzy index on generated pairs: its time and memory, and how often it finds the best match.

    python -m scripts.bench.speed.lookup WORK [--pairs 1000000]

Each line that is looked up is an entry's source with up to half of its words replaced, dropped or
added. Reading the files is part of indexing.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np

from scripts.bench.lib.common import run_for_figures
from scripts.bench.lib.generated import write_pairs
from transformer.corpus.options import ReadOptions
from transformer.memory.files import MemoryFiles
from transformer.memory.fuzzy import FuzzyIndex
from transformer.text.whitespace import Whitespace

MEAN_WORDS = 15
LINES = 500
CHECKED = 200


def index_of(args: argparse.Namespace, pairs: int) -> tuple[FuzzyIndex, list[str], float]:
    files = write_pairs(args.work / str(pairs), pairs, MEAN_WORDS)
    began = time.perf_counter()
    entries = MemoryFiles.of(files, ()).read(1, ReadOptions(), Whitespace())
    index = FuzzyIndex(entries.sources)
    index.catch_up()
    return index, entries.targets, time.perf_counter() - began


def edited_lines(sources: list[str]) -> list[str]:
    rng = np.random.default_rng(0)
    lines = []
    for _ in range(LINES):
        words, others = (sources[at].split() for at in rng.integers(len(sources), size=2))
        for _ in range(int(rng.uniform(0, 0.5) * len(words)) + 1):
            at = rng.integers(len(words))
            (dropped, added) = rng.choice([(1, 1), (1, 0), (0, 1)])
            words[at : at + dropped] = rng.choice(others, added).tolist()
        lines.append(" ".join(words or others))
    return lines


def decoding_seconds(args: argparse.Namespace, lines: list[str]) -> float:
    """Of `tiny` with no memory, at beam 5. Untrained, it is held to the sources' mean length."""
    from transformer import Translator, prepare, train

    text = write_pairs(args.work / "text", 20_000, MEAN_WORDS)
    data = args.work / "data"
    summary = prepare(text, out=data, vocab_size=9700, dev_size=0)["splits"]["train"]
    translator = Translator.load(train(data, args.work / "run", "tiny", {"train.max_updates": 1}))
    length = summary["tokens"][0] // summary["examples"]
    began = time.perf_counter()
    translator.translate(lines, min_length=length, max_length=length)
    return time.perf_counter() - began


def main(args: argparse.Namespace) -> None:
    for pairs in (args.pairs // 10, args.pairs):
        write_pairs(args.work / str(pairs), pairs, MEAN_WORDS)
        figures = run_for_figures(
            sys.executable, "-m", __spec__.name, args.work, "--pairs", pairs, "--index"
        )
        print(f"{pairs:,} pairs: {figures['seconds']:.1f} s, peak {figures['peak_mb']:,.0f} MiB")
    index = index_of(args, args.pairs)[0]
    lines = edited_lines(index.sources)
    began = time.perf_counter()
    found = [index.find(line, 2) for line in lines]
    lookup = time.perf_counter() - began
    decoding = decoding_seconds(args, lines)
    print(f"lookup: {1000 * lookup / LINES:.1f} ms a line, {lookup / decoding:.2f} of decoding")
    best = (index.find_exhaustively(line, 1) for line in lines[:CHECKED])
    hits = [ours[:1] == b for ours, b in zip(found, best, strict=False) if b and b[0].score > 0.5]
    print(f"the best match is found for {sum(hits)} of {len(hits)} lines with one above 0.5")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--index", action="store_true", help="only time the indexing")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    if arguments.index:
        print(json.dumps({"seconds": index_of(arguments, arguments.pairs)[2]}))
    else:
        main(arguments)
