"""What watching the gradient costs on the tiny workload.

    python scripts/bench/gate_cost.py WORK --corpus MULTI30K_TOK [--updates 40] [--threads 2]

The difference is smaller than the noise between two runs. So one process makes each update twice:
plainly, and with a gate that watches but never decides. The flags are those of training.py.
"""

import statistics
import time

import training

from transformer.config import GateConfig, load_config
from transformer.data.dataset import DataSet
from transformer.data.stream import Stream
from transformer.model.device import Compute, use_threads
from transformer.model.products import lend_openblas
from transformer.model.transformer import Transformer
from transformer.signals import StopRequest
from transformer.training.accumulator import Accumulator
from transformer.training.gate import Gate
from transformer.training.learner import Learner
from transformer.training.policy import Policy
from transformer.training.ranks import Ranks

NEVER_DECIDING = GateConfig(alpha=1e9, patience=9999, max_angle=180)


def main() -> None:
    args = training.arguments().parse_args()
    folder, config_file = training.workload(args)
    config, data, ranks = load_config(str(config_file)), DataSet(folder, args.batch_tokens), Ranks()
    use_threads(config.threads)
    network = Transformer(config.model.model_dump(), data.vocabularies)
    network.initialize()
    learner = Learner(network, config, Compute.choose("cpu"))
    stream = Stream(data.train, config.train, config.seed)
    policies = [Policy(), Gate(NEVER_DECIDING, network.layers(), ranks, config.seed)]
    position, costs = 0, []
    for number in range(args.warmup + args.updates):
        seconds = [0.0, 0.0]
        for index in (number % 2, 1 - number % 2):
            began = time.perf_counter()
            accumulator = Accumulator(learner, stream, policies[index], ranks, StopRequest())
            update = accumulator.accumulate(position, None)
            learner.step(number + 1, config.optim.lr, update.divisor, update.grad_norm)
            seconds[index] = time.perf_counter() - began
        position += update.batches
        costs.append(1 - seconds[0] / seconds[1])
    costs = costs[args.warmup :]
    error = statistics.stdev(costs) / len(costs) ** 0.5
    print(f"the gate costs {statistics.mean(costs):.1%} ± {error:.1%} of the tokens per second")


if __name__ == "__main__":
    with lend_openblas():
        main()
