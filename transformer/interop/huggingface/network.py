"""Pretrained models that write text, and the encoder-decoder among them."""

import inspect
import threading
from abc import abstractmethod
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from ...model.batch import Batch, Side
from ...model.interface import is_plain_linear
from ...vocabulary.base import Vocabularies
from .base import HubModel, HubSettings


class HubWriter(HubModel):
    @abstractmethod
    def inputs(self, batch: Batch) -> dict[str, Any]:
        """The library's arguments for a whole batch."""

    def at_target(self, states: Tensor, batch: Batch) -> Tensor:
        """Of the library's positions, those from which the target's tokens are predicted."""
        return states

    def hidden(self, **inputs: Any) -> tuple[Tensor, Any]:
        """Run the model up to its output projection. Return that input, and the other outputs."""
        caught, thread = [], threading.get_ident()

        def catch(head: nn.Module, arguments: tuple[Tensor]) -> Tensor | None:
            if threading.get_ident() != thread:  # another search with the same network
                return None
            caught.append(arguments[0])
            return arguments[0][:, :0].detach()  # leaves the projection nothing to do

        with self.model.get_output_embeddings().register_forward_pre_hook(catch):
            outputs = self.model(**inputs)
        return caught[0], outputs

    @cached_property
    def arguments(self) -> set[str]:
        return set(inspect.signature(self.model.forward).parameters)

    def cached(self, cache: Any, **inputs: Any) -> tuple[Tensor, Any]:
        """As `hidden`, going on from `cache`. Return the new cache with the states."""
        keyword = "cache" if "cache" in self.arguments else "past_key_values"  # its older name
        hidden, outputs = self.hidden(**inputs, use_cache=True, **{keyword: cache})
        return hidden, next(value for value in outputs.values() if hasattr(value, "reorder_cache"))

    def forward(self, batch: Batch) -> Tensor:
        return self.at_target(self.hidden(**self.inputs(batch))[0], batch)

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.model.get_output_embeddings()(hidden)
        bias = getattr(self.model, "final_logits_bias", None)
        return logits if bias is None else logits + bias[0]

    def projection(self) -> tuple[Tensor, Tensor | None] | None:
        head = self.model.get_output_embeddings()
        if not is_plain_linear(head) or head.bias is not None:
            return None
        bias = getattr(self.model, "final_logits_bias", None)
        return head.weight, None if bias is None else bias[0]


class HubNetwork(HubWriter):
    auto_class, peft_task = "AutoModelForSeq2SeqLM", "SEQ_2_SEQ_LM"

    def __init__(self, settings: HubSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        if settings.starts_from_zero:
            blank_start = partial(_blank_out, vocabularies.target.start)
            self.model.get_decoder().embed_tokens.register_forward_hook(blank_start)

    def start_embedding(self) -> Tensor:
        return start_embedding(self.model)

    def inputs(self, batch: Batch) -> dict[str, Any]:
        return {
            "input_ids": batch.sources[0].ids,
            "attention_mask": batch.sources[0].mask,
            "decoder_input_ids": batch.decoder_input(self.vocabularies.target.start),
            "use_cache": False,
        }

    def begin(self, sources: tuple[Side, ...], width: int) -> "HubDecoding":
        return HubDecoding(self, sources[0])


class HubDecoding:
    """The library's cache has one row for each hypothesis."""

    def __init__(self, network: HubNetwork, source: Side) -> None:
        self.network, self.mask, self.width = network, source.mask, 1
        self.encoded = network.model.get_encoder()(input_ids=source.ids, attention_mask=self.mask)[
            0
        ]
        self.cache: Any = None

    def step(self, tokens: Tensor) -> Tensor:
        hidden, self.cache = self.network.cached(
            self.cache,
            encoder_outputs=(self.encoded,),
            attention_mask=self.mask,
            decoder_input_ids=tokens.reshape(-1, 1),
        )
        return self.network.predict(hidden.view(*tokens.shape, -1))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        kept = torch.arange(len(parents), device=parents.device) if sentences is None else sentences
        rows = (kept[:, None] * self.width + parents).flatten()
        if sentences is not None or parents.shape[1] != self.width:
            self.cache.reorder_cache(rows)
            self.encoded, self.mask, self.width = (
                self.encoded[rows],
                self.mask[rows],
                parents.shape[1],
            )
        elif self.width > 1:  # a sentence's hypotheses have the same source
            self.cache.self_attention_cache.reorder_cache(rows)


def start_embedding(marian: Any) -> Tensor:
    return marian.get_decoder().embed_tokens.weight.detach()[marian.config.decoder_start_token_id]


def _blank_out(token: int, table: nn.Module, inputs: tuple[Tensor], vectors: Tensor) -> Tensor:
    return vectors.masked_fill((inputs[0] == token)[..., None], 0)
