"""What each CPU speed-up is worth: h5nmt's speed with all of them, over its speed without that one.

    python scripts/bench/worth.py DATA [--config tiny] [--set KEY=VALUE ...] [--only NAME ...]
    python scripts/bench/worth.py --search MODEL SOURCE_FILE

All run in turn in one process, on the same batches.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from common import Figures, alternate
from torch import nn

from transformer import Translator
from transformer.backends import choose_backend, cpu
from transformer.backends.cpu import accelerate
from transformer.backends.patching import replace_by_type
from transformer.config import Inheritance, load_config, parse_assignments
from transformer.data.dataset import DataSet
from transformer.model.attention import DotProductAttention
from transformer.model.loss import CrossEntropy
from transformer.model.positions import Rotary
from transformer.signals import StopRequest
from transformer.text.parallel import collect, read_parallel
from transformer.training.assembly import Setup, assemble
from transformer.training.folder import RunFolder
from transformer.training.ranks import Ranks

Change = Callable[[], AbstractContextManager[Any]]


def leaving_plain(kind: type[nn.Module]) -> Change:
    def replace(root: nn.Module, table: dict[Any, Any]) -> ExitStack:
        return replace_by_type(root, {key: each for key, each in table.items() if key is not kind})

    return partial(mock.patch.object, accelerate, "replace_by_type", replace)


def replacing(name: str, stand_in: object) -> Change:
    return partial(mock.patch.object, cpu, name, stand_in)


BOTH = {
    "lanes": replacing("lane_count", lambda modules: 1),
    "attention": leaving_plain(DotProductAttention),
    "rotary": leaving_plain(Rotary),
    "allocator": replacing("reusing_freed_memory", nullcontext),
}
TRAINING = BOTH | {
    "loss": leaving_plain(CrossEntropy),
    "linear": leaving_plain(nn.Linear),
    "embedding": leaving_plain(nn.Embedding),
    "dropout": leaving_plain(nn.Dropout),
    "OpenBLAS": replacing("lend_openblas", nullcontext),
}
SEARCH = BOTH | {
    "log-softmax": leaving_plain(nn.LogSoftmax),
    "top k": replacing("grouped_top_k", lambda values, k: None),
}


def train(args: argparse.Namespace, change: Change) -> Figures:
    config = load_config(args.config, parse_assignments(args.set))
    backend = choose_backend("cpu", config.precision, config.threads)
    with change(), backend.working(), ExitStack() as cleanup:
        data = cleanup.enter_context(DataSet(args.data, config.train.batch_tokens))
        parts = data, RunFolder(Path("unwritten")), backend, Ranks(), StopRequest(), cleanup
        trainer = assemble(Setup(config, Inheritance(None, {}), *parts), None)
        marks = []
        for _ in range(1 + args.updates):
            trainer.step(trainer.accumulator.accumulate(trainer.progress.position, None, scale=1))
            marks.append((trainer.progress.tokens, time.perf_counter()))
    return {"per_second": (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])}


def search(args: argparse.Namespace, change: Change) -> Figures:
    (lines,) = collect(read_parallel([args.search[1]]))
    with change():
        translator, began = Translator.load(args.search[0], device="cpu"), time.perf_counter()
        translator.translate(lines, beam=5)
    return {"per_second": len(lines) / (time.perf_counter() - began)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--search", nargs=2, metavar=("MODEL", "SOURCE_FILE"))
    parser.add_argument("--config", default="tiny")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--only", nargs="+", choices=TRAINING | SEARCH)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--updates", type=int, default=6)
    args = parser.parse_args()
    measure, changes = (search, SEARCH) if args.search else (train, TRAINING)
    chosen = {f"no {name}": changes[name] for name in args.only or changes}
    contenders = {name: partial(measure, args, each) for name, each in chosen.items()}
    alternate({"all": partial(measure, args, nullcontext), **contenders}, args.rounds, "per_second")


if __name__ == "__main__":
    main()
