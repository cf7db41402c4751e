"""A pretrained decoder-only model as a `Network`: the sources are its prompt."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...model.batch import Batch, Side
from .network import HubWriter


def _prompts(sources: Sequence[Side]) -> tuple[Tensor, Tensor]:
    """The sources side by side without their end tokens: ids, and a mask that has gaps."""
    ids = torch.cat([source.ids[:, :-1] for source in sources], 1)
    return ids, torch.cat([source.mask[:, 1:] for source in sources], 1)


class HubCausal(HubWriter):
    auto_class, peft_task = "AutoModelForCausalLM", "CAUSAL_LM"
    takes_any_sources = True

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        return sum(length - 1 for length in source_lengths)

    def inputs(self, batch: Batch) -> dict[str, Any]:
        """All padding comes last, where no token sees it, so attention needs no mask."""
        ids, real = _prompts([*batch.sources, batch.target])
        order = (~real).byte().argsort(dim=1, stable=True)[:, : self.max_positions]
        return {"input_ids": ids.gather(1, order), "use_cache": False}

    def at_target(self, states: Tensor, batch: Batch) -> Tensor:
        last = _prompts(batch.sources)[1].sum(1, keepdim=True) - 1
        places = (last + batch.target.layout.positions).clamp(0, states.shape[1] - 1)
        return states.take_along_dim(places[:, :, None], 1)

    def begin(self, sources: tuple[Side, ...], width: int) -> "CausalDecoding":
        return CausalDecoding(self, sources)


class CausalDecoding:
    """The prompts end together, so their padding comes first. Each hypothesis has a row."""

    def __init__(self, network: HubCausal, sources: tuple[Side, ...]) -> None:
        ids, real = _prompts(sources)
        order = real.byte().argsort(dim=1, stable=True)[:, -(network.max_positions or 0) :]
        self.network, self.prompts, self.mask = network, ids.gather(1, order), real.gather(1, order)
        self.cache: Any = None
        self.width = 1

    def step(self, tokens: Tensor) -> Tensor:
        """The prompt takes the place of the start token."""
        ids = self.prompts
        if self.cache is not None:
            ids = tokens.reshape(-1, 1)
            self.mask = torch.cat([self.mask, torch.ones_like(self.mask[:, :1])], 1)
        # A sentence that is done may run on for some steps, beyond the table of positions.
        most = (self.network.max_positions or 1 << 30) - 1
        positions = (self.mask.cumsum(1) - 1).clamp(0, most)[:, -ids.shape[1] :]
        counted = {"position_ids": positions} if "position_ids" in self.network.arguments else {}
        hidden, self.cache = self.network.cached(
            self.cache, input_ids=ids, attention_mask=self.mask, **counted
        )
        return self.network.predict(hidden[:, -1].unflatten(0, tokens.shape))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        if sentences is None and self.width == parents.shape[1] == 1:
            return
        kept = torch.arange(len(parents), device=parents.device) if sentences is None else sentences
        rows = (kept[:, None] * self.width + parents).flatten()
        self.cache.reorder_cache(rows)
        self.mask, self.width = self.mask[rows], parents.shape[1]
