"""A pretrained encoder-decoder as a `Network`."""

import inspect
import json
import threading
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import torch
from pydantic import ConfigDict
from torch import Tensor, nn

from ...config import ModelSettings
from ...data.sequences import Sequences
from ...errors import InputError
from ...log import log
from ...model.batch import Batch, Side
from ...model.file import Model, ModelInfo, empty_network
from ...model.interface import Network, is_plain_linear
from ...text.vocabulary import Vocabularies
from . import vocabulary
from .hub import fetching, library, load_config, plain_settings

USUAL_LONGEST_SOURCE = 256  # what a pretrained model saw is not recorded
MOST_LAYERS = 1000
# The library's names for dropout rates, and the settings that give them.
_RATES = {
    "dropout": "dropout",
    "dropout_rate": "dropout",
    "attention_dropout": "attention_dropout",
    "activation_dropout": "activation_dropout",
}
_LAYER_DROPS = ("encoder_layerdrop", "decoder_layerdrop")


class HubSettings(ModelSettings):
    """The model's own config, and under `ties` the weights that are another's.

    A config alone does not tell these: the library also looks at what a checkpoint holds.
    """

    model_config = ConfigDict(extra="allow")
    ties: dict[str, str]
    # Marian's decoder starts from a zero vector. The library keeps that as a row of a table that
    # is tied to the output, where training moves it. With this set, the row does not count.
    starts_from_zero: bool = False

    def dropout_rates(self) -> dict[str, Any]:
        return {key: value for key, value in self if key in (*_RATES, *_LAYER_DROPS)}

    def with_dropout(self, rates: Mapping[str, Any]) -> Self:
        # Dropping whole layers would leave the gate and the optimizer without their gradients.
        theirs = {key: rates[ours] for key, ours in _RATES.items() if ours in rates}
        return super().with_dropout(theirs | dict.fromkeys(_LAYER_DROPS, 0.0))


class HubNetwork(Network):
    Settings = HubSettings

    def __init__(self, settings: HubSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        transformers, plain = library(), plain_settings(settings.model_dump(exclude={"kind"}))
        ties, self.starts_from_zero = plain.pop("ties"), plain.pop("starts_from_zero")
        depths = (v for key, v in plain.items() if key.endswith("layers") and isinstance(v, int))
        if max(depths, default=0) > MOST_LAYERS:
            raise ValueError("its config asks for absurdly many layers")
        config = transformers.AutoConfig.for_model(**plain)
        with library("initialization").no_init_weights():
            self.model: Any = transformers.AutoModelForSeq2SeqLM.from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
        for name, weight in list(self.model.named_parameters(remove_duplicate=False)):
            owner, _, attribute = name.rpartition(".")
            own = nn.Parameter(torch.empty_like(weight), weight.requires_grad)
            tied = self.model.get_parameter(ties[name]) if name in ties else own
            setattr(self.model.get_submodule(owner), attribute, tied)
        self.max_positions = getattr(config, "max_position_embeddings", None)
        if self.starts_from_zero:
            blank_start = partial(_blank_out, vocabularies.target.start)
            self.model.get_decoder().embed_tokens.register_forward_hook(blank_start)

    def start_embedding(self) -> Tensor:
        return _start_embedding(self.model)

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

    def inputs(self, batch: Batch) -> dict[str, Any]:
        return {
            "input_ids": batch.sources[0].ids,
            "attention_mask": batch.sources[0].mask,
            "decoder_input_ids": batch.decoder_input(self.vocabularies.target.start),
            "use_cache": False,
        }

    def forward(self, batch: Batch) -> Tensor:
        return self.hidden(**self.inputs(batch))[0]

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

    def layers(self) -> dict[str, nn.Module]:
        base = library("modeling_layers").GradientCheckpointingLayer
        return {name: module for name, module in self.named_modules() if isinstance(module, base)}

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
        accepted = inspect.signature(network.model.forward).parameters
        self.cache_keyword = "cache" if "cache" in accepted else "past_key_values"  # its older name

    def step(self, tokens: Tensor) -> Tensor:
        hidden, outputs = self.network.hidden(
            encoder_outputs=(self.encoded,),
            attention_mask=self.mask,
            decoder_input_ids=tokens.reshape(-1, 1),
            use_cache=True,
            **{self.cache_keyword: self.cache},
        )
        self.cache = next(value for value in outputs.values() if hasattr(value, "reorder_cache"))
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


def load_pretrained(name: str) -> Model:
    config, vocabularies = load_config(name), vocabulary.load_pretrained(name)
    with fetching(name) as place:
        original, report = library().AutoModelForSeq2SeqLM.from_pretrained(
            place,
            config=config,
            dtype=torch.float32,
            weights_only=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        if missing := sorted(report["missing_keys"]):
            log.warning(
                f"{name} lacks {len(missing):,} of its weights (the first is {missing[0]}), "
                "which are made up at random"
            )
        settings = plain_settings(json.loads(original.config.to_json_string(use_diff=False)))
        settings |= {"kind": "huggingface", "ties": _ties(original)}
        if config.model_type == "marian":
            settings["starts_from_zero"] = not _start_embedding(original).any()
        network = empty_network(HubSettings(**settings), vocabularies).eval()
        assert isinstance(network, HubNetwork)
        network.model.load_state_dict(original.state_dict())
        _check_agreement(name, original, network)
    longest = min(USUAL_LONGEST_SOURCE, network.max_positions or USUAL_LONGEST_SOURCE)
    return Model(network, ModelInfo(longest_source=longest))


def _start_embedding(marian: Any) -> Tensor:
    return marian.get_decoder().embed_tokens.weight.detach()[marian.config.decoder_start_token_id]


def _blank_out(token: int, table: nn.Module, inputs: tuple[Tensor], vectors: Tensor) -> Tensor:
    return vectors.masked_fill((inputs[0] == token)[..., None], 0)


def _ties(model: nn.Module) -> dict[str, str]:
    first_names = {id(weight): name for name, weight in model.named_parameters()}
    named = model.named_parameters(remove_duplicate=False)
    return {name: first_names[id(w)] for name, w in named if first_names[id(w)] != name}


@torch.no_grad()
def _check_agreement(name: str, original: Any, network: HubNetwork) -> None:
    """The adapter projects the output itself, so the model must do nothing more there."""
    ids = Sequences.from_lists([[5, 6, network.vocabularies.target.end]])
    batch = Batch.pad([ids, ids])
    expected = original.eval()(**network.inputs(batch)).logits.log_softmax(-1)
    if not torch.allclose(network.predict(network(batch)), expected, atol=1e-3):
        raise InputError(f"{name} computes its output in a way that h5nmt does not support")
