"""Whether a preset's layers compile well, as far as Inductor on a CPU can tell.

    python -m scripts.bench.speed.compiling [--config base] [--batches 200] [--set KEY=VALUE ...]

It runs the GPU's packed path in bf16, with the tests' stand-ins for the kernels. It fails
on a graph break, an operator that Inductor leaves to torch, a recompilation, or a result that
differs from the eager one. It needs a C++ compiler.
"""

import argparse
import re
import sys
from contextlib import ExitStack
from itertools import islice
from unittest import mock

from torch import Tensor
from torch._dynamo.utils import counters
from torch._inductor.utils import run_and_get_code

from scripts.bench.lib.wmt_like import batches, joined, network_for
from scripts.bench.speed.operators import collate
from tests.pretend_gpu.kernels import STAND_INS
from transformer.backends import choose_backend
from transformer.backends.executor import Executor, Packing, Sample
from transformer.backends.features import Feature
from transformer.backends.packed.attention import BLOCK
from transformer.backends.packed.executor import PackedExecutor
from transformer.config import load_config, parse_assignments
from transformer.model.objective import CrossEntropy, Objective

# The attention kernel, and the seeds of Inductor's own random numbers.
EXPECTED_CALLS = {"h5nmt.short_attention", "h5nmt.short_attention_backward", "aten.randint"}
GRAPHS = 2  # an encoder layer and a decoder layer
TOLERANCE = 0.05  # of bf16 against fp32


def result(executor: Executor, sample: Sample, packing: Packing | None) -> tuple[Tensor, Tensor]:
    (loss,) = executor.accumulate(iter([[sample.as_pass(packing)]]), scale=1)
    return loss, executor.gradients.flat.clone()


def main(changes: ExitStack) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="base")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    for name, default in {"batches": 200, "batch-tokens": 256, "vocab-size": 32_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    config = load_config(args.config, parse_assignments(args.set) | {"train.compile": True})
    network = network_for(config.model, args.vocab_size)
    loss = Objective(network, [CrossEntropy(config.train.label_smoothing)]).eval()
    stored = batches(args.batch_tokens, args.vocab_size)
    first = Sample(joined(list(islice(stored, 2))), collate)
    eager = result(Executor(choose_backend("cpu", "fp32"), loss), first, None)

    for name, stand_in in STAND_INS.items():
        changes.enter_context(mock.patch(name, stand_in))
    features = [Feature.SHORT_ATTENTION, Feature.LOSS_KERNEL, Feature.HALF_RESIDUAL]
    if config.model.positions == "rotary":
        features.append(Feature.COMPACT_ROTARY)
    backend = choose_backend("cpu", "bf16")
    executor = PackedExecutor(backend, loss.train(), Packing(2**16, BLOCK), features)
    executor.speed_up(config.train, changes)
    packing = executor.packing
    with executor.without_dropout():
        compiled, programs = run_and_get_code(result, executor, first, packing)
    graphs = counters["stats"]["unique_graphs"]
    for number in range(args.batches):  # some passes have one stored batch, and some several
        sample = Sample(joined(list(islice(stored, 1 + number % 3))), collate)
        result(executor, sample.few() if number % 10 == 0 else sample, packing)

    errors = [float((a - b).norm() / b.norm()) for a, b in zip(compiled, eager, strict=True)]
    calls = set(re.findall(r"^[^#\n]*?torch\.ops\.(\w+\.\w+)\.\w+\(", "\n".join(programs), re.M))
    calls |= set(re.findall(r"^[^#\n]*?[ ]+(aten\.\w+)\.\w+\(", "\n".join(programs), re.M))
    faults = {
        "graph breaks": sum(counters["graph_break"].values()),
        "fallback operators": sorted(calls - EXPECTED_CALLS),
        "recompilations": counters["stats"]["unique_graphs"] - graphs,
    }
    print(f"{graphs} graphs served {args.batches} passes; they call {', '.join(sorted(calls))}")
    print("; ".join(f"{name}: {found or 'none'}" for name, found in faults.items()))
    print(f"relative error against eager fp32: loss {errors[0]:.1e}, gradient {errors[1]:.1e}")
    if any(faults.values()) or graphs != GRAPHS or not max(errors) < TOLERANCE:
        sys.exit(1)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
