"""What watching the gradient costs on the tiny workload.

    python -m scripts.bench.speed.gate_cost WORK --corpus MULTI30K_TOK [--updates 40] [--threads 2]

The difference is smaller than the noise between two runs. So one process makes each update twice:
plainly, and with a gate that watches but never decides. The flags are those of training.py.
"""

import statistics
import time
from contextlib import ExitStack
from dataclasses import replace

from scripts.bench.speed import training
from transformer.backends import choose_backend
from transformer.config import GateConfig, Inheritance, load_config
from transformer.data.dataset import DataSet
from transformer.runs.folder import RunFolder
from transformer.signals import StopRequest
from transformer.training.assembly import Setup, assemble
from transformer.training.update.published_gate import PublishedGate
from transformer.training.update.ranks import Ranks

NEVER_DECIDING = GateConfig(alpha=1e9, patience=9999, max_angle=180)


def main(cleanup: ExitStack) -> None:
    args = training.arguments().parse_args()
    folder, config_file = training.workload(args)
    config = load_config(str(config_file))
    data = DataSet(folder, args.batch_tokens)
    ranks = Ranks()
    backend = choose_backend("cpu", threads=config.threads)
    cleanup.enter_context(backend.working())
    run = RunFolder(args.work / "unwritten")
    trainer = assemble(
        Setup(config, Inheritance(None, {}), data, run, backend, ranks, StopRequest(), cleanup),
        None,
    )
    learner = trainer.learner
    gate = PublishedGate(NEVER_DECIDING, learner.network.layers(), ranks.sum, config.seed)
    accumulators = [trainer.accumulator, replace(trainer.accumulator, policy=gate)]
    position = 0
    costs = []
    for number in range(args.warmup + args.updates):
        seconds = [0.0, 0.0]
        for index in (number % 2, 1 - number % 2):
            began = time.perf_counter()
            update = accumulators[index].accumulate(position, None, scale=1)
            learner.step(number + 1, config.optim.lr, update.divisor, update.grad_norm)
            seconds[index] = time.perf_counter() - began
        position = update.after
        costs.append(1 - seconds[0] / seconds[1])
    costs = costs[args.warmup :]
    error = statistics.stdev(costs) / len(costs) ** 0.5
    print(f"the gate costs {statistics.mean(costs):.1%} ± {error:.1%} of the tokens per second")


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
