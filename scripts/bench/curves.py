"""Plot dev BLEU against training time, for h5nmt's runs and the peers' curves.

    python scripts/bench/curves.py OUT.png --curve LABEL FILE THREADS [--curve ...]

FILE is a run's metrics.jsonl, or the output of peers/score.py. Time is multiplied by THREADS.
"""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--curve", nargs=3, action="append", required=True, metavar=("LABEL", "FILE", "THREADS")
    )
    args = parser.parse_args()
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for label, path, threads in args.curve:
        rows = map(json.loads, Path(path).read_text().splitlines())
        scored = [row for row in rows if row.get("event", "validation") == "validation"]
        minutes = [row["seconds"] * int(threads) / 60 for row in scored]
        axes.plot(minutes, [row["bleu"] for row in scored], marker=".", label=label)
    axes.set(xlabel="core-minutes of training", ylabel="dev BLEU", title="Multi30k En-De")
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
