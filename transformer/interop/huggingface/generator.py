"""What the pretrained models that write text share, with or without an encoder.

h5nmt's losses and search want the decoder's states, and project them onto the vocabulary
themselves, a few rows at a time. The library returns only logits, so a hook catches the states
on their way into its output projection.
"""

import inspect
import threading
from abc import abstractmethod
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ...model.batch import Batch
from ...model.interface import is_plain_linear
from .base import HubModel


class HubGenerator(HubModel):
    """A pretrained model that writes text."""

    @abstractmethod
    def inputs(self, batch: Batch) -> dict[str, Any]:
        """Return the arguments with which the library's model reads a whole batch."""

    def at_target(self, states: Tensor, batch: Batch) -> Tensor:
        """Select, of the library's positions, those that predict the target's tokens."""
        return states

    def forward(self, batch: Batch) -> Tensor:
        states, _ = self.hidden(**self.inputs(batch))
        return self.at_target(states, batch)

    def hidden(self, **inputs: Any) -> tuple[Tensor, Any]:
        """Run the model up to its output projection. Return the states, and its other outputs."""
        caught = []
        calling_thread = threading.get_ident()

        def catch_states(projection: nn.Module, arguments: tuple[Tensor]) -> Tensor | None:
            if threading.get_ident() != calling_thread:  # another search with the same network
                return None
            states = arguments[0]  # (batch, time, dim)
            caught.append(states)
            return states[:, :0].detach()  # leaves the projection nothing to do

        with self.model.get_output_embeddings().register_forward_pre_hook(catch_states):
            outputs = self.model(**inputs)
        return caught[0], outputs

    def hidden_with_cache(self, cache: Any, **inputs: Any) -> tuple[Tensor, Any]:
        """Go on from `cache`, which is None at first. Return the states, and the new cache."""
        keyword = "cache" if "cache" in self.argument_names else "past_key_values"
        states, outputs = self.hidden(**inputs, use_cache=True, **{keyword: cache})
        new_cache = next(output for output in outputs.values() if hasattr(output, "reorder_cache"))
        return states, new_cache

    @cached_property
    def argument_names(self) -> set[str]:
        """The arguments that the library's model knows. It ignores others without a word."""
        return set(inspect.signature(self.model.forward).parameters)

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.model.get_output_embeddings()(hidden)
        bias = self._logits_bias()
        return logits if bias is None else logits + bias

    def projection(self) -> tuple[Tensor, Tensor | None] | None:
        output = self.model.get_output_embeddings()
        if not is_plain_linear(output) or output.bias is not None:
            return None
        return output.weight, self._logits_bias()

    def _logits_bias(self) -> Tensor | None:
        """Return the fixed bias (vocabulary,) that BART and Marian add after their projection."""
        bias = getattr(self.model, "final_logits_bias", None)
        return None if bias is None else bias[0]


def parent_rows(sentences: Tensor | None, parents: Tensor, width: int) -> Tensor:
    """Return the rows of the library's cache that `Decoding.reorder` asks for.

    That cache has a row for each hypothesis, and so `width` rows for each sentence.
    """
    if sentences is None:
        sentences = torch.arange(len(parents), device=parents.device)
    return (sentences[:, None] * width + parents).flatten()
