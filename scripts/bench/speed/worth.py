"""What each CPU speed-up is worth: h5nmt's speed with all of them, over its speed without that one.

    python -m scripts.bench.speed.worth DATA [--config tiny] [--set KEY=VALUE ...] [--only NAME ...]
    python -m scripts.bench.speed.worth --search MODEL SOURCE_FILE

The differences are smaller than the noise between runs. So in one process, all variants make each
update, or translate each block of lines, in turn. The allocator's settings last as long as the
process, so paired.py measures those.
"""

import argparse
import math
import random
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from torch import nn

from scripts.bench.lib.common import mean_ratio
from transformer import Translator
from transformer.backends import choose_backend, cpu
from transformer.backends.cpu import accelerate, packed_linear
from transformer.backends.patching import replace_by_type
from transformer.config import Inheritance, load_config, parse_assignments
from transformer.corpus.parallel import collect, read_parallel
from transformer.data.dataset import DataSet
from transformer.model.attention import DotProductAttention
from transformer.model.layers import FeedForward, Residual
from transformer.model.objective import CrossEntropy
from transformer.model.positions import Rotary
from transformer.runs.folder import RunFolder
from transformer.signals import StopRequest
from transformer.training.assembly import Setup, assemble
from transformer.training.update.ranks import Ranks

Change = Callable[[], AbstractContextManager[Any]]
Step = Callable[[int], object]
LINES = 100


def leaving_plain(*kinds: type[nn.Module]) -> Change:
    def replace(root: nn.Module, table: dict[Any, Any]) -> ExitStack:
        return replace_by_type(root, {key: each for key, each in table.items() if key not in kinds})

    return partial(mock.patch.object, accelerate, "replace_by_type", replace)


def replacing(name: str, stand_in: object) -> Change:
    return partial(mock.patch.object, cpu, name, stand_in)


LANES = {"lanes": replacing("lane_count", lambda modules: 1)}
TRAINING = LANES | {
    "rotary": leaving_plain(Rotary),
    "linear": leaving_plain(nn.Linear),
    "attention": leaving_plain(DotProductAttention),
    "loss": leaving_plain(CrossEntropy),
    "embedding": leaving_plain(nn.Embedding),
    "dropout": leaving_plain(nn.Dropout, Residual),
    "ReLU in place": leaving_plain(FeedForward),
    "OpenBLAS": replacing("lend_openblas", nullcontext),
}
SEARCH = LANES | {
    "fused layers": replacing("FusedPredictor", lambda network: network),
    "packed weights": partial(mock.patch.object, packed_linear, "SMALL_PRODUCT", math.inf),
    "top k": replacing("grouped_top_k", lambda values, k: None),
}


def training(args: argparse.Namespace, change: Change, cleanup: ExitStack) -> Step:
    config = load_config(args.config, parse_assignments(args.set))
    backend = choose_backend("cpu", config.precision, config.threads)
    cleanup.enter_context(backend.working())
    data = cleanup.enter_context(DataSet(args.data, config.train.batch_tokens))
    parts = data, RunFolder(Path("unwritten")), backend, Ranks(), StopRequest(), cleanup
    with change():
        trainer = assemble(Setup(config, Inheritance(None, {}), *parts), None)
    accumulate = trainer.accumulator.accumulate
    return lambda _: trainer.step(accumulate(trainer.progress.position, None, scale=1))


def searching(args: argparse.Namespace, change: Change, cleanup: ExitStack) -> Step:
    (lines,) = collect(read_parallel([args.search[1]]))
    with change():
        translator = Translator.load(args.search[0], device="cpu")

    def step(number: int) -> None:
        with change():
            translator.translate(lines[number * LINES % len(lines) :][:LINES], beam=5)

    return step


def main(cleanup: ExitStack) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--search", nargs=2, metavar=("MODEL", "SOURCE_FILE"))
    parser.add_argument("--config", default="tiny")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--only", nargs="+", choices=TRAINING | SEARCH)
    parser.add_argument("--rounds", type=int, default=40)
    args = parser.parse_args()
    build, changes = (searching, SEARCH) if args.search else (training, TRAINING)
    chosen = {"all": nullcontext} | {name: changes[name] for name in args.only or changes}
    steps = {name: build(args, change, cleanup) for name, change in chosen.items()}
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for number in range(1 + args.rounds):  # the first warms up
        for name in random.sample(list(steps), len(steps)):
            began = time.perf_counter()
            steps[name](number)
            seconds[name].append(time.perf_counter() - began)
    ours = seconds.pop("all")
    for name, theirs in seconds.items():
        print(f"{name}: {mean_ratio(theirs[1:], ours[1:])}")


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
