"""Kill real training runs at random moments, and check that each ends as the unbroken one does.

    python scripts/kill_test.py WORK_FOLDER [--kills 100] [--ranks 1 2] [--seed 1]

The kills are spread over runs with the gate on and off, for each number of ranks. The runs save and
validate every few updates, so that many kills land in a save or a validation.
"""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import time
from itertools import count, product
from pathlib import Path
from typing import Any

from transformer import prepare
from transformer.tools.demo_phrases import write_corpus

SETTINGS = """
    model.dim=16 model.ffn_dim=32 model.heads=2 model.encoder_layers=1 model.decoder_layers=1
    optim.warmup=5 train.update_tokens=600 train.max_updates=48 train.save_every=3
    train.validate_every=8 train.keep_best=2 decode.max_length=12 device=cpu
"""


def start(data: Path, run: Path, gate: bool, ranks: int) -> list["subprocess.Popen[bytes]"]:
    """Start the ranks directly, as torchrun would, so that each can be killed by its id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": str(ranks),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    command = [sys.executable, "-m", "transformer", "train", str(data), "--out", str(run)]
    command += ["--config", "tiny"]
    command += ["--set", *SETTINGS.split(), f"gate.enabled={gate}", f"threads={max(1, 2 // ranks)}"]
    with run.with_suffix(".stderr").open("ab") as errors:
        return [
            subprocess.Popen(command, env=env | {"RANK": str(rank)}, stderr=errors)
            for rank in range(ranks)
        ]


def attempt(data: Path, run: Path, gate: bool, ranks: int, delay: float | None) -> float | None:
    """Kill one rank `delay` seconds after the run's folder is opened.

    Returns None after a kill, or else how long the run took from that moment to its end.
    """
    config = run / "config.yaml"
    before = config.stat().st_mtime_ns if config.exists() else 0
    processes = start(data, run, gate, ranks)
    while processes[0].poll() is None and (
        not config.exists() or config.stat().st_mtime_ns == before
    ):
        time.sleep(0.005)
    began = time.time()
    if delay is not None:
        time.sleep(delay)
        random.choice(processes).kill()
    statuses = [process.wait(timeout=300) for process in processes]
    if -9 in statuses:
        return None
    if any(statuses):
        sys.exit(f"{run} failed; see {run.with_suffix('.stderr')}")
    return (run / "last.h5").stat().st_mtime - began


def outcome(run: Path) -> tuple[dict[str, bytes], list[dict[str, Any]]]:
    files = [*run.glob("*.h5"), *run.glob("*.hyp"), *run.glob("models/*")]
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {path.name: path.read_bytes() for path in files}, [row | {"seconds": 0} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if args.work.exists() and any(args.work.iterdir()):
        sys.exit(f"{args.work} must be empty")
    random.seed(args.seed)
    text = write_corpus(args.work, {"train": 600, "dev": 12, "test": 12})
    data = args.work / "data"
    prepare(text["train"], text["dev"], data, test=text["test"], vocab_size=400, batch_tokens=128)

    cases = list(product([False, True], args.ranks))
    total = 0
    for index, (gate, ranks) in enumerate(cases, 1):
        unbroken = args.work / f"gate-{gate}-ranks-{ranks}"
        seconds = attempt(data, unbroken, gate, ranks, None)
        goal = args.kills * index // len(cases)
        assert seconds is not None
        for number in count(1):
            run = unbroken.with_name(f"{unbroken.name}-{number}")
            kills = 0
            while True:
                delay = random.uniform(0, seconds / 3) if total + kills < goal else None
                if attempt(data, run, gate, ranks, delay) is not None:
                    break
                kills += 1
            if outcome(run) != outcome(unbroken):
                sys.exit(f"{run} differs from {unbroken}")
            print(f"{run.name}: identical after {kills} kills", flush=True)
            if (total := total + kills) >= goal:
                break
    print(f"{total} kills: every run ended identical to the unbroken one")


if __name__ == "__main__":
    main()
