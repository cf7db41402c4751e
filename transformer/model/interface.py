"""All that search and training know about a model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..config import LoraConfig, ModelSettings
from ..errors import InputError
from ..vocabulary.base import Vocabularies
from .batch import Batch, Layout, Side

SCORED_ROWS = 256  # target positions projected onto the vocabulary at once
NEW_ROW_SPREAD = 0.1  # of the old rows', so that new pieces start out alike but not equal


class Decoding(Protocol):
    """The state of a search over a batch. Each sentence has `width` hypotheses, at first one."""

    def step(self, tokens: Tensor) -> Tensor:
        """Extend by `tokens` (sentences, width); return log-probabilities of the next token.

        The result is (sentences, width, vocabulary), and the caller may overwrite it.
        """

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        """Keep `sentences` in that order (None: all), to continue `parents` (kept, width)."""


class Predictor(Protocol):
    """What search and scoring need: a network, or an ensemble of them."""

    @property
    def max_positions(self) -> int | None: ...

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any: ...

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding: ...

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        """The distributions at the real target positions, row by row, in chunks."""


class Network(nn.Module, ABC):
    """A trainable predictor. With the vocabularies, its `Settings` fix its shape.

    A subclass needs `forward`, and a module `output` that turns its result into logits.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    task: ClassVar[str] = "generation"
    max_positions: int | None = None
    matches = 0  # from a translation memory, that it reads with each line
    matches_by_source = True  # false if it has a `retriever` to find them
    takes_packed = True  # false if it rules out packed passes, whatever its settings
    takes_any_sources = False  # true if its weights do not depend on their number
    output: nn.Module

    def __init__(self, settings: ModelSettings, vocabularies: Vocabularies) -> None:
        super().__init__()
        self.settings, self.vocabularies = settings, vocabularies
        self.log_softmax = nn.LogSoftmax(-1)

    def initialize(self) -> None:
        """Draw the weights of a new model, where its modules' own would not do."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """(batch, time, dim): for each target token, the state from which it is predicted."""

    def logits(self, hidden: Tensor) -> Tensor:
        return self.output(hidden)

    def predict(self, hidden: Tensor) -> Tensor:
        return self.log_softmax(self.logits(hidden).float())

    def label_log_probs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Those of the target's tokens (batch, time), and the distributions to be smoothed."""
        log_probs = self.predict(self(batch))  # (batch, time, vocabulary)
        return log_probs.gather(2, batch.target.ids[:, :, None])[:, :, 0], log_probs

    def projection(self) -> tuple[Tensor, Tensor | None] | None:
        """If `logits` is no more than a weight (vocabulary, dim) and a fixed bias: those two."""
        return None

    def before_first_token_only(self) -> nn.Module | None:
        """A module that gives (states, ...), of which only the first token's reach the result."""
        return None

    def layers(self) -> dict[str, nn.Module]:
        """By name, the parts that the gate watches, Muon trains and `train.compile` compiles."""
        parts: dict[str, nn.Module] = {}
        for name, child in self.named_children():
            inner = child.named_children() if isinstance(child, nn.ModuleList) else [("", child)]
            parts |= {f"{name}.{index}".rstrip("."): part for index, part in inner}
        return {
            name: part
            for name, part in parts.items()
            if name != "output" and not isinstance(part, nn.Embedding) and list(part.parameters())
        }

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        """How many of `max_positions` the sources take from the target. Numbers, or arrays."""
        return 0

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding:
        return RecomputedDecoding(self, sources)

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        for hidden in self(batch)[batch.target.mask].split(SCORED_ROWS):
            yield self.predict(hidden)

    def weights(self) -> dict[str, Tensor]:
        """Every stored tensor, a tied one under its first name only."""
        named = self.state_dict(keep_vars=True)
        first_names = {id(tensor): name for name, tensor in reversed(named.items())}
        return {name: t.detach() for name, t in named.items() if first_names[id(t)] == name}

    def base_weights(self) -> set[str]:
        """The names of those that lie frozen under adapters. A run stores them only once."""
        return set()

    def adapt(self, adapters: LoraConfig, grown: bool) -> None:
        """Get ready to be fine-tuned. `grown` says whether the vocabularies have new pieces."""
        if adapters.rank:
            raise InputError("lora.rank is for pretrained models; set train.init_from=hf:NAME")

    def merge_adapters(self) -> None:
        """Make any adapters a part of the weights."""

    def take_weights(self, start: "Network") -> None:
        """Use up `start`. A new piece begins near the mean of the others, so it changes little."""
        own = self.state_dict(keep_vars=True)
        for name, old in start.weights().items():
            own[name].data = old if own[name].shape == old.shape else _grown(old, own[name].shape)

    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        missing = self.weights()
        for name, tensor in weights:
            missing.pop(name).copy_(tensor)
        if missing:
            raise ValueError(f"the weight {next(iter(missing))} is missing")

    def __deepcopy__(self, copies: dict[int, object]) -> Self:
        """A copy has all that was attached or swapped in, but shares the vocabularies."""
        copies[id(self.vocabularies)] = self.vocabularies
        copies[id(self)] = twin = type(self).__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), copies))
        return twin


def _grown(old: Tensor, shape: torch.Size) -> Tensor:
    (axis,) = (axis for axis, size in enumerate(shape) if size != old.shape[axis])
    spread = NEW_ROW_SPREAD * old.std(axis, keepdim=True)
    new = torch.randn(shape).mul_(spread).add_(old.mean(axis, keepdim=True))
    new.narrow(axis, 0, old.shape[axis]).copy_(old)
    return new


def most_positions(predictor: Predictor, lengths: Sequence[np.ndarray]) -> int:
    """What the longest of some examples needs, given the lengths of their sides."""
    *sources, target = lengths
    return int(np.max([*sources, predictor.positions_before_target(sources) + target]))


def is_plain_linear(module: nn.Module) -> bool:
    """Whether a product with its weights can stand in for calling it."""
    return type(module) is nn.Linear and not (module._forward_hooks or module._forward_pre_hooks)


class RecomputedDecoding:
    """Needs no cache: each step runs the whole network on all that has been written."""

    def __init__(self, network: Network, sources: tuple[Side, ...]) -> None:
        self.network, self.sources = network, sources
        self.written: Tensor | None = None  # (sentences, width, steps), from the start token on

    def step(self, tokens: Tensor) -> Tensor:
        latest = tokens[:, :, None]
        self.written = latest if self.written is None else torch.cat([self.written, latest], 2)
        ids = self.written.flatten(0, 1).roll(-1, 1)  # the last is a stand-in for what comes next
        positions = torch.arange(ids.shape[1], device=ids.device)
        layout = Layout(positions, torch.zeros(ids.shape, device=ids.device)[:, None, None])
        target = Side(ids, torch.ones_like(ids, dtype=torch.bool), layout)
        rows = torch.arange(len(ids), device=ids.device) // tokens.shape[1]
        hidden = self.network(Batch(_take(self.sources, rows), target))[:, -1]
        return self.network.predict(hidden.unflatten(0, tokens.shape))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        assert self.written is not None
        if sentences is not None:
            self.sources, self.written = _take(self.sources, sentences), self.written[sentences]
        self.written = self.written.take_along_dim(parents[:, :, None], dim=1)


def _take(sides: tuple[Side, ...], rows: Tensor) -> tuple[Side, ...]:
    return tuple(
        Side(ids[rows], mask[rows], layout._replace(bias=layout.bias[rows]))
        for ids, mask, layout in sides
    )


def label_scores(predictor: Predictor, batch: Batch) -> tuple[Tensor, Tensor]:
    """For each real target token: its log-probability, and whether it is not the likeliest."""
    labels, done, picked, wrong = batch.target.ids[batch.target.mask], 0, [], []
    for log_probs in predictor.log_probs(batch):
        picked.append(log_probs.gather(1, labels[done : done + len(log_probs), None])[:, 0])
        wrong.append(~(picked[-1] >= log_probs.amax(1)))
        done += len(log_probs)
    return torch.cat(picked), torch.cat(wrong)


def forced_scores(predictor: Predictor, batch: Batch) -> tuple[Tensor, Tensor]:
    """The sums of `label_scores` for each example."""
    mask = batch.target.mask
    grid = torch.zeros((2, *mask.shape), dtype=torch.float64, device=mask.device)
    grid[0][mask], grid[1][mask] = (each.double() for each in label_scores(predictor, batch))
    return grid[0].sum(1), grid[1].sum(1)
