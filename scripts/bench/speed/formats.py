"""How `prepare` scales in each format, and plain text against another checkout.

python -m scripts.bench.speed.formats WORK [--rows 30000] [--against CHECKOUT] [--rounds 3]

It borrows a vocabulary, since learning one takes a time that does not grow with the corpus, and
would hide a reader that does.
"""

import argparse
import csv
import json
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from scripts.bench.lib.common import CHECKOUT, H5NMT, Figures, run, run_for_figures

TIMED_PREPARE = """
import json, sys, time
checkout, options, *files = sys.argv[1:]
sys.path.insert(0, checkout)
from transformer import prepare
began = time.perf_counter()
prepare(files, force=True, **json.loads(options))
print(json.dumps({"seconds": time.perf_counter() - began}))
"""
READ_ALONE = """
import sys
from transformer.corpus.reading import ReadOptions
from transformer.corpus.reading import Shape
from transformer.corpus.reading import read_corpus
for rows in read_corpus(sys.argv[1:], Shape(1, 1), ReadOptions(["en", "de"] * (len(sys.argv) < 3))):
    pass
"""
Pairs = Iterable[tuple[str, str]]


def write_jsonl(file: TextIO, pairs: Pairs) -> None:
    for source, target in pairs:
        print(json.dumps({"translation": {"en": source, "de": target}}), file=file)


def write_csv(file: TextIO, pairs: Pairs) -> None:
    table = csv.writer(file, quoting=csv.QUOTE_ALL)
    table.writerow(["en", "de"])
    table.writerows(pairs)


def write_tmx(file: TextIO, pairs: Pairs) -> None:
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    file.write("<tmx><body>\n")
    for source, target in pairs:
        file.write(f"<tu>{variant('en', source)}{variant('de', target)}</tu>\n")
    file.write("</body></tmx>\n")


WRITERS = {"jsonl": write_jsonl, "csv": write_csv, "tmx": write_tmx}


def generate(stem: Path, rows: int, words: int = 12) -> list[Path]:
    """In a process of its own, as a child's peak memory starts from its parent's."""
    code = (
        "import pathlib, sys; from scripts.bench.lib.generated import write_pairs; "
        "write_pairs(pathlib.Path(sys.argv[1]), {}, {})"
    )
    run(sys.executable, "-c", code.format(rows, words), stem)
    return [stem.with_suffix(".src"), stem.with_suffix(".tgt")]


def convert(plain: list[Path], name: str) -> list[Path]:
    path = plain[0].with_suffix(f".{name}")
    with (
        plain[0].open(encoding="utf-8") as sources,
        plain[1].open(encoding="utf-8") as targets,
        path.open("w", encoding="utf-8", newline="") as file,
    ):
        WRITERS[name](file, zip(map(str.strip, sources), map(str.strip, targets), strict=True))
    return [path]


def reading_peak(files: list[Path]) -> float:
    return run(sys.executable, "-c", READ_ALONE, *files)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, default=30_000, help="and ten times as many")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    work: Path = args.work
    work.mkdir(parents=True, exist_ok=True)
    small, large = (generate(work / str(rows), rows) for rows in (args.rows, 10 * args.rows))
    dev = generate(work / "dev", 10)
    run(
        *H5NMT, "prepare", "--train", *small, "--dev", *dev, "--out", work / "vocabulary", "--force"
    )

    def measure(files: list[Path], checkout: Path = CHECKOUT, **more: object) -> Figures:
        options = {"dev": list(map(str, dev)), "out": str(work / "data")} | more
        options["vocab_from"] = str(work / "vocabulary")
        return run_for_figures(
            sys.executable, "-c", TIMED_PREPARE, checkout, json.dumps(options), *files
        )

    def median(results: list[Figures], key: str) -> float:
        return statistics.median(figures[key] for figures in results)

    print(f"| | {args.rows:,} rows | {10 * args.rows:,} rows | ratio | peak MiB | reading alone |")
    print("|---" * 6 + "|")
    for name in ["text", *WRITERS]:
        inputs = [files if name == "text" else convert(files, name) for files in (small, large)]
        more = {} if name == "text" else {"columns": ["en", "de"]}
        rounds = [[measure(files, **more) for files in inputs] for _ in range(args.rounds)]
        sizes = [list(results) for results in zip(*rounds, strict=True)]
        few, many = (median(results, "seconds") for results in sizes)
        peaks = " → ".join(f"{median(results, 'peak_mb'):.0f}" for results in sizes)
        alone = " → ".join(f"{reading_peak(files):.0f}" for files in inputs)
        times = f"{few:.2f} s | {many:.2f} s | {many / few:.1f}"
        print(f"| {name} | {times} | {peaks} | {alone} |", flush=True)

    long_lines = generate(work / "long", 10_000, words=1_000)
    checkouts = [CHECKOUT, *([args.against] if args.against else [])]
    for checkout in checkouts:
        peak = measure(long_lines, checkout, max_length=100_000)["peak_mb"]
        print(f"10,000 pairs of 1,000 words, {checkout}: {peak:,.0f} MiB", flush=True)
    if args.against:
        rounds = [[measure(large, each) for each in checkouts] for _ in range(args.rounds + 2)]
        ratios = sorted(ours["seconds"] / theirs["seconds"] for ours, theirs in rounds)
        print(
            f"plain text takes {statistics.median(ratios):.2f} of the time of {args.against} "
            f"({ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


if __name__ == "__main__":
    main()
