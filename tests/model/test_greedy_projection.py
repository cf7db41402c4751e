"""The cost of a greedy step, which has one hypothesis for each sentence."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from tests.helpers import to_batch, toy_examples, toy_network


@torch.no_grad()
def test_all_sentences_are_projected_onto_the_vocabulary_in_one_product():
    network = toy_network().eval().requires_grad_(False)
    decoding = network.begin(to_batch(toy_examples(4)).sources, 1)
    states = decoding.advance(torch.ones(4, 1, dtype=torch.long))
    with FlopCounterMode(display=False) as counter:
        network.predict(states)
    assert list(counter.get_flop_counts()["Global"]) == [torch.ops.aten.mm]
