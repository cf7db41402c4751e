"""The section `model`, whose keys depend on `model.kind`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from .. import registry
from ..errors import InputError
from .base import Count, Positive, Section, Share

Depth = Annotated[int, Field(ge=1, le=1000)]
Width = Annotated[int, Field(ge=1, le=2**24)]


class ModelSettings(Section):
    """The base of the section `model`. Each kind of model has a subclass."""

    model_config = ConfigDict(ser_json_inf_nan="constants")
    pretrained: ClassVar[bool] = False  # whether the fields are another library's configuration
    kind: str = "transformer"

    def dropout_rates(self) -> dict[str, Any]:
        """Return the settings that may change without changing what the weights mean."""
        return {key: value for key, value in self if key.endswith("dropout")}

    def dropout_settings(self) -> dict[str, Any]:
        """Return the dropout rates under the names that `with_dropout` and users give them."""
        return self.dropout_rates()

    def shape(self) -> dict[str, Any]:
        """Return all settings but the dropout rates: those that trained weights depend on."""
        rates = self.dropout_rates()
        return {key: value for key, value in self if key not in rates}

    def with_dropout(self, rates: Mapping[str, Any]) -> Self:
        """Return a copy with those of `rates` that this kind of model has."""
        changes = {key: rates[key] for key in self.dropout_rates() if key in rates}
        return self.model_copy(update=changes)


class ModelConfig(ModelSettings):
    """The settings of the Transformer."""

    dropout: Share = 0.1
    embedding_dropout: Share | None = None
    attention_dropout: Share = 0.0
    activation_dropout: Share = 0.0
    source_word_dropout: Share = 0.0
    target_word_dropout: Share = 0.0
    dim: Width = 128
    ffn_dim: Width = 256
    heads: Count = 4
    encoder_layers: Depth = 4
    decoder_layers: Depth = 4
    norm: Literal["pre", "post"] = "pre"
    activation: Literal["relu", "gelu", "swish"] = "relu"
    positions: Literal["sinusoidal", "rotary"] = "sinusoidal"
    cross_positions: bool = False
    qk_norm: bool = False
    tie_embeddings: Literal["all", "target", "none"] = "all"
    chain_sources: bool = False
    copying: bool | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_heads(self.dim, self.heads)
        return self


class RetrieverSettings(ModelSettings):
    """The settings of the dual encoder that finds target sentences for a source."""

    kind: str = "retriever"
    dropout: Share = 0.1
    word_dropout: Share = 0.1
    dim: Width = 128
    ffn_dim: Width = 256
    heads: Count = 4
    encoder_layers: Depth = 2
    temperature: Positive = 0.07

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_heads(self.dim, self.heads)
        return self


def _check_heads(dim: int, heads: int) -> None:
    # Rotary positions turn a head's dimensions in pairs.
    if dim % (2 * heads):
        raise ValueError(f"model.dim ({dim}) must be an even multiple of model.heads ({heads})")


def settings_of_kind(kind: object) -> type[ModelSettings]:
    """Return the class that holds the settings of the model `kind`."""
    if kind == "transformer":  # known without importing torch
        return ModelConfig
    if str(kind).partition("-")[0] == "huggingface":
        raise InputError("for a Hugging Face model, set train.init_from=hf:NAME, not model.kind")
    settings_class: type[ModelSettings] = registry.lookup("model", str(kind)).Settings
    return settings_class
