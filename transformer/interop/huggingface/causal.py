"""A pretrained decoder-only model as a `Network`: the sources are its prompt."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...model.batch import Batch, Side
from .generator import HubGenerator, parent_rows


class HubCausal(HubGenerator):
    """A model of `AutoModelForCausalLM`. It reads the sources and the target as one sequence."""

    auto_class = "AutoModelForCausalLM"
    peft_task = "CAUSAL_LM"
    takes_any_sources = True

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        return sum(length - 1 for length in source_lengths)

    def inputs(self, batch: Batch) -> dict[str, Any]:
        # All padding is moved to the right, where no token sees it, so attention needs no mask.
        ids, is_real = _side_by_side([*batch.sources, batch.target])
        real_first = (~is_real).byte().argsort(dim=1, stable=True)
        return {"input_ids": ids.gather(1, real_first[:, : self.max_positions]), "use_cache": False}

    def at_target(self, states: Tensor, batch: Batch) -> Tensor:
        _, is_real = _side_by_side(batch.sources)
        last_of_prompt = is_real.sum(1, keepdim=True) - 1  # (batch, 1)
        positions = last_of_prompt + batch.target.layout.positions  # (batch, target time)
        within_states = positions.clamp(0, states.shape[1] - 1)  # only padding lies beyond
        return states.take_along_dim(within_states[:, :, None], 1)

    def begin_cached(self, sources: tuple[Side, ...]) -> "CausalDecoding":
        return CausalDecoding(self, sources)


class CausalDecoding:
    """The state of a search, in the library's cache. Each hypothesis has a row of its own."""

    def __init__(self, network: HubCausal, sources: tuple[Side, ...]) -> None:
        # The prompts must end together, so their padding is moved to the left.
        ids, is_real = _side_by_side(sources)
        real_last = is_real.byte().argsort(dim=1, stable=True)
        if network.max_positions:
            real_last = real_last[:, -network.max_positions :]
        self.network = network
        self.prompts = ids.gather(1, real_last)  # (sentences, time)
        self.mask = is_real.gather(1, real_last)  # (rows, time), which grows with each step
        self.cache: Any = None
        self.width = 1

    def step(self, tokens: Tensor) -> Tensor:
        if self.cache is None:
            ids = self.prompts  # in place of the start token
        else:
            ids = tokens.reshape(-1, 1)
            self.mask = torch.cat([self.mask, torch.ones_like(self.mask[:, :1])], 1)
        inputs = {"input_ids": ids, "attention_mask": self.mask}
        if "position_ids" in self.network.argument_names:
            inputs["position_ids"] = self._positions()[:, -ids.shape[1] :]
        states, self.cache = self.network.hidden_with_cache(self.cache, **inputs)
        return self.network.predict(states[:, -1].unflatten(0, tokens.shape))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        new_width = parents.shape[1]
        if sentences is None and self.width == new_width == 1:
            return
        rows = parent_rows(sentences, parents, self.width)
        self.cache.reorder_cache(rows)
        self.mask = self.mask[rows]
        self.width = new_width

    def _positions(self) -> Tensor:
        """Return the position of each token so far, not counting padding: (rows, time)."""
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)
        if self.network.max_positions:
            # A sentence that is done may run on for some steps, beyond the table of positions.
            return positions.clamp(max=self.network.max_positions - 1)
        return positions


def _side_by_side(sides: Sequence[Side]) -> tuple[Tensor, Tensor]:
    """Join padded sides in time, each without its last token. Return ids, and which are real."""
    ids = torch.cat([side.ids[:, :-1] for side in sides], 1)
    is_real = torch.cat([side.mask[:, 1:] for side in sides], 1)
    return ids, is_real
