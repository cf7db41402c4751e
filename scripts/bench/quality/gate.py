"""The gate against updates of 500, 1,500 and 4,500 tokens, on equal data.

python -m scripts.bench.quality.gate WORK DATA [--runs gate 1500] [--set KEY=VALUE ...]
"""

import argparse
import json
import statistics
from pathlib import Path

from scripts.bench.lib.common import H5NMT, run

BATCH_TOKENS = 256
# An update overshoots its threshold by about half a batch.
FIXED = {str(size): [f"train.update_tokens={size - 120}"] for size in (500, 1500, 4500)}
RUNS = {
    "gate": ["gate.enabled=true"],
    **FIXED,
    "published": ["gate.enabled=true", "gate.rule=published", "train.update_tokens=25000"],
}


def train(args: argparse.Namespace, name: str) -> str:
    """Make one of the runs, and return its row of the table."""
    out = args.work / name
    settings = [f"train.batch_tokens={BATCH_TOKENS}", "train.max_epochs=1", *args.set, *RUNS[name]]
    run(*H5NMT, "train", args.data, "--out", out, "--config", "tiny", "--set", *settings)
    rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    sizes = [row["tokens"] for row in rows if row["event"] == "update"]
    tenth = max(1, len(sizes) // 10)
    first_size = statistics.mean(sizes[:tenth])
    last_size = statistics.mean(sizes[-tenth:])
    dev = [row for row in rows if row["event"] == "validation"][-1]
    return (
        f"| {name} | {len(sizes):,} | {first_size:,.0f} to {last_size:,.0f} "
        f"| {dev['loss']:.3f} | {dev['bleu']:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--set", nargs="+", default=[])
    args = parser.parse_args()
    print("| Run | Updates | Size, first and last tenth | Dev loss | Dev BLEU |")
    print("|---" * 5 + "|")
    for name in args.runs:
        print(train(args, name), flush=True)


if __name__ == "__main__":
    main()
