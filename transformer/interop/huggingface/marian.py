"""Making an exported Marian model what CTranslate2's converter takes it to be.

The converter assumes that the decoder starts from a zero vector, and that the padding token,
which it removes, is the last of the vocabulary. Both hold for the published models.
"""

import torch

from ...log import log
from .encoder_decoder import HubEncoderDecoder
from .vocabulary import HubVocabulary


def restore_conventions(network: HubEncoderDecoder) -> None:
    """Zero the start embedding, and put the padding behind any pieces that have grown."""
    embedding = network.start_embedding()
    if network.settings.starts_from_zero:
        embedding.zero_()
    elif embedding.any():
        log.warning(
            "this Marian model's start embedding is not zero, so CTranslate2's converter would "
            "change its translations; fine-tune anew from the published model to use that"
        )
    source, target = network.vocabularies.sides
    assert isinstance(source, HubVocabulary) and isinstance(target, HubVocabulary)
    padding = target.tokenizer.pad_token_id
    last = len(target) - 1
    # Padding that comes before the end token was never the last.
    if target.end < padding < last and not target.tokenizer.separate_vocabs:
        sides = (source.with_swapped_ids(padding, last), target.with_swapped_ids(padding, last))
        network.vocabularies = network.vocabularies.with_sides(sides)
        network.model.config.pad_token_id = last
        _swap_rows(network, padding, last)


@torch.no_grad()
def _swap_rows(network: HubEncoderDecoder, first: int, second: int) -> None:
    """Exchange two tokens in every weight that has a row for each."""
    model = network.model
    tables = [
        model.get_encoder().embed_tokens,
        model.get_decoder().embed_tokens,
        model.get_input_embeddings(),
        model.get_output_embeddings(),
    ]
    distinct_weights = {id(table.weight): table.weight for table in tables}
    for weight in [*distinct_weights.values(), model.final_logits_bias[0]]:
        weight[[first, second]] = weight[[second, first]]
