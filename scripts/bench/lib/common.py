"""What the benchmarks share: running a contender, alternating several, and printing the result."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
PEERS = CHECKOUT / "scripts" / "bench" / "peers"
THIS_COMMAND = [sys.executable, *sys.orig_argv[1:]]
H5NMT = [sys.executable, "-m", "transformer"]
Figures = dict[str, float]


def run(*command: object) -> tuple[str, float]:
    """Run a command. Return its standard output and its peak memory in MiB."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
        return output.read(), usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def python_of(checkout: object) -> list[str]:
    """Return the command of a Python that imports h5nmt from `checkout`."""
    return ["env", f"PYTHONPATH={checkout}{os.pathsep}{CHECKOUT}", sys.executable, "-P"]


def run_for_figures(*command: object) -> Figures:
    """Run a command whose last line is JSON."""
    output, peak = run(*command)
    return {**json.loads(output.splitlines()[-1]), "peak_mb": peak}


def corpus_file(folder: Path, name: str) -> Path:
    return folder / name if (folder / name).exists() else folder / f"{name}.gz"


def training_speed(run_folder: Path, warmup: int) -> float:
    """A run's target tokens per second after its first `warmup` updates."""
    rows = map(json.loads, (run_folder / "metrics.jsonl").read_text().splitlines())
    updates = [row for row in rows if row["event"] == "update"]
    first = updates[warmup - 1]
    last = updates[-1]
    return float(last["total_tokens"] - first["total_tokens"]) / (
        last["seconds"] - first["seconds"]
    )


def mean_ratio(first: list[float], second: list[float]) -> str:
    """The geometric mean of the pairs' ratios, and its standard error."""
    logs = [math.log(a / b) for a, b in zip(first, second, strict=True)]
    ratio = math.exp(statistics.mean(logs))
    error = statistics.stdev(logs) / len(logs) ** 0.5
    return f"{ratio:.2f} ± {ratio * error:.2f}"


def alternate(contenders: Mapping[str, Callable[[], Figures]], rounds: int, speed: str) -> None:
    """Run the contenders in turn, as a machine's speed drifts. Compare the first with each."""
    results: dict[str, list[Figures]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            results[name].append(measure())
            print(name, json.dumps(results[name][-1]), file=sys.stderr, flush=True)
    leader, ours = next(iter(results.items()))
    print(f"| | {speed} | {leader} / this | peak MiB |\n|---|---|---|---|")
    for name, theirs in results.items():
        ratios = [a[speed] / b[speed] for a, b in zip(ours, theirs, strict=True)]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        median = statistics.median(figures[speed] for figures in theirs)
        peak = max(figures.get("peak_mb", 0) for figures in theirs)
        print(f"| {name} | {median:,.0f} | {ratio} | {f'{peak:,.0f}' if peak else ''} |")
