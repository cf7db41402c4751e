"""What all pretrained models share: their settings, and how they are built from those."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch
from pydantic import ConfigDict
from torch import nn

from ...config import LoraConfig, ModelSettings
from ...model.interface import Network
from ...vocabulary.base import Vocabularies
from . import lora
from .hub import library, plain_settings

MOST_LAYERS = 1000
# The library's names for dropout rates, and the settings that give them.
_RATES = {
    **dict.fromkeys(["dropout", "dropout_rate", "hidden_dropout_prob"], "dropout"),
    **dict.fromkeys(["resid_pdrop", "embd_pdrop"], "dropout"),
    **dict.fromkeys(
        ["attention_dropout", "attention_probs_dropout_prob", "attn_pdrop"], "attention_dropout"
    ),
    "activation_dropout": "activation_dropout",
}
_LAYER_DROPS = ("encoder_layerdrop", "decoder_layerdrop", "layerdrop")


class HubSettings(ModelSettings):
    """The model's own config, and under `ties` the weights that are another's.

    A config alone does not tell these: the library also looks at what a checkpoint holds.
    """

    model_config = ConfigDict(extra="allow")
    pretrained: ClassVar[bool] = True
    ties: dict[str, str]
    # Marian's decoder starts from a zero vector. The library keeps that as a row of a table that
    # is tied to the output, where training moves it. With this set, the row does not count.
    starts_from_zero: bool = False
    adapters: LoraConfig | None = None
    adapts_embeddings: bool = False  # beside the adapters, as the vocabulary has grown
    base_name: str | None = None  # of the published model, while its weights are unchanged

    def dropout_rates(self) -> dict[str, Any]:
        return {key: value for key, value in self if key in (*_RATES, *_LAYER_DROPS)}

    def with_dropout(self, rates: Mapping[str, Any]) -> Self:
        # Dropping whole layers would leave the gate and the optimizer without their gradients.
        theirs = {key: rates[ours] for key, ours in _RATES.items() if ours in rates}
        return super().with_dropout(theirs | dict.fromkeys(_LAYER_DROPS, 0.0))

    def shape(self) -> dict[str, Any]:
        return {key: value for key, value in super().shape().items() if key != "base_name"}


class HubModel(Network):
    Settings = HubSettings
    settings: HubSettings
    auto_class: ClassVar[str]  # of the library
    peft_task: ClassVar[str]

    def __init__(self, settings: HubSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        plain = plain_settings(settings.model_dump(exclude=set(HubSettings.model_fields)))
        depths = (
            v for k, v in plain.items() if k.endswith(("layers", "layer")) and isinstance(v, int)
        )
        if max(depths, default=0) > MOST_LAYERS:
            raise ValueError("its config asks for absurdly many layers")
        config = library().AutoConfig.for_model(**plain | self.sizes(plain))
        with library("initialization").no_init_weights():
            self.model: Any = getattr(library(), self.auto_class).from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
        for name, weight in list(self.model.named_parameters(remove_duplicate=False)):
            owner, _, attribute = name.rpartition(".")
            own = nn.Parameter(torch.empty_like(weight), weight.requires_grad)
            tied = self.model.get_parameter(settings.ties[name]) if name in settings.ties else own
            setattr(self.model.get_submodule(owner), attribute, tied)
        self.max_positions = getattr(config, "max_position_embeddings", None)
        if settings.adapters:
            lora.attach(self.model, self.layers(), settings.adapters, self.tuned_whole())

    def sizes(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """What the vocabularies say of the config, as they may have grown."""
        sizes = {"vocab_size": len(self.vocabularies.sides[0])}
        has_two = config.get("decoder_vocab_size")
        return sizes | ({"decoder_vocab_size": len(self.vocabularies.target)} if has_two else {})

    def layers(self) -> dict[str, nn.Module]:
        base = library("modeling_layers").GradientCheckpointingLayer
        return {name: module for name, module in self.named_modules() if isinstance(module, base)}

    def tuned_whole(self) -> list[nn.Module]:
        """The modules that train beside any adapters."""
        tables = self.model.get_input_embeddings(), self.model.get_output_embeddings()
        return list(filter(None, tables)) if self.settings.adapts_embeddings else []

    def merge_adapters(self) -> None:
        if self.settings.adapters:
            lora.merge(self.model)
            plain = {"adapters": None, "adapts_embeddings": False, "base_name": None}
            self.settings = self.settings.model_copy(update=plain)

    def adapt(self, adapters: LoraConfig, grown: bool) -> None:
        if not adapters.rank:
            self.settings = self.settings.model_copy(update={"base_name": None})
            return
        own = {"adapters": adapters, "adapts_embeddings": grown}
        self.settings = self.settings.model_copy(update=own)
        lora.attach(self.model, self.layers(), adapters, self.tuned_whole())

    def base_weights(self) -> set[str]:
        if not self.settings.adapters:
            return set()
        tuned = {id(weight) for module in self.tuned_whole() for weight in module.parameters()}
        named = self.named_parameters()
        return {name for name, w in named if id(w) not in tuned and not lora.is_adapter(name)}
