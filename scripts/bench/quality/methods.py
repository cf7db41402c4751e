"""What each method of the preset `best` gains and costs, on the dev sets of two small corpora.

    python -m scripts.bench.quality.methods WORK DATA [CORPUS ...] [--methods NAME ...] [--full]

DATA has the folders that `corpora.py` names. By default each run takes a core under two minutes: it
has only some pairs of its corpus, and a small model. With --full it has all pairs, and the
model and the epochs of `auto`. A finished run is found again, not repeated. The cost is the CPU
time of training, or of search, so keep to one thread.
"""

import argparse
import gzip
import json
import time
from pathlib import Path
from typing import NamedTuple

from scripts.bench.lib.common import corpus_file
from scripts.bench.quality.corpora import CORPORA
from transformer import InputError, evaluate, prepare, train
from transformer.config import parse_assignments, read_settings
from transformer.tasks.auto.best import CONSISTENCY
from transformer.training.auto import fitted


class Excerpt(NamedTuple):
    pairs: int
    epochs: int
    vocab_size: int | None = None


LENGTHENING = 1.8  # of the run
REVERSED_SHARE = 0.4  # of the epochs
EXCERPTS = {
    "dut": Excerpt(pairs=1000, epochs=30),
    "multi30k": Excerpt(pairs=600, epochs=20, vocab_size=600),
}
SMALL_MODEL = {
    "model.dim": 64,
    "model.ffn_dim": 128,
    "model.heads": 2,
    "model.encoder_layers": 2,
    "model.decoder_layers": 2,
    "train.update_tokens": 700,
    "train.new_words": 0,
    "optim.lr": 0.02,
    "precision": "fp32",
}


SEARCHES: dict[str, dict[str, object]] = {  # with the model of the method `auto`
    "beam": {"beam": 5},
    "mbr": {"mbr": 16},
}


def methods(epochs: int) -> dict[str, dict[str, object]]:
    """Return the settings of each method, given the epochs of the baseline."""
    longer_epochs = round(LENGTHENING * epochs)
    cross: dict[str, object] = {"model.cross_positions": True}
    longer = cross | {"train.max_epochs": longer_epochs}
    reverse = longer | {"train.reverse_epochs": int(REVERSED_SHARE * longer_epochs)}
    return {
        "auto": {},
        "cross": cross,
        "qk-norm": cross | {"model.qk_norm": True},
        "longer": longer,
        "consistency": longer | {"train.consistency": CONSISTENCY},
        "reverse": reverse,
        "reverse-consistency": reverse | {"train.consistency": CONSISTENCY},
        "early-consistency": {"train.consistency": CONSISTENCY},
    }


def prepared(args: argparse.Namespace, name: str) -> Path:
    corpus = CORPORA[name]
    work = args.work / name
    if (work / "data" / "train.h5").exists():
        return work / "data"
    work.mkdir(parents=True, exist_ok=True)
    files = [corpus_file(args.data / corpus.folder, f"train.{side}") for side in corpus.sides]
    options: dict[str, object] = {"columns": corpus.columns}
    if not args.full:
        excerpt = EXCERPTS[name]
        options["vocab_size"] = excerpt.vocab_size
        files = [excerpt_of(path, excerpt.pairs, work) for path in files]
    given = {key: value for key, value in options.items() if value}
    prepare(files, dev_files(args, name), work / "data", **given)
    return work / "data"


def excerpt_of(path: Path, count: int, folder: Path) -> Path:
    """Copy so many lines, evenly spread, as a corpus may be sorted."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = data.split(b"\n")[:-1]
    copy = folder / path.name.removesuffix(".gz")
    copy.write_bytes(b"".join(line + b"\n" for line in lines[:: len(lines) // count][:count]))
    return copy


def dev_files(args: argparse.Namespace, name: str) -> list[Path]:
    corpus = CORPORA[name]
    folder = args.data / corpus.folder
    return [corpus_file(folder, f"{corpus.splits[0]}.{side}") for side in corpus.sides]


def measure(args: argparse.Namespace, name: str) -> None:
    data = prepared(args, name)
    baseline: dict[str, object] = {"train.validate_every": 10**6}  # only at the end
    if args.full:
        epochs = fitted(read_settings("auto"), data).resolve().train.default_epochs
    else:
        epochs = EXCERPTS[name].epochs
        baseline |= SMALL_MODEL
    baseline |= {"train.max_epochs": epochs, "validation.tokenize": CORPORA[name].tokenize}
    for method in args.methods:
        if method in SEARCHES:
            measure_search(args, name, method)
            continue
        run = args.work / name / method
        settings = baseline | methods(epochs)[method] | parse_assignments(args.set)
        is_fresh = not run.exists()
        cpu_began = time.process_time()
        began = time.monotonic()
        try:
            train(data, run, "auto", settings)
        except InputError as error:
            print(f"{name}, {method}: {error}")
            continue
        busy_share = (time.process_time() - cpu_began) / (time.monotonic() - began)
        rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        seconds = [row["seconds"] for row in rows if row["event"] == "update"][-1]
        scores = [row for row in rows if row["event"] == "validation"][-1]
        figures = [f"{key} {scores[key]:.2f}" for key in (CORPORA[name].metric, "chrf", "loss")]
        cost = f"{seconds * busy_share:.0f} s" if is_fresh else "begun earlier, so not timed"
        print(f"{name}, {method}: {', '.join(figures)}; {cost}", flush=True)


def measure_search(args: argparse.Namespace, name: str, method: str) -> None:
    corpus = CORPORA[name]
    source, *references = dev_files(args, name)
    options = {} if references else {"columns": corpus.columns or "1,2"}
    began = time.process_time()
    scores = evaluate(
        args.work / name / "auto",
        input=source,
        ref=references,
        metrics=list(dict.fromkeys([corpus.metric, "chrf"])),
        tokenize=corpus.tokenize,
        **options | SEARCHES[method],
    )
    figures = [f"{key} {scores[key]:.2f}" for key in (corpus.metric, "chrf")]
    seconds = time.process_time() - began
    print(f"{name}, {method}: {', '.join(figures)}; {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="CORPUS", help=f"of {', '.join(CORPORA)}")
    all_methods = [*methods(1), *SEARCHES]
    parser.add_argument("--methods", nargs="+", choices=all_methods, default=all_methods)
    parser.add_argument("--full", action="store_true", help="all pairs, and the model of auto")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if not arguments.full and set(arguments.names) - set(EXCERPTS):
        parser.error(f"without --full, the corpora are {' and '.join(EXCERPTS)}")
    for each in arguments.names or EXCERPTS:
        measure(arguments, each)
