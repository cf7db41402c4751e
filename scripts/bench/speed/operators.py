"""How many operators one update of a preset launches on a GPU, before compilation fuses any.

    python -m scripts.bench.speed.operators [--config base] [--set KEY=VALUE ...]

It needs no card: the tests' pretend GPU counts, with tensors that have only shapes. Views and
allocations are left out, as they launch nothing.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from scripts.bench.lib.wmt_like import batches, joined, network_for
from tests.pretend_gpu import pretend_gpu
from transformer.backends import choose_backend
from transformer.backends.executor import Packing, Sample
from transformer.config import Config, load_config, parse_assignments
from transformer.data.sequences import Sequences
from transformer.model.batch import Batch
from transformer.model.objective import CrossEntropy, Objective
from transformer.training.optim.moving_average import WeightAverage
from transformer.training.optim.optimizer import Optimizer

VOCABULARY = 32_000


def collate(sides: Sequence[Sequences], packing: Packing | None) -> Batch:
    return packing.pack(sides) if packing else Batch.pad(sides)


def count(config: Config) -> None:
    network = network_for(config.model, VOCABULARY)
    train = config.train
    number = -(-train.update_tokens // (train.batch_tokens or 512))
    stored = list(islice(batches(train.update_tokens // number, VOCABULARY), number))
    with pretend_gpu(values=False) as card:
        backend = choose_backend("cuda")
        loss = Objective(network.to(backend.device), [CrossEntropy(train.label_smoothing)])
        optimizer = Optimizer(network, config.optim, backend.muon_dtype)
        average = WeightAverage(network, train.ema_decay)
        with backend.working(), backend.training(loss, train) as executor:
            executor.expect_hooks()  # without graphs, whose replays would hide the operators
            groups = [joined(stored)] if executor.packing else stored
            passes = [Sample(group, collate).as_pass(executor.packing) for group in groups]
            for update in (1, 2):  # the first also makes the optimizer's state
                card.operators.clear()
                list(executor.accumulate(iter([passes]), scale=1))
                executor.gradients.norm()
                learning = Counter(card.operators)
                optimizer.step(config.optim.lr, divisor=1, norm=1)
                average.follow(update)
    tokens = sum(int(sides[-1].lengths.sum()) for sides in stored)
    total = card.operators.total()
    print(f"{tokens:,} target tokens in {len(passes)} pass(es): {', '.join(executor.path)}")
    print(f"{total:,} operators, of which {total - learning.total():,} in the optimizer's step")
    print(", ".join(f"{name} {times}" for name, times in card.operators.most_common(12)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="base")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    count(load_config(args.config, parse_assignments(args.set)))
