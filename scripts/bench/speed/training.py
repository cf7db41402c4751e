"""Training speed and memory of h5nmt and its rivals, run in turn.

    python -m scripts.bench.speed.training WORK --corpus MULTI30K_TOK --against plain

Rivals: bf16 (h5nmt with precision=bf16), earlier (the h5nmt in the checkout given as --earlier),
plain and plain-bf16 (plain.py), limit and numpy-limit (the matrix products alone, at the rate of
large ones in torch and in NumPy), and eole and sockeye, for which --peers names the folder that
peers/install.sh and peers/encode.py (into its `pieces`) have filled.
Without --corpus the text is generated. Speeds are non-pad target tokens per second.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from scripts.bench.lib.common import (
    H5NMT,
    PEERS,
    Figures,
    alternate,
    corpus_file,
    python_of,
    run,
    run_for_figures,
    training_speed,
)
from scripts.bench.lib.generated import write_pairs

KEYS = ("dim", "ffn_dim", "heads", "encoder_layers", "decoder_layers", "dropout")
WORKLOADS = {
    "tiny": (128, 256, 4, 4, 4, 0.3),
    "base": (512, 2048, 8, 6, 6, 0.1),
    "big": (1024, 4096, 16, 6, 6, 0.3),
}
RIVALS = ["plain", "plain-bf16", "bf16", "earlier", "limit", "numpy-limit", "eole", "sockeye"]
PRODUCT_RATE = """
import time, {library} as library
shapes, times = [(2048, 512), (512, 2048), (2048, 2048)], []
x, w, out = (library.ones(shape, dtype=library.float32) for shape in shapes)
for _ in range(60):
    began = time.perf_counter()
    library.matmul(x, w, out=out)
    times.append(time.perf_counter() - began)
print(2 * 2048 * 512 * 2048 / sorted(times)[30])
"""


def prepare(work: Path, corpus: Path | None) -> Path:
    if corpus:
        train = [corpus_file(corpus, f"train.{side}") for side in ("en", "de")]
        size = 9700
    else:
        train = write_pairs(work / "train", 50_000, mean_words=20)
        size = 32_000
    dev = write_pairs(work / "dev", 1, mean_words=3, seed=1)
    flags = ["--vocab-size", size, "--out", work / "data"]
    run(*H5NMT, "prepare", "--train", *train, "--dev", *dev, *flags)
    return work / "data"


def h5nmt(
    data: Path, config: Path, warmup: int, *flags: str, command: Sequence[object] = H5NMT
) -> Figures:
    out = config.with_name(f"run-{time.time_ns()}")
    _, peak = run(*command, "train", data, "--out", out, "--config", config, *flags)
    speed = training_speed(out, warmup)
    shutil.rmtree(out)
    return {"tokens_per_second": speed, "peak_mb": peak}


def limit(data: Path, workload: str, library: str) -> Figures:
    summary = json.loads(run(*H5NMT, "inspect", data, "--json")[0])
    source_tokens, target_tokens = summary["splits"]["train"]["tokens"]
    dim, ffn_dim, _, encoder_layers, decoder_layers, _ = WORKLOADS[workload]
    layer = 4 * dim**2 + 2 * dim * ffn_dim
    size = summary["vocabularies"]["sizes"][0]
    per_source = encoder_layers * layer + decoder_layers * 2 * dim**2
    per_target = decoder_layers * (layer + 2 * dim**2) + size * dim
    operations = 6 * (per_target + per_source * source_tokens / target_tokens)
    rate = float(run(sys.executable, "-c", PRODUCT_RATE.format(library=library))[0])
    return {"tokens_per_second": rate / operations, "gflops": rate / 1e9}


def arguments(rivals: list[str] = RIVALS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--workload", choices=WORKLOADS, default="tiny")
    parser.add_argument("--against", nargs="+", choices=rivals, default=rivals[:1])
    parser.add_argument("--peers", type=Path, default=Path("peers"))
    parser.add_argument("--earlier", metavar="CHECKOUT", help="of another version of h5nmt")
    parser.add_argument("--device", default="cpu")
    counts = {"rounds": 3, "warmup": 2, "updates": 10, "threads": 2}
    for name, default in (counts | {"batch-tokens": 512, "update-tokens": 4000}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--peer-batch-tokens", type=int, default=512)
    return parser


def workload(args: argparse.Namespace) -> tuple[Path, Path]:
    """Write the data and the config."""
    args.work.mkdir(parents=True, exist_ok=True)
    data = prepare(args.work, args.corpus)
    config = args.work / "config.yaml"
    train = {"batch_tokens": args.batch_tokens, "update_tokens": args.update_tokens}
    settings = {
        "device": args.device,
        "threads": args.threads,
        "model": dict(zip(KEYS, WORKLOADS[args.workload], strict=True)),
        "optim": {"name": "adam", "lr": 0.0001, "warmup": 0},
        "train": train | {"max_updates": args.warmup + args.updates},
    }
    config.write_text(json.dumps(settings))
    return data, config


def contenders(args: argparse.Namespace) -> dict[str, Callable[[], Figures]]:
    data, config = workload(args)
    plain = sys.executable, "-m", "scripts.bench.lib.plain", data, config, args.warmup
    known: dict[str, Callable[[], Figures]] = {
        "h5nmt": partial(h5nmt, data, config, args.warmup),
        "bf16": partial(h5nmt, data, config, args.warmup, "--set", "precision=bf16"),
        "earlier": partial(
            h5nmt, data, config, args.warmup, command=[*python_of(args.earlier), *H5NMT[1:]]
        ),
        "plain": partial(run_for_figures, *plain),
        "plain-bf16": partial(run_for_figures, *plain, "precision=bf16"),
        "limit": partial(limit, data, args.workload, "torch"),
        "numpy-limit": partial(limit, data, args.workload, "numpy"),
    }
    for peer in ("eole", "sockeye"):
        known[peer] = partial(
            run_for_figures,
            *(args.peers / peer / "bin" / "python", PEERS / "throughput.py"),
            *(peer, args.workload, args.peers / "pieces", "--threads", args.threads),
            *("--warmup", args.warmup, "--updates", args.updates),
            *("--batch-tokens", args.peer_batch_tokens),
        )
    return known


def main() -> None:
    args = arguments().parse_args()
    known = contenders(args)
    chosen = {name: known[name] for name in ["h5nmt", *args.against]}
    alternate(chosen, args.rounds, "tokens_per_second")


if __name__ == "__main__":
    main()
