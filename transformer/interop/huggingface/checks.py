"""Trying a pretrained model on a few tokens, since the library's models differ in unstated ways."""

from typing import Any

import torch
from torch import Tensor

from ...data.sequences import Sequences
from ...errors import InputError
from ...model.batch import Batch, Side
from ...model.interface import Decoding, RecomputedDecoding
from .generator import HubGenerator

LOGITS_TOLERANCE = 1e-3
CACHE_TOLERANCE = 1e-2  # the sums have another order there, and so more rounding error


@torch.no_grad()
def check_logits(name: str, original: Any, network: HubGenerator) -> None:
    """Refuse a model that changes its logits after the projection, which h5nmt does itself.

    Args:
        name: `hf:NAME`, for the message.
        original: The model as the library has loaded it.
        network: The same as h5nmt has built it.
    """
    example = Sequences.from_lists([[5, 6, network.vocabularies.target.end]])
    batch = Batch.pad([example, example])
    logits = network.at_target(original.eval()(**network.inputs(batch)).logits, batch)
    log_probs = network.predict(network(batch))
    if not torch.allclose(log_probs, logits.log_softmax(-1), atol=LOGITS_TOLERANCE):
        raise InputError(f"{name} computes its output in a way that h5nmt does not support")


@torch.no_grad()
def cache_is_usable(network: HubGenerator) -> bool:
    """Tell whether search gets the same from the library's cache as from reading all again."""
    end = network.vocabularies.target.end
    sources = (Side.pad(Sequences.from_lists([[5, 6, 7, 8, end], [9, end]])),)
    expected = _short_search(RecomputedDecoding(network, sources), network)
    try:
        cached = _short_search(network.begin_cached(sources), network)
    except Exception:  # a cache of another kind may fail in any way
        return False
    return torch.allclose(cached, expected, atol=CACHE_TOLERANCE, rtol=1e-3)


def _short_search(decoding: Decoding, network: HubGenerator) -> Tensor:
    """Return the third step of a search that pads a source, widens, and swaps its hypotheses."""
    decoding.step(torch.full((2, 1), network.vocabularies.target.start))
    decoding.reorder(None, torch.tensor([[0, 0], [0, 0]]))
    decoding.step(torch.tensor([[5, 6], [7, 8]]))
    decoding.reorder(torch.tensor([1]), torch.tensor([[1, 0]]))
    return decoding.step(torch.tensor([[9, 5]]))
