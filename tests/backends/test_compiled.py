"""What the compiler traces. `scripts/bench/speed/compiling.py` checks Inductor's code."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers import PLAIN, loss_and_gradients, to_batch, toy_examples, toy_network
from transformer.backends import choose_backend
from transformer.data.sequences import Sequences
from transformer.model.batch import Batch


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


def test_on_the_packed_path_three_graphs_serve_all_layers_and_shapes(graphs):
    sides = [toy_examples(1 + 7 * seed % 40, seed=seed) for seed in range(1, 25)]
    batches = [Batch.pack([Sequences.from_lists(side) for side in each], 4) for each in sides]
    network = toy_network(positions="rotary", dropout=0.1).train()
    settings = {"train.compile": True, "train.pack_tokens": 1000}
    loss, _ = loss_and_gradients(network, batches, choose_backend("cpu", "bf16"), settings)
    assert len(graphs) == 3 and loss.isfinite()
