"""What `prepare --clean` finds, what that gains in training, and what it costs.

    python -m scripts.bench.quality.cleaning WORK DATA finds [NAME ...] [--seed N]
    python -m scripts.bench.quality.cleaning WORK DATA gains [--pairs N] [--set KEY=VALUE ...]
    python -m scripts.bench.quality.cleaning WORK DATA costs

DATA has the folders named below; see docs/benchmarks.md. `finds` cleans each corpus as it is, and
with a quarter of its pairs spoiled. `gains` trains on a spoiled Multi30k, with and without
cleaning. `costs` prepares KFTT, and a tenth of it.
"""

import argparse
import json
import os
from collections import Counter
from pathlib import Path

from scripts.bench.lib.common import H5NMT, corpus_file, run
from scripts.bench.lib.spoiling import GOOD, KINDS, Pair, spoil
from transformer import prepare
from transformer.corpus.parallel import collect, read_parallel

# For each corpus: its folder and languages, and then those that give pairs in a wrong language.
CORPORA = {
    "multi30k": ["multi30k/raw en de", "multi30k/raw en fr", "multi30k/raw fr de"],
    "sorbian": ["sorbian de hsb", "lower-sorbian de dsb"],
    "lower-sorbian": ["lower-sorbian de dsb", "sorbian de hsb"],
    "messages": ["messages en de", "multi30k/raw en fr"],
    "bribri": ["americasnlp/bzd es bzd", "americasnlp/shp es shp"],
    "shipibo": ["americasnlp/shp es shp", "americasnlp/bzd es bzd"],
}
SPOILED_SHARE = 0.25
NOISE = {*KINDS}  # the reasons that `--clean` gives


def read_pairs(data: Path, corpus: str, split: str = "train") -> list[Pair]:
    folder, *languages = corpus.split()
    paths = [str(corpus_file(data / folder, f"{split}.{language}")) for language in languages]
    pairs = zip(*collect(read_parallel(paths)), strict=True)
    return [(source, target) for source, target in pairs if source.strip() and target.strip()]


def write_pairs(stem: Path, pairs: list[Pair]) -> list[Path]:
    stem.parent.mkdir(parents=True, exist_ok=True)
    paths = [stem.with_suffix(".source"), stem.with_suffix(".target")]
    for path, texts in zip(paths, zip(*pairs, strict=True), strict=True):
        path.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    return paths


def spoiled_corpus(
    args: argparse.Namespace, name: str, share: float
) -> tuple[list[Path], list[str]]:
    """Write a corpus with a share of its pairs spoiled. Return its files and each pair's kind."""
    corpus, *others = CORPORA[name]
    foreign = [pair for other in others for pair in read_pairs(args.data, other)] if share else []
    pairs, kinds = spoil(read_pairs(args.data, corpus)[: args.pairs], foreign, share, args.seed)
    return write_pairs(args.work / name, pairs), kinds


def dropped_shares(args: argparse.Namespace, name: str, share: float) -> dict[str, float]:
    """Return the share of each kind of pair that is dropped."""
    files, kinds = spoiled_corpus(args, name, share)
    out = args.work / "data"
    prepare(files, out=out, clean=True, tokenizer="words", dev_size=0, format="text", force=True)
    rows = [line.split("\t") for line in (out / "dropped.tsv").read_text().splitlines()]
    dropped = Counter(kinds[int(line) - 1] for _, line, reason in rows if reason in NOISE)
    return {kind: dropped[kind] / count for kind, count in Counter(kinds).items()}


def finds(args: argparse.Namespace) -> None:
    print(f"| Corpus | {' | '.join(KINDS)} | {GOOD} | unspoiled |\n{'|---' * (len(KINDS) + 3)}|")
    for name in args.names or CORPORA:
        spoiled = dropped_shares(args, name, SPOILED_SHARE)
        shares = [*(spoiled[kind] for kind in (*KINDS, GOOD)), dropped_shares(args, name, 0)[GOOD]]
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def gains(args: argparse.Namespace) -> None:
    files, _ = spoiled_corpus(args, "multi30k", SPOILED_SHARE)
    dev = write_pairs(args.work / "dev", read_pairs(args.data, CORPORA["multi30k"][0], "val"))
    for name, flags in {"spoiled": [], "cleaned": ["--clean"]}.items():
        data = args.work / f"{name}-data"
        out = args.work / name
        run(*H5NMT, "prepare", "--train", *files, "--dev", *dev, *flags, "--out", data)
        run(*H5NMT, "train", data, "--out", out, *(["--set", *args.set] if args.set else []))
        rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
        last = [row for row in rows if row["event"] == "validation"][-1]
        print(f"{name}: dev BLEU {last['bleu']:.1f}, chrF {last['chrf']:.1f}", flush=True)


def costs(args: argparse.Namespace) -> None:
    pairs = read_pairs(args.data, "kftt ja en")
    sets = {step: write_pairs(args.work / f"kftt{step}", pairs[::step]) for step in (10, 1)}
    del pairs  # which the commands would count as theirs, until they have started
    for step, files in sets.items():
        flags = ["--clean", "--tokenizer", "words", "--dev-size", 0, "--threads", 1, "--force"]
        before = os.times()
        said, peak = run(*H5NMT, "prepare", "--train", *files, *flags, "--out", args.work / "data")
        after = os.times()
        seconds = sum(after[2:4]) - sum(before[2:4])  # of the children
        print(f"1/{step} of KFTT: {seconds:.0f} CPU seconds, {peak:,.0f} MiB")
        print(said.splitlines()[0], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("measure", choices=["finds", "gains", "costs"])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CORPORA)}")
    parser.add_argument("--seed", type=int, default=1, help="of the spoiling")
    parser.add_argument("--pairs", type=int, help="take only the first so many of each corpus")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    {"finds": finds, "gains": gains, "costs": costs}[arguments.measure](arguments)
