"""What the compiler traces. `scripts/bench/speed/compiling.py` checks Inductor's code."""

from contextlib import ExitStack

import pytest
import torch
from torch.testing import assert_close

from tests.helpers import (
    PLAIN,
    loss_and_gradients,
    relative_error,
    to_batch,
    toy_examples,
    toy_network,
)
from tests.pretend_gpu.kernels import STAND_INS
from transformer.backends import choose_backend
from transformer.backends.executor import Packing, Sample
from transformer.backends.features import Feature
from transformer.backends.packed.executor import PackedExecutor
from transformer.config import load_config
from transformer.data.sequences import Sequences
from transformer.model.batch import Batch
from transformer.model.objective import CrossEntropy, Objective


@pytest.fixture
def graphs(monkeypatch):
    """Those that get compiled. A graph break is an error."""
    found, compile = [], torch.compile

    def run_as_traced(graph, inputs, **options):
        found.append(graph)
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(
        torch, "compile", lambda f, **how: compile(f, **how, backend=run_as_traced, fullgraph=True)
    )
    return found


def test_compiled_layers_are_whole_graphs_with_the_same_gradients(graphs):
    results = [
        loss_and_gradients(toy_network().train(), [to_batch(toy_examples(5))], PLAIN, settings)
        for settings in ({}, {"train.compile": True})
    ]
    assert len(graphs) == 2
    assert_close(*results, atol=1e-4, rtol=1e-4)


def test_with_the_gpus_features_two_graphs_serve_short_and_long_sentences(graphs, monkeypatch):
    for name, stand_in in STAND_INS.items():
        monkeypatch.setattr(name, stand_in)
    objective = Objective(toy_network(positions="rotary"), [CrossEntropy(0.1)])
    features = set(Feature) - {Feature.CUDA_GRAPHS, Feature.PINNED_BUFFER}  # which need a card
    executor = PackedExecutor(choose_backend("cpu", "bf16"), objective, Packing(999, 128), features)
    with ExitStack() as changes:
        executor.speed_up(load_config("tiny", {"train.compile": True}).train, changes)
        for seed, long in enumerate([0, 0, 70, 0, 200]):
            sides = toy_examples(5 + 6 * seed, seed=seed)
            sides[seed % 2][2] += [7] * long
            sample = Sample([*map(Sequences.from_lists, sides)], lambda s, how: how.pack(s))
            (loss,) = executor.accumulate(iter([[sample.as_pass(executor.packing)]]), scale=1)
            plain = loss_and_gradients(toy_network(positions="rotary"), [to_batch(sides)])
            assert relative_error(loss, plain[0]) < 0.01
            assert relative_error(executor.gradients.flat, plain[1]) < 0.1
    assert len(graphs) == 2


def test_on_the_packed_path_three_graphs_serve_all_layers_and_shapes(graphs):
    sides = [toy_examples(1 + 7 * seed % 40, seed=seed) for seed in range(1, 25)]
    batches = [Batch.pack([Sequences.from_lists(side) for side in each], 4) for each in sides]
    network = toy_network(positions="rotary", dropout=0.1).train()
    settings = {"train.compile": True, "train.pack_tokens": 1000}
    loss, _ = loss_and_gradients(network, batches, choose_backend("cpu", "bf16"), settings)
    assert len(graphs) == 3 and loss.isfinite()
