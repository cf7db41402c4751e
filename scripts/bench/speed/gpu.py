"""All checks and timings of the GPU path, planned for 20 minutes on an H100. See docs/gpu.md.

Each part has a process of its own, so that a fault on the card costs only that part. Its figures
are printed and added to WORK/results.json as soon as it ends. Running this again makes the parts
that are missing there or have failed.
"""

import argparse
import json
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from scripts.bench.speed.gpu_parts import PROCESSES, Bench, Figures

Part = Callable[[], Figures]

# The features that make up each speed-up of training. Search has the fifth, `search_graph`.
SPEED_UPS = {
    "running ahead": "run_ahead,pinned_buffer",
    "graphs": "cuda_graphs,step_graph",
    "the attention kernel": "short_attention",
    "the savings of traffic": "loss_kernel,compact_rotary,half_residual",
    "the fused step": "device_step",
}
LONGEST_LATE_PART = 75  # seconds: a training that has to compile anew


def plan(bench: Bench, kftt: Path | None) -> dict[str, Part]:
    """Name the parts. Those that matter most come first, in case time runs out."""
    parts: dict[str, Part] = {
        "machine": bench.machine,
        "base": partial(bench.training, "base"),
        "base, plain loop": partial(bench.plain_training, "base"),
        "multi30k": partial(bench.training, "multi30k"),
        "decoding": bench.decoding,
        "decoding, without the search graph": partial(bench.decoding, "search_graph"),
        "decoding, plain loop": bench.plain_decoding,
        "kill and resume": bench.exact_resume,
    }
    if kftt:
        parts["KFTT"] = partial(bench.kftt, kftt)
    for name, features in SPEED_UPS.items():
        parts[f"base, without {name}"] = partial(bench.training, "base", features)
    for name in ("running ahead", "graphs"):
        parts[f"multi30k, without {name}"] = partial(bench.training, "multi30k", SPEED_UPS[name])
    parts["big"] = partial(bench.training, "big")
    parts["big, plain loop"] = partial(bench.plain_training, "big")
    return parts


def measure(part: Part) -> Figures:
    """Run a part in a new process. Return its figures, or why it failed."""
    began = time.monotonic()
    with ProcessPoolExecutor(1, PROCESSES) as process:
        try:
            figures = process.submit(part).result()
        except Exception as error:  # also if the process has died
            traceback.print_exc()
            figures = {"failed": f"{type(error).__name__}: {error}"}
    return figures | {"seconds": round(time.monotonic() - began)}


def describe(name: str, results: dict[str, Figures]) -> str:
    """Put a part's figures into a line, with the ratio of the speeds if it varies another part."""
    figures = results[name]
    items = [f"{key} {value}" for key, value in figures.items() if value not in (None, [])]
    shipped, _, variation = name.partition(", ")
    for speed in ("tokens/s", "lines/s at beam 1", "lines/s at beam 5"):
        if variation and figures.get(speed) and speed in results.get(shipped, {}):
            ratio = results[shipped][speed] / figures[speed]
            items.append(f"as shipped ÷ this, in {speed}: {ratio:.2f}")
    return f"{name}: {'; '.join(items)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu.sh", description=__doc__)
    add = parser.add_argument
    add("work", type=Path)
    add("kftt", type=Path, nargs="?", help="the folder that scripts/kftt.sh takes")
    add("--minutes", type=float, default=20, help="after these, parts are left for the next run")
    add("--only", nargs="+", metavar="PART", help="the names of the parts to make")
    add("--device", default="cuda")
    add("--small", action="store_true", help="toy sizes, to rehearse on a CPU")
    args = parser.parse_args()
    last_start = time.monotonic() + 60 * args.minutes - LONGEST_LATE_PART
    work = args.work / "rehearsal" if args.small else args.work
    work.mkdir(parents=True, exist_ok=True)
    parts = plan(Bench(work, args.device, toy=args.small), args.kftt)
    if unknown := set(args.only or ()) - parts.keys():
        parser.error(f"there is no part {unknown.pop()!r}; there are {', '.join(map(repr, parts))}")
    if not args.kftt:
        print("KFTT: left out, as its folder was not given")

    path = work / "results.json"
    results: dict[str, Figures] = json.loads(path.read_text()) if path.exists() else {}
    for name in args.only or parts:
        if name not in results or "failed" in results[name]:
            if time.monotonic() > last_start:
                print(f"{name}: no time is left; run this again")
                continue
            results[name] = measure(parts[name])
            path.write_text(json.dumps(results, indent=2, ensure_ascii=False) + "\n")
        print(describe(name, results), flush=True)
        if "failed" in results.get("machine", {}):
            break
    if failed := [name for name, figures in results.items() if "failed" in figures]:
        sys.exit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
