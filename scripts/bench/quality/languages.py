"""What a related language and monolingual text add to a small corpus. See docs/languages.md.

    python -m scripts.bench.quality.languages WORK DATA [NAME ...] [--set KEY=VALUE ...]

DATA has the folders `lower-sorbian`, `sorbian` and `americasnlp`. The runs are sized for one CPU
core: they have 2+2 layers, and those on the larger data are cut short. All else is left to the
defaults. Only dev sets are scored. A finished run is found again, not repeated.
"""

import argparse
import gzip
import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scripts.bench.lib.common import H5NMT, corpus_file, run

PAIRS = 5_000
SETTINGS = ["model.encoder_layers=2", "model.decoder_layers=2", "train.validate_every=1000"]


class Experiment(NamedTuple):
    corpora: list[object]  # the flags of `prepare`
    dev_sets: dict[str, list[Path]]  # by their languages
    settings: tuple[str, ...] = ()
    make_corpus: Callable[[], None] | None = None  # for one that is not there to begin with


def read_lines(path: Path) -> list[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode().removesuffix("\n").split("\n")


def sample_pairs(files: list[Path], out: Path) -> list[Path]:
    """Copy a seeded sample of the pairs in parallel files. Return the copies."""
    rows = list(zip(*map(read_lines, files), strict=True))
    sample = random.Random(1).sample(rows, PAIRS)
    copies = [out.with_suffix(f".{side}.txt") for side in range(len(files))]
    for copy, lines in zip(copies, zip(*sample, strict=True), strict=True):
        copy.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return copies


def back_translate(pairs: list[Path], dev: list[Path], text: Path, out: Path) -> None:
    """Write a source for each line of `text`, with a reverse model that is trained on `pairs`."""
    if out.exists():
        return
    data = out.with_name("reverse-data")
    reverse = out.with_name("reverse")
    run(*H5NMT, "prepare", "--train", *pairs[::-1], "--dev", *dev[::-1], "--out", data)
    run(*H5NMT, "train", data, "--out", reverse, "--set", *SETTINGS)
    run(*H5NMT, "translate", reverse, "-i", text, "--beam", 1, "--no-protect", "-o", out)


def experiments(data: Path, work: Path) -> dict[str, Experiment]:
    def files(folder: str, split: str, *languages: str) -> list[Path]:
        return [corpus_file(data / folder, f"{split}.{language}") for language in languages]

    lower = sample_pairs(files("lower-sorbian", "train", "de", "dsb"), work / "lower")
    upper = files("sorbian", "train", "de", "hsb")
    mono = files("lower-sorbian", "mono", "dsb")
    pairs: list[object] = ["--train", *lower, "--langs", "de:dsb"]
    dev = {"de:dsb": files("lower-sorbian", "dev", "de", "dsb")}
    americas: list[object] = []
    americas_dev = {}
    for code in ("shp", "bzd"):
        americas += ["--train", *files(f"americasnlp/{code}", "train", "es", code)]
        americas += ["--langs", f"es:{code}"]
        americas_dev[f"es:{code}"] = files(f"americasnlp/{code}", "dev", "es", code)
    related = [*pairs, "--train", *upper, "--langs", "de:hsb"]
    made_up = work / "made-up.de"
    return {
        "pairs": Experiment(pairs, dev),
        "mono": Experiment([*pairs, "--mono", *mono, "--langs", "dsb"], dev),
        "backtranslated": Experiment(
            [*pairs, "--train", made_up, *mono, "--langs", "de:dsb", "--tag", "<bt>"],
            dev,
            ("train.max_epochs=6", "train.corpus_weights=[1,2]"),
            partial(back_translate, lower, dev["de:dsb"], mono[0], made_up),
        ),
        "related": Experiment(related, dev, ("train.max_epochs=5",)),
        "americas": Experiment(americas, americas_dev, ("train.max_epochs=8",)),
    }


def measure(name: str, experiment: Experiment, work: Path, settings: list[str]) -> None:
    if experiment.make_corpus:
        experiment.make_corpus()
    dev_flags: list[object] = []
    for langs, files in experiment.dev_sets.items():
        dev_flags += ["--dev", *files, "--langs", langs]
    run(*H5NMT, "prepare", *experiment.corpora, *dev_flags, "--out", work / "data")
    settings = [*SETTINGS, *experiment.settings, *settings]
    run(*H5NMT, "train", work / "data", "--out", work / "run", "--set", *settings)
    for langs, (source, reference) in experiment.dev_sets.items():
        flags = ["-i", source, "--ref", reference, "--target-lang", langs.split(":")[1], "--json"]
        scores = json.loads(run(*H5NMT, "evaluate", work / "run", *flags)[0])
        print(f"{name}, {langs}: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    names = "pairs, mono, backtranslated, related, americas"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    known = experiments(args.data, args.work)
    for name in args.names or known:
        measure(name, known[name], args.work / name, args.set)


if __name__ == "__main__":
    main()
