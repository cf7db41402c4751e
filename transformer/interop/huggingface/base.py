"""What all pretrained models share: their settings, how they are built from those, and LoRA.

A model file holds the library's config as its settings, so the network can be built again with
no access to the hub.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from pydantic import ConfigDict
from torch import Tensor, nn

from ...config import LoraConfig, ModelSettings
from ...model.file import empty_network
from ...model.interface import Network
from ...vocabulary.base import Vocabularies
from . import lora
from .hub import library, plain_settings
from .positions import max_positions_of

MAX_RANK = 4096  # as `lora.rank` has it
MAX_LAYERS = 1000  # building more would take long, even before their weights are checked
# The library's names for dropout rates, and h5nmt's setting for each.
_DROPOUT_SETTINGS = {
    "dropout": "dropout",
    "dropout_rate": "dropout",
    "hidden_dropout_prob": "dropout",
    "resid_pdrop": "dropout",
    "embd_pdrop": "dropout",
    "attention_dropout": "attention_dropout",
    "attention_probs_dropout_prob": "attention_dropout",
    "attn_pdrop": "attention_dropout",
    "activation_dropout": "activation_dropout",
}
_LAYERDROP_KEYS = ("encoder_layerdrop", "decoder_layerdrop", "layerdrop")


class HubSettings(ModelSettings):
    """The library's config of a model, as extra fields, and what a config does not tell.

    Attributes:
        ties: For each tied weight, the name of the weight that it shares. The library decides
            this also by what a checkpoint holds.
        starts_from_zero: Whether the decoder's first input is a zero vector, as in Marian. The
            library keeps it as a row of a table that is tied to the output, where training moves
            it. With this set, the row does not count as an input.
        adapters: The LoRA settings, while the model has adapters.
        adapts_embeddings: Whether the embeddings train beside them, as the vocabulary has grown.
        base_name: The published model's name, for as long as its weights are unchanged.
    """

    model_config = ConfigDict(extra="allow")
    pretrained: ClassVar[bool] = True
    ties: dict[str, str]
    starts_from_zero: bool = False
    adapters: LoraConfig | None = None
    adapts_embeddings: bool = False
    base_name: str | None = None

    def library_config(self) -> dict[str, Any]:
        """Return the fields that belong to the library's config."""
        return plain_settings(self.model_dump(exclude=set(type(self).model_fields)))

    def dropout_rates(self) -> dict[str, Any]:
        fields = dict(self) | (getattr(self, "text_config", None) or {})
        return {key: fields[key] for key in (*_DROPOUT_SETTINGS, *_LAYERDROP_KEYS) if key in fields}

    def dropout_settings(self) -> dict[str, Any]:
        rates = self.dropout_rates()
        settings: dict[str, Any] = {}
        for key, setting in _DROPOUT_SETTINGS.items():
            if rates.get(key) is not None:
                settings.setdefault(setting, rates[key])
        return settings

    def with_dropout(self, rates: Mapping[str, Any]) -> Self:
        """Set the library's rates from those of h5nmt's that differ, and turn LayerDrop off.

        Dropping whole layers would leave the gate and the optimizer without their gradients.
        """
        # One setting may stand for several rates. They stay unequal unless it changes.
        current = self.dropout_settings()
        library_rates = {
            key: rates[setting]
            for key, setting in _DROPOUT_SETTINGS.items()
            if setting in rates and rates[setting] != current.get(setting)
        }
        library_rates |= dict.fromkeys(_LAYERDROP_KEYS, 0.0)
        if nested := getattr(self, "text_config", None):
            changed = {key: library_rates.get(key, value) for key, value in nested.items()}
            return self.model_copy(update={"text_config": changed})
        return super().with_dropout(library_rates)

    def shape(self) -> dict[str, Any]:
        return {key: value for key, value in super().shape().items() if key != "base_name"}


class HubModel(Network):
    """A model of the library transformers, which is its attribute `model`.

    Attributes:
        auto_class: The library's class that builds it.
        peft_task: PEFT's name for what it does.
    """

    Settings = HubSettings
    settings: HubSettings
    auto_class: ClassVar[str]
    peft_task: ClassVar[str]

    def __init__(self, settings: HubSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        self._unused_modules: set[nn.Module] = set()
        stored_config = settings.library_config()
        _check_depth(stored_config)
        config = library().AutoConfig.for_model(**stored_config | self.overrides(stored_config))
        with library("initialization").no_init_weights():
            self.model: Any = getattr(library(), self.auto_class).from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
        _tie_weights(self.model, settings.ties)
        self.max_positions = max_positions_of(config)
        if stored_config.get("text_config"):
            self._freeze_all_but_text()
        if settings.adapters:
            self._attach_adapters(settings.adapters)

    def overrides(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keys of `config` that the vocabularies decide, as they may have grown."""
        overrides = {"vocab_size": len(self.vocabularies.sides[0])}
        if config.get("text_config"):
            return {"text_config": config["text_config"] | overrides}
        if config.get("decoder_vocab_size"):
            overrides["decoder_vocab_size"] = len(self.vocabularies.target)
        return overrides

    def layers(self) -> dict[str, nn.Module]:
        layer_class = library("modeling_layers").GradientCheckpointingLayer
        return {
            name: module
            for name, module in self.named_modules()
            if isinstance(module, layer_class) and module not in self._unused_modules
        }

    def _freeze_all_but_text(self) -> None:
        """Keep the parts for images or sound out of training, where they would get no gradient."""
        text_model = self.model.get_decoder()
        for part in self.model.base_model.children():
            if text_model not in part.modules() and part is not self.model.get_output_embeddings():
                part.requires_grad_(False)
                self._unused_modules.update(part.modules())

    def trained_with_adapters(self) -> list[nn.Module]:
        """Return the modules that LoRA does not freeze."""
        return self.adapted_embeddings()

    def adapted_embeddings(self) -> list[nn.Module]:
        """Return the input and output embeddings, if they train beside adapters."""
        if not self.settings.adapts_embeddings:
            return []
        tables = [self.model.get_input_embeddings(), self.model.get_output_embeddings()]
        return [table for table in tables if table is not None]

    def adapt(self, adapters: LoraConfig, grown: bool) -> None:
        if adapters.rank:
            self._change_settings(adapters=adapters, adapts_embeddings=grown)
            self._attach_adapters(adapters)
        else:
            self._change_settings(base_name=None)

    def merge_adapters(self) -> None:
        if self.settings.adapters:
            lora.merge(self.model)
            self._change_settings(adapters=None, adapts_embeddings=False, base_name=None)

    def with_mean_adapters(self, models: Sequence[Mapping[str, Tensor]]) -> Network | None:
        adapters = self.settings.adapters
        if not adapters or adapters.rank * len(models) > MAX_RANK:
            return None
        stacked = {"adapters": lora.stacked_config(adapters, len(models))}
        mean = empty_network(self.settings.model_copy(update=stacked), self.vocabularies)
        weights = self.weights() | lora.stack(models)
        for name in models[0]:
            if not lora.is_adapter(name):  # a head, or grown embeddings
                weights[name] = torch.stack([model[name].double() for model in models]).mean(0)
        mean.load_weights(weights.items())
        return mean.eval()

    def base_weights(self) -> set[str]:
        if not self.settings.adapters:
            return set()
        trained = {
            id(weight) for module in self.trained_with_adapters() for weight in module.parameters()
        }
        return {
            name
            for name, weight in self.named_parameters()
            if id(weight) not in trained and not lora.is_adapter(name)
        }

    def _attach_adapters(self, adapters: LoraConfig) -> None:
        lora.attach(self.model, self.layers().values(), adapters, self.trained_with_adapters())

    def _change_settings(self, **changes: Any) -> None:
        self.settings = self.settings.model_copy(update=changes)


def tied_weights(model: nn.Module) -> dict[str, str]:
    """Return `HubSettings.ties` for a model that the library has loaded."""
    first_names = {id(weight): name for name, weight in model.named_parameters()}
    return {
        name: first_names[id(weight)]
        for name, weight in model.named_parameters(remove_duplicate=False)
        if first_names[id(weight)] != name
    }


def _tie_weights(model: nn.Module, ties: Mapping[str, str]) -> None:
    """Tie exactly the weights in `ties`, whichever the library has tied by the config."""
    for name, weight in list(model.named_parameters(remove_duplicate=False)):
        if name in ties:
            replacement = model.get_parameter(ties[name])
        else:
            replacement = nn.Parameter(torch.empty_like(weight), weight.requires_grad)
        module_name, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(module_name), attribute, replacement)


def _check_depth(config: Mapping[str, Any]) -> None:
    for key, value in config.items():
        if isinstance(value, dict):
            _check_depth(value)
        elif (
            str(key).endswith(("layers", "layer")) and isinstance(value, int) and value > MAX_LAYERS
        ):
            raise ValueError("its config asks for absurdly many layers")
