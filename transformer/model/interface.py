"""All that search and training know about a model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..config import LoraConfig, ModelSettings
from ..data.sequences import Sequences
from ..errors import InputError
from ..vocabulary.base import Vocabularies
from .batch import AnyBatch, Batch, Layout, Side
from .transfer import near_mean

SCORED_ROWS = 256  # target positions that scoring projects onto the vocabulary at once


class Decoding(Protocol):
    """The state of a search over a batch. Each sentence has `width` hypotheses, at first one."""

    def step(self, tokens: Tensor) -> Tensor:
        """Extend by `tokens` (sentences, width), and return the next token's log-probabilities.

        The result is (sentences, width, vocabulary), and the caller may overwrite it.
        """

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        """Choose the hypotheses that go on.

        Args:
            sentences: The indices of the sentences to keep, in their new order. None keeps all.
            parents: (kept sentences, width): the hypothesis that each new one continues.
        """


class Predictor(Protocol):
    """What search and scoring need: a network, or an ensemble of them."""

    @property
    def max_positions(self) -> int | None:
        """The length of the longest sequence that it can take, if there is a limit."""

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        """Return how many of `max_positions` the sources use up, for numbers or for arrays."""

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding:
        """Start a search that keeps up to `width` hypotheses for each sentence."""

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        """Yield the distributions at the loss mask's positions, in chunks (rows, vocabulary)."""


class Network(nn.Module, ABC):
    """A trainable predictor. Its `Settings` and the vocabularies fix its shape.

    A subclass needs `forward`, and a module `output` that turns the result into logits.

    The class attribute `stateless = True`, on a network or on any module, says that several threads
    may run it at once: it keeps nothing between calls, and draws random numbers only through
    `nn.Dropout`. A CPU then works on several batches side by side. Subclasses do not inherit it.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    task: ClassVar[str] = "generation"
    max_positions: int | None = None
    matches = 0  # from a translation memory, that it reads with each line
    matches_by_source = True  # false if it has a `retriever` to find them
    trains_retriever = False  # true if that changes in training, and with it the matches
    takes_packed = True  # false if it rules out packed passes, whatever its settings
    takes_any_sources = False  # true if its weights do not depend on the number of sources
    output: nn.Module

    def __init__(self, settings: ModelSettings, vocabularies: Vocabularies) -> None:
        super().__init__()
        self.settings = settings
        self.vocabularies = vocabularies
        self.log_softmax = nn.LogSoftmax(-1)

    def initialize(self) -> None:
        """Draw the weights of a new model, where its modules' defaults would not do."""

    @abstractmethod
    def forward(self, batch: AnyBatch) -> Tensor:
        """Return the state from which each target token is predicted: (batch, time, dim)."""

    def forward_pass(self, batch: AnyBatch) -> "ForwardPass":
        """Run the network on a batch, for losses or scores to be computed from."""
        return ForwardPass(self, batch, self(batch))

    def logits(self, hidden: Tensor) -> Tensor:
        """Project states (..., dim) onto the vocabulary."""
        return self.output(hidden)

    def predict(self, hidden: Tensor) -> Tensor:
        """Turn states (..., dim) into log-probabilities (..., vocabulary), in fp32."""
        return self.log_softmax(self.logits(hidden).float())

    def projection(self) -> tuple[Tensor, Tensor | None] | None:
        """Return the weight (vocabulary, dim) and the fixed bias, if `logits` is no more than that.

        A backend can then fuse the projection with the cross-entropy.
        """
        return None

    def before_first_token_only(self) -> nn.Module | None:
        """Return a module giving (states, ...), if only the first token's reach the result."""
        return None

    def layers(self) -> dict[str, nn.Module]:
        """Name the parts that the gate watches, Muon trains and `train.compile` compiles."""
        parts: dict[str, nn.Module] = {}
        for name, child in self.named_children():
            if isinstance(child, nn.ModuleList):
                parts |= {f"{name}.{index}": part for index, part in child.named_children()}
            else:
                parts[name] = child
        return {
            name: part
            for name, part in parts.items()
            if name != "output" and not isinstance(part, nn.Embedding) and list(part.parameters())
        }

    def example_batch(self, lines: list[str]) -> AnyBatch:
        """Make a batch with `lines` on every side, on which a backend can try the network out."""
        sides = self.vocabularies.encode([lines] * len(self.vocabularies.sides))
        return Batch.pad([Sequences.from_lists(side) for side in sides])

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        """Return how many of `max_positions` the sources use up, for numbers or for arrays."""
        return 0

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding:
        """Start a search that keeps up to `width` hypotheses for each sentence."""
        return RecomputedDecoding(self, sources)

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        """Yield the distributions at the loss mask's positions, in chunks (rows, vocabulary)."""
        return self.forward_pass(batch).scored_log_probs()

    def weights(self) -> dict[str, Tensor]:
        """Return every stored tensor by name, a tied one under its first name only."""
        tensors = self.state_dict(keep_vars=True)
        first_names = {id(tensor): name for name, tensor in reversed(tensors.items())}
        return {
            name: tensor.detach()
            for name, tensor in tensors.items()
            if first_names[id(tensor)] == name
        }

    def base_weights(self) -> set[str]:
        """Name the weights that lie frozen under adapters. A run stores them only once."""
        return set()

    def adapt(self, adapters: LoraConfig, grown: bool) -> None:
        """Get ready to be fine-tuned. `grown` says whether the vocabularies have new pieces."""
        if adapters.rank:
            raise InputError("lora.rank is for pretrained models; set train.init_from=hf:NAME")

    def merge_adapters(self) -> None:
        """Fold any adapters into the weights."""

    def with_mean_adapters(self, models: Sequence[Mapping[str, Tensor]]) -> "Network | None":
        """Return the mean of some models with these base weights, as adapters; None if it cannot.

        Args:
            models: For each, its weights other than the `base_weights`.
        """
        return None

    def take_weights(self, start: "Network") -> None:
        """Take over the tensors of `start`, which must not be used afterwards.

        Where the vocabulary has grown, the rows of new pieces begin near the mean of the others,
        so that they change the predictions little.
        """
        tensors = self.state_dict(keep_vars=True)
        for name, old in start.weights().items():
            shape = tensors[name].shape
            tensors[name].data = old if shape == old.shape else _grown(old, shape)

    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        """Copy named tensors into the network. Raise ValueError if one is missing."""
        missing = self.weights()
        for name, tensor in weights:
            missing.pop(name).copy_(tensor)
        if missing:
            raise ValueError(f"the weight {next(iter(missing))} is missing")

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Copy all that was attached or swapped in, but share the vocabularies."""
        memo[id(self.vocabularies)] = self.vocabularies
        duplicate = type(self).__new__(type(self))
        memo[id(self)] = duplicate
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate


class ForwardPass:
    """One run of a network over a batch, which all losses of an objective share.

    The distributions are computed only when asked for, so a fused loss never pays for them.

    Attributes:
        output: What the network's `forward` returned. For one that writes text, (batch, time, dim).
    """

    def __init__(self, network: Network, batch: AnyBatch, output: Tensor) -> None:
        self.network = network
        self.batch = batch
        self.output = output
        self._vocabulary_log_probs: Tensor | None = None

    def again(self) -> "ForwardPass":
        """Run the network on the same batch once more, with other dropout masks."""
        return self.network.forward_pass(self.batch)

    def vocabulary_log_probs(self) -> Tensor:
        """Return the output layer's distributions: (batch, time, vocabulary)."""
        if self._vocabulary_log_probs is None:
            self._vocabulary_log_probs = self.network.predict(self.output)
        return self._vocabulary_log_probs

    def log_probs(self) -> Tensor:
        """Return the model's distributions, with any copying: (batch, time, vocabulary)."""
        return self.vocabulary_log_probs()

    def label_log_probs(self) -> Tensor:
        """Return what training maximises for each target token: (batch, time)."""
        labels = self.batch.target.ids[:, :, None]
        return self.vocabulary_log_probs().gather(2, labels)[:, :, 0]

    def scored_log_probs(self) -> Iterator[Tensor]:
        """Yield `log_probs` at the loss mask's positions, in chunks (rows, vocabulary)."""
        for hidden in self.output[self.batch.loss_mask].split(SCORED_ROWS):
            yield self.network.predict(hidden)


class RecomputedDecoding:
    """A search without a cache: each step runs the whole network on all that has been written."""

    def __init__(self, network: Network, sources: tuple[Side, ...]) -> None:
        self.network = network
        self.sources = sources
        self.written: Tensor | None = None  # (sentences, width, steps), from the start token on

    def step(self, tokens: Tensor) -> Tensor:
        latest = tokens[:, :, None]
        self.written = latest if self.written is None else torch.cat([self.written, latest], 2)
        # The network shifts the target right again. Its last id stands in for the next token.
        ids = self.written.flatten(0, 1).roll(-1, 1)
        positions = torch.arange(ids.shape[1], device=ids.device)
        layout = Layout(positions, torch.zeros(ids.shape, device=ids.device)[:, None, None])
        target = Side(ids, torch.ones_like(ids, dtype=torch.bool), layout)
        sentence_of_row = torch.arange(len(ids), device=ids.device) // tokens.shape[1]
        batch = Batch(_take_rows(self.sources, sentence_of_row), target, target.mask)
        hidden = self.network(batch)[:, -1]
        return self.network.predict(hidden.unflatten(0, tokens.shape))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        assert self.written is not None
        if sentences is not None:
            self.sources = _take_rows(self.sources, sentences)
            self.written = self.written[sentences]
        self.written = self.written.take_along_dim(parents[:, :, None], dim=1)


def _take_rows(sides: tuple[Side, ...], rows: Tensor) -> tuple[Side, ...]:
    return tuple(
        Side(ids[rows], mask[rows], layout._replace(bias=layout.bias[rows]))
        for ids, mask, layout in sides
    )


def _grown(old: Tensor, shape: torch.Size) -> Tensor:
    """Extend `old` to `shape` along its one shorter axis, with noise around its mean."""
    (axis,) = (axis for axis, size in enumerate(shape) if size != old.shape[axis])
    new = near_mean(old, shape, axis)
    new.narrow(axis, 0, old.shape[axis]).copy_(old)
    return new


def is_plain_linear(module: nn.Module) -> bool:
    """Tell whether a product with the module's weights can stand in for calling it."""
    return type(module) is nn.Linear and not (module._forward_hooks or module._forward_pre_hooks)


def most_positions(predictor: Predictor, lengths: Sequence[np.ndarray]) -> int:
    """Return the positions that the longest of some examples needs, given each side's lengths."""
    *sources, target = lengths
    return int(np.max([*sources, predictor.positions_before_target(sources) + target]))


def label_scores(predictor: Predictor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Score the target tokens of the loss mask, row by row.

    Returns:
        Each token's log-probability, and whether another token is likelier. Both are (tokens,).
    """
    labels = batch.target.ids[batch.loss_mask]
    scores = []
    errors = []
    start = 0
    for log_probs in predictor.log_probs(batch):
        score = log_probs.gather(1, labels[start : start + len(log_probs), None])[:, 0]
        scores.append(score)
        errors.append(~(score >= log_probs.amax(1)))  # so that NaN counts as an error
        start += len(log_probs)
    return torch.cat(scores), torch.cat(errors)


def forced_scores(predictor: Predictor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Return the sums of `label_scores` for each example of a padded batch."""
    mask = batch.loss_mask
    scores, errors = label_scores(predictor, batch)
    grid = torch.zeros((2, *mask.shape), dtype=torch.float64, device=mask.device)
    grid[0][mask] = scores.double()
    grid[1][mask] = errors.double()
    return grid[0].sum(1), grid[1].sum(1)
