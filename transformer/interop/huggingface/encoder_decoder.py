"""A pretrained encoder-decoder, such as T5, Marian or BART, as a `Network`."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from ...model.batch import Batch, Side
from ...vocabulary.base import Vocabularies
from .generator import GeneratorSettings, HubGenerator, parent_rows


class HubEncoderDecoder(HubGenerator):
    """A model of `AutoModelForSeq2SeqLM`. It has one source."""

    auto_class = "AutoModelForSeq2SeqLM"
    peft_task = "SEQ_2_SEQ_LM"

    def __init__(self, settings: GeneratorSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        if settings.starts_from_zero:
            zero_start = partial(_zero_embeddings_of, vocabularies.target.start)
            self.model.get_decoder().embed_tokens.register_forward_hook(zero_start)

    def start_embedding(self) -> Tensor:
        """Return the start token's row of the decoder's embeddings, as a view."""
        return start_embedding(self.model)

    def inputs(self, batch: Batch) -> dict[str, Any]:
        source = batch.sources[0]
        return {
            "input_ids": source.ids,
            "attention_mask": source.mask,
            "decoder_input_ids": batch.decoder_input(self.vocabularies.target.start),
            "use_cache": False,
        }

    def begin_cached(self, sources: tuple[Side, ...]) -> "EncoderDecoderDecoding":
        return EncoderDecoderDecoding(self, sources[0])


class EncoderDecoderDecoding:
    """The state of a search, in the library's cache. Each hypothesis has a row of its own."""

    def __init__(self, network: HubEncoderDecoder, source: Side) -> None:
        encoder = network.model.get_encoder()
        self.network = network
        self.source_mask = source.mask  # (rows, time)
        self.encoded = encoder(input_ids=source.ids, attention_mask=source.mask)[0]
        self.cache: Any = None
        self.width = 1

    def step(self, tokens: Tensor) -> Tensor:
        states, self.cache = self.network.hidden_with_cache(
            self.cache,
            encoder_outputs=(self.encoded,),
            attention_mask=self.source_mask,
            decoder_input_ids=tokens.reshape(-1, 1),
        )
        return self.network.predict(states.view(*tokens.shape, -1))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        rows = parent_rows(sentences, parents, self.width)
        new_width = parents.shape[1]
        if sentences is not None or new_width != self.width:
            self.cache.reorder_cache(rows)
            self.encoded = self.encoded[rows]
            self.source_mask = self.source_mask[rows]
            self.width = new_width
        elif self.width > 1:  # a sentence's hypotheses have the same source, so that part stays
            self.cache.self_attention_cache.reorder_cache(rows)


def start_embedding(model: Any) -> Tensor:
    """Return the start token's row of the decoder's embeddings in a model of the library."""
    table = model.get_decoder().embed_tokens.weight.detach()
    return table[model.config.decoder_start_token_id]


def _zero_embeddings_of(
    token: int, table: nn.Module, inputs: tuple[Tensor], embeddings: Tensor
) -> Tensor:
    """As a forward hook of an embedding table, give `token` a zero vector."""
    (ids,) = inputs
    return embeddings.masked_fill((ids == token)[..., None], 0)
