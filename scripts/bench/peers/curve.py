"""Train a peer for a fixed time, keeping checkpoints. Run it with that peer's own python.

    python curve.py eole|sockeye PIECES RUN --minutes 22 --checkpoints 5 --threads 1

PIECES comes from encode.py. RUN, a new folder, receives the checkpoints and checkpoints.jsonl,
which lists them. The clock starts at the first optimizer step and stops while saving.
"""

import argparse
import importlib
import json
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from workloads import WORKLOADS, Finished, Save


class Checkpointer:
    """Saves a model whenever the training time passes the next of `due_seconds`."""

    def __init__(self, run: Path, due_seconds: list[float]) -> None:
        self.run = run
        self.due_seconds = due_seconds
        self.seconds = 0.0
        self.updates = 0
        self.tokens = 0
        self.resumed: float | None = None

    def on_update(self, tokens: int, save: Save) -> None:
        if self.resumed is not None:
            self.seconds += time.perf_counter() - self.resumed
        self.updates += 1
        self.tokens += tokens
        if self.seconds >= self.due_seconds[0]:
            self.record(save())
            del self.due_seconds[0]
            if not self.due_seconds:
                raise Finished
        self.resumed = time.perf_counter()

    def record(self, model: Path) -> None:
        row = {
            "seconds": round(self.seconds, 1),
            "updates": self.updates,
            "tokens": self.tokens,
            "model": str(model.relative_to(self.run)),
        }
        with (self.run / "checkpoints.jsonl").open("a") as file:
            print(json.dumps(row), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["eole", "sockeye"])
    parser.add_argument("pieces", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--minutes", type=float, default=22)
    parser.add_argument("--checkpoints", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    if min(args.minutes, args.checkpoints, args.threads) <= 0:
        parser.error("--minutes, --checkpoints and --threads must be positive")
    if args.run.exists():
        parser.error(f"{args.run} exists; name a new folder")
    args.run.mkdir(parents=True)

    torch.set_num_threads(args.threads)
    peer = importlib.import_module(f"{args.peer}_peer")
    workload = replace(
        WORKLOADS["tiny"], dropout=0.1, update_tokens=2048, peak_lr=peer.CURVE_PEAK_LR
    )
    interval = 60 * args.minutes / args.checkpoints
    checkpointer = Checkpointer(args.run, [interval * (i + 1) for i in range(args.checkpoints)])
    with suppress(Finished):
        peer.train(workload, args.pieces, args.run / "model", checkpointer.on_update)


if __name__ == "__main__":
    main()
