"""The settings of a run. See docs/settings.md."""

import difflib
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationError,
    field_validator,
    model_validator,
)

from .. import registry
from ..errors import InputError

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Depth = Annotated[int, Field(ge=1, le=1000)]
Width = Annotated[int, Field(ge=1, le=2**24)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
MOST_MATCHES = 4  # of a line, in a translation memory


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelSettings(Section):
    """The section `model`. Each kind of model has a subclass."""

    model_config = ConfigDict(ser_json_inf_nan="constants")
    pretrained: ClassVar[bool] = False  # if so, its settings are another library's
    kind: str = "transformer"

    def dropout_rates(self) -> dict[str, Any]:
        """The settings that leave the weights' meaning alone, so fine-tuning may change them."""
        return {key: value for key, value in self if key.endswith("dropout")}

    def shape(self) -> dict[str, Any]:
        rates = self.dropout_rates()
        return {key: value for key, value in self if key not in rates}

    def with_dropout(self, rates: Mapping[str, Any]) -> Self:
        own = self.dropout_rates()
        return self.model_copy(update={key: rates.get(key, rate) for key, rate in own.items()})


class ModelConfig(ModelSettings):
    """The Transformer's."""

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
    tie_embeddings: Literal["all", "target", "none"] = "all"
    chain_sources: bool = False
    copying: bool | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_heads(self.dim, self.heads)
        return self


class RetrieverSettings(ModelSettings):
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
    if dim % (2 * heads):
        raise ValueError(f"model.dim ({dim}) must be an even multiple of model.heads ({heads})")


def settings_of_kind(kind: object) -> type[ModelSettings]:
    if kind == "transformer":  # known without importing torch
        return ModelConfig
    if str(kind).partition("-")[0] == "huggingface":
        raise InputError("for a Hugging Face model, set train.init_from=hf:NAME, not model.kind")
    settings: type[ModelSettings] = registry.lookup("model", str(kind)).Settings
    return settings


class OptimConfig(Section):
    name: Literal["muon", "adamw", "adam", "rmsprop", "adagrad", "sgd"] = "adamw"
    lr: Positive = 0.001
    warmup: NonNegative = 200
    schedule: Literal["linear", "cosine", "inverse_sqrt", "constant"] = "linear"
    decay_share: Annotated[float, Field(gt=0, le=1)] = 0.6
    weight_decay: NonNegative = 0.0
    betas: tuple[Share, Share] = (0.9, 0.98)
    eps: Positive = 1e-8
    momentum: Share | None = None
    amsgrad: bool = False
    clip_norm: NonNegative = 1.0
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    lr_multipliers: dict[str, Positive] = {}
    freeze: list[str] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.warmup > 1 and self.warmup % 1:
            raise ValueError("optim.warmup is a whole number of updates, or a share below 1")
        if self.amsgrad and self.name not in ("adam", "adamw"):
            raise ValueError("optim.amsgrad needs optim.name adam or adamw")
        return self


class TrainConfig(Section):
    batch_tokens: Count | None = None
    update_tokens: Count = 1900
    pack_tokens: Natural | None = None
    max_updates: Count | None = None
    max_epochs: Count | None = None
    max_minutes: Positive | None = None
    default_epochs: Count = 20
    policy: str = "threshold"
    loss: str = "cross_entropy"
    label_smoothing: Share = 0.1
    ema_decay: Share = 0.0
    corpus_weights: list[NonNegative] | None = None
    corpus_temperature: Positive | None = None
    subword_dropout: Share = 0.0
    join_pairs: Share = 0.0
    upper_case: Share = 0.0
    new_words: Share = 0.0
    select_batches: Annotated[float, Field(gt=0, le=1)] = 1.0
    review_batches: Annotated[float, Field(ge=0, le=1)] = 0.1
    init_from: str | None = None
    log_every: Count = 1
    validate_every: Count | None = None
    save_every: Count | None = None
    save_minutes: Positive = 3.0
    keep_states: Annotated[int, Field(ge=2)] = 3
    keep_last: Natural = 0
    keep_best: Natural = 0
    max_skips: Count = 20
    tensorboard: bool = False
    compile: bool | None = None
    checkpoint_activations: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.corpus_weights is not None and self.corpus_temperature is not None:
            raise ValueError("set train.corpus_weights or train.corpus_temperature, not both")
        if self.corpus_weights is not None and not any(self.corpus_weights):
            raise ValueError("train.corpus_weights needs a weight above 0")
        return self

    @property
    def epoch_limit(self) -> int | None:
        if self.max_updates or self.max_minutes:
            return self.max_epochs
        return self.max_epochs or self.default_epochs


class GateConfig(Section):
    enabled: bool = False
    alpha: Annotated[float, Field(ge=1)] = 1.1
    patience: Count = 3
    max_angle: Annotated[float, Field(gt=0, le=180)] = 90 / 1.1
    half_life: Positive = 50.0
    max_discards: Count = 100


class MemoryConfig(Section):
    matches: Annotated[int, Field(ge=0, le=MOST_MATCHES)] = 2
    dropout: Share = 0.2
    retriever: str | None = None
    retriever_lr: Positive = 0.1
    reindex_every: Count = 1000


class LoraConfig(Section):
    rank: Annotated[int, Field(ge=0, le=4096)] = 0
    alpha: Positive | None = None
    dropout: Share = 0.0
    targets: list[str] = []
    base_precision: Literal["fp32", "bf16"] = "fp32"


class ValidationConfig(Section):
    metric: str = "bleu"
    patience: Count | None = None
    beam: Count = 1
    tokenize: str | None = None
    precision: Literal["fp32", "tf32", "bf16", "fp16"] = "fp32"


class DecodeConfig(Section):
    """The decoding defaults that a model file carries."""

    beam: Count = 5
    length_penalty: NonNegative = 1.0
    min_length: Natural = 0
    max_length: Count | None = None
    max_length_ratio: Positive = 2.0
    no_repeat_ngram: Natural = 0
    rules: list[str] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_length is not None and self.min_length > self.max_length:
            raise ValueError(
                f"the minimum length ({self.min_length}) is above the maximum ({self.max_length})"
            )
        return self


class Config(Section):
    seed: Seed = 1
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "fastest", "fp32", "tf32", "bf16", "fp16"] = "auto"
    threads: Count | None = None
    deterministic: bool = False
    model: SerializeAsAny[ModelSettings] = ModelConfig()
    optim: OptimConfig = OptimConfig()
    train: TrainConfig = TrainConfig()
    gate: GateConfig = GateConfig()
    memory: MemoryConfig = MemoryConfig()
    lora: LoraConfig = LoraConfig()
    validation: ValidationConfig = ValidationConfig()
    decode: DecodeConfig = DecodeConfig()

    @field_validator("model", mode="before")
    @classmethod
    def _of_its_kind(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return settings_of_kind(values.get("kind", "transformer")).model_validate(values)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gate.enabled and self.train.policy != "threshold":
            raise ValueError("the gate is a policy too; set gate.enabled or train.policy, not both")
        return self

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json"))

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


MOST_COMPLAINTS = 5
SECTIONS = [name for name, value in Config() if isinstance(value, Section)]
AnySection = TypeVar("AnySection", bound=Section)


def checked(kind: type[AnySection], values: Mapping[str, Any]) -> AnySection:
    """Build a section, turning pydantic's complaints into one message."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        messages = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "value_error":
                messages.append(str(problem["ctx"]["error"]))
            elif problem["type"] == "extra_forbidden":
                messages.append(unknown_setting(key, list(kind.model_fields)))
            else:
                advice = problem["msg"][0].lower() + problem["msg"][1:]
                messages.append(f"'{key}' cannot be {reprlib.repr(problem['input'])}: {advice}")
        raise InputError("; ".join(messages[:MOST_COMPLAINTS])) from None


def unknown_setting(key: str, known: list[str]) -> str:
    if key in SECTIONS:
        example = next((name for name in known if name.startswith(f"{key}.")), key)
        return f"'{key}' is a section; set its keys, such as '{example}'"
    same_name = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    nearest = difflib.get_close_matches(key, same_name or known, n=1, cutoff=0)[0]
    return f"unknown setting '{key}'; did you mean '{nearest}'?"


def flatten(tree: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and "." not in str(key):
            found = {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            found = {} if key in SECTIONS and value is None else {str(key): value}
        if twice := found.keys() & flat.keys():
            raise InputError(f"'{twice.pop()}' is given twice; keep one")
        flat |= found
    return flat
