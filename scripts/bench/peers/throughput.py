"""Measure a peer's training speed and memory. Run it with that peer's own python.

    python throughput.py eole|sockeye tiny|base PIECES --warmup 3 --updates 20 --threads 2

PIECES comes from encode.py. The last line of standard output is a JSON object:
`tokens_per_second` counts non-pad target tokens from the optimizer step that ends the warm-up to
the last one, `tokens_per_update` is their mean, and `peak_mb` is the largest resident set, in MiB.
"""

import argparse
import importlib
import json
import resource
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from workloads import WORKLOADS, Finished, Save


def peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["eole", "sockeye"])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("pieces", type=Path)
    parser.add_argument("--warmup", type=int, default=3, help="updates before the clock starts")
    parser.add_argument("--updates", type=int, default=20, help="updates that are timed")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch-tokens", type=int, help="target tokens in one forward pass")
    args = parser.parse_args()
    if min(args.warmup, args.updates, args.threads) < 1:
        parser.error("--warmup, --updates and --threads must be at least 1")
    workload = WORKLOADS[args.workload]
    if args.batch_tokens is not None:
        if args.batch_tokens < 1 or workload.update_tokens % args.batch_tokens:
            parser.error(f"--batch-tokens must divide {workload.update_tokens}")
        workload = replace(workload, batch_tokens=args.batch_tokens)

    torch.set_num_threads(args.threads)
    peer = importlib.import_module(f"{args.peer}_peer")
    times: list[float] = []
    counts: list[int] = []

    def on_update(tokens: int, _save: Save) -> None:
        times.append(time.perf_counter())
        counts.append(tokens)
        if len(times) == args.warmup + args.updates:
            raise Finished

    with tempfile.TemporaryDirectory() as work, suppress(Finished):
        peer.train(workload, args.pieces, Path(work, "model"), on_update)

    tokens = sum(counts[args.warmup :])
    result = {
        "tokens_per_second": round(tokens / (times[-1] - times[args.warmup - 1]), 1),
        "tokens_per_update": round(tokens / args.updates),
        "peak_mb": round(peak_mb()),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
