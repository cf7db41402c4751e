"""The gate against a fixed threshold of the gate's own mean update size, on equal data.

python -m scripts.bench.quality.gate WORK DATA [--seeds 1 2 3] [--set KEY=VALUE ...]
"""

import argparse
import json
import statistics
from pathlib import Path

from scripts.bench.lib.common import H5NMT, run


def train(args: argparse.Namespace, name: str, *settings: str) -> tuple[float, float, str]:
    """Return the mean size of the updates and of a batch, and a row for the table."""
    out = args.work / name
    flags = ["--config", "dynamic", "--set", "train.max_epochs=1", *args.set, *settings]
    run(*H5NMT, "train", args.data, "--out", out, *flags)
    rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    updates = [row for row in rows if row["event"] == "update"]
    discarded = sum(row["tokens"] for row in rows if row["event"] == "discard")
    last = [row for row in rows if row["event"] == "validation"][-1]
    size = statistics.mean(row["tokens"] for row in updates)
    return (
        size,
        size / statistics.mean(row["batches"] for row in updates),
        f"| {name} | {len(updates)} | {size:,.0f} | {discarded / last['total_tokens']:.1%} "
        f"| {last['loss']:.3f} | {last['bleu']:.1f} |",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--set", nargs="+", default=[])
    args = parser.parse_args()
    print(
        "| run | updates | mean size | data discarded | dev loss | dev BLEU |\n" + "|---" * 6 + "|"
    )
    for seed in args.seeds:
        size, batch, row = train(args, f"gate-{seed}", f"seed={seed}")
        print(row, flush=True)
        # An update overshoots its threshold by half a batch on average.
        fixed = ["gate.enabled=false", f"train.update_tokens={round(size - batch / 2)}"]
        print(train(args, f"fixed-{seed}", f"seed={seed}", *fixed)[2], flush=True)


if __name__ == "__main__":
    main()
