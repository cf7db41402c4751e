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

from ...model.batch import Batch, Side
from ...model.interface import Decoding, RecomputedDecoding, is_plain_linear
from .base import HubModel, HubSettings


class GeneratorSettings(HubSettings):
    """The settings of a pretrained model that writes text.

    Attributes:
        has_usable_cache: Whether search can go on from the library's cache, as loading has tried.
            If not, each step reads the whole text again.
        end_ids: All the tokens with which the published model ends a text.
    """

    has_usable_cache: bool = True
    end_ids: tuple[int, ...] = ()

    def shape(self) -> dict[str, Any]:
        shape = super().shape()
        del shape["has_usable_cache"], shape["end_ids"]
        return shape


class HubGenerator(HubModel):
    """A pretrained model that writes text."""

    Settings = GeneratorSettings
    settings: GeneratorSettings

    @abstractmethod
    def begin_cached(self, sources: tuple[Side, ...]) -> Decoding:
        """Start a search in the library's cache."""

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding:
        # Mamba has neither argument, and would take the cache without reading it.
        takes_cache = not self.argument_names.isdisjoint({"past_key_values", "cache"})
        if takes_cache and self.settings.has_usable_cache:
            decoding = self.begin_cached(sources)
        else:
            decoding = RecomputedDecoding(self, sources)
        if self.other_ends:
            return _WithOneEnd(decoding, self.vocabularies.target.end, self.other_ends)
        return decoding

    @property
    def other_ends(self) -> list[int]:
        """The tokens that end a text as the vocabulary's `end` does."""
        return [token for token in self.settings.end_ids if token != self.vocabularies.target.end]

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


class _WithOneEnd:
    """A decoding that shows search one end token, where the model has several.

    When another is the likeliest token, it is written as `end`. Otherwise it is not written.
    """

    def __init__(self, decoding: Decoding, end: int, other_ends: list[int]) -> None:
        self.decoding = decoding
        self.end = end
        self.other_ends = other_ends

    def step(self, tokens: Tensor) -> Tensor:
        log_probs = self.decoding.step(tokens)  # (sentences, width, vocabulary)
        likeliest = log_probs.amax(2)
        for token in self.other_ends:
            is_likeliest = log_probs[:, :, token] == likeliest
            log_probs[:, :, self.end] = likeliest.where(is_likeliest, log_probs[:, :, self.end])
            log_probs[:, :, token] = -torch.inf
        return log_probs

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self.decoding.reorder(sentences, parents)


def parent_rows(sentences: Tensor | None, parents: Tensor, width: int) -> Tensor:
    """Return the rows of the library's cache that `Decoding.reorder` asks for.

    That cache has a row for each hypothesis, and so `width` rows for each sentence.
    """
    if sentences is None:
        sentences = torch.arange(len(parents), device=parents.device)
    return (sentences[:, None] * width + parents).flatten()
