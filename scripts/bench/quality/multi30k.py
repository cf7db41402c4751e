"""Wall-clock time of the multi30k recipe, in baseline epochs, and its dev BLEU.

    python -m scripts.bench.quality.multi30k WORK MULTI30K_TOK [--seeds 1 2 3]

A baseline epoch is plain.py's time for one epoch of the tiny workload, measured before and after
each run. The test set is left alone: `WORK=WORK SEED=1 scripts/multi30k.sh MULTI30K_TOK` finds the
finished run and scores it.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from scripts.bench.lib.common import H5NMT, corpus_file, run
from scripts.bench.speed import training

VOCABULARY = ["--vocab-size", "7000"]  # as in multi30k.sh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    if used := [seed for seed in args.seeds if (args.work / f"seed{seed}").exists()]:
        sys.exit(f"{args.work / f'seed{used[0]}'} exists, and only a whole run can be timed")
    flags = [str(args.work / "baseline"), "--corpus", str(args.corpus)]
    baseline = training.contenders(training.arguments().parse_args(flags))["plain"]
    train, dev = (
        [corpus_file(args.corpus, f"{split}.{side}") for side in ("en", "de")]
        for split in ("train", "val")
    )
    data = args.work / "data"
    run(*H5NMT, "prepare", "--train", *train, "--dev", *dev, *VOCABULARY, "--out", data)

    print("| seed | minutes | baseline epoch before, after | baseline epochs | dev BLEU |")
    print("|---" * 5 + "|")
    after = baseline()["epoch_seconds"]
    for seed in args.seeds:
        out = args.work / f"seed{seed}"
        before = after
        began = time.perf_counter()
        run(*H5NMT, "train", data, "--out", out, "--config", "multi30k", "--set", f"seed={seed}")
        seconds = time.perf_counter() - began
        after = baseline()["epoch_seconds"]
        scores = json.loads(
            run(*H5NMT, "evaluate", out, "-i", dev[0], "--ref", dev[1], "--json")[0]
        )
        print(
            f"| {seed} | {seconds / 60:.1f} | {before:.0f} s, {after:.0f} s "
            f"| {2 * seconds / (before + after):.1f} | {scores['bleu']:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
