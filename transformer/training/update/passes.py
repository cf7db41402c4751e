"""Turning a rank's stored batches into passes that fit into memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...data.sequences import Sequences
from ...data.stream import Stream
from ...errors import RunError
from ...log import log
from ...model.batch import Batch
from ...seeds import SeedStream, torch_seed
from ...signals import StopRequest

Collate = Callable[[Sequence[Sequences]], Batch]
SHRINKAGE = 0.7
HOPELESS = (
    "out of memory even for a single example; resume with "
    "train.checkpoint_activations=true, or start a run on shorter examples"
)


class Part(NamedTuple):
    """The batch at a position of the stream, or the `number`-th of so many `parts` of it."""

    position: int
    number: int = 0
    parts: int = 1


@dataclass(frozen=True)
class PlannedPass:
    parts: tuple[Part, ...]
    planner: "PaddedPasses" = field(repr=False)

    @property
    def seed(self) -> int:
        position, number, _ = self.parts[0]
        return torch_seed(self.planner.stream.seed, SeedStream.DROPOUT, position, number)

    def load(self) -> Batch:
        return self.planner.load(self.parts)

    def learned(self, loss: Tensor) -> None:
        if self.planner.keeps_losses:
            self.planner.losses[self.parts[0]] = loss.clone()


class PaddedPasses:
    """Each stored batch is a pass. One that runs out of memory is split, for that update only."""

    def __init__(self, stream: Stream, collate: Collate, stop: StopRequest) -> None:
        self.stream, self.collate, self.stop = stream, collate, stop
        self.keeps_losses = False  # of each batch, so that no pass may hold several
        self.losses: dict[Part, Tensor] = {}
        self._splits: dict[int, int] = {}  # by position
        self._ahead: dict[tuple[Part, ...], Batch] = {}

    def plan(self, positions: Sequence[int]) -> list[PlannedPass]:
        splits = [(position, self._splits.get(position, 1)) for position in positions]
        return [
            PlannedPass((Part(at, n, parts),), self) for at, parts in splits for n in range(parts)
        ]

    def shrink(self, failed: PlannedPass) -> None:
        ((position, _, parts),) = failed.parts
        if parts >= self.stream.examples(position):
            raise RunError(HOPELESS)
        self._splits[position] = parts = min(2 * parts, self.stream.examples(position))
        log.warning(
            f"out of memory; redoing the update with a batch in {parts} parts "
            "(in a new run, a lower train.batch_tokens avoids this)"
        )

    def begin_update(self) -> None:
        self._splits.clear()

    def load(self, parts: tuple[Part, ...]) -> Batch:
        self.stop.check()
        if parts in self._ahead:
            return self._ahead.pop(parts)
        sides = zip(*map(self._read, parts), strict=True)
        return self.collate([Sequences.joined(side) for side in sides])

    def load_ahead(self, planned: PlannedPass) -> None:
        self._ahead = {planned.parts: planned.load()}

    def forget_batches(self) -> None:
        self._ahead = {}
        self.stream.forget_batches()

    def _read(self, part: Part) -> list[Sequences]:
        sides = self.stream.batch(part.position)
        if part.parts == 1:
            return sides
        rows = np.array_split(np.arange(len(sides[0])), part.parts)[part.number]
        return [side.take(rows) for side in sides]

    def state(self) -> int | None:
        """What a resumed run needs in order to make the same passes."""
        return None


class PackedPasses(PaddedPasses):
    """Several stored batches make a pass, of up to `tokens` a side. That limit only ever falls."""

    def __init__(self, stream: Stream, collate: Collate, stop: StopRequest, tokens: int) -> None:
        super().__init__(stream, collate, stop)
        self.tokens = tokens

    def plan(self, positions: Sequence[int]) -> list[PlannedPass]:
        if not positions:
            return []
        parts = [part for position in positions for part in self._parts_of(position)]
        sizes = [self._size(part) for part in parts]
        total = float(np.sum(sizes, axis=0).max())
        even_share = total / max(1, math.ceil(total / self.tokens))  # or the last might be tiny
        passes: list[list[Part]] = []
        filled = np.array(math.inf)
        for part, size in zip(parts, sizes, strict=True):
            full = filled.max() >= even_share or (filled + size).max() > self.tokens
            if full or self.keeps_losses:
                passes.append([])
                filled = np.zeros(len(size))
            passes[-1].append(part)
            filled += size
        return [PlannedPass(tuple(members), self) for members in passes]

    def shrink(self, failed: PlannedPass) -> None:
        first, *others = failed.parts
        if not others and first.parts >= self.stream.examples(first.position):
            raise RunError(HOPELESS)
        size = float(np.sum([self._size(part) for part in failed.parts], axis=0).max())
        self.tokens = max(1, int(min(size, self.tokens) * SHRINKAGE))
        log.warning(f"out of memory; from now on a pass has at most {self.tokens:,} tokens")

    def state(self) -> int:
        return self.tokens

    def _parts_of(self, position: int) -> list[Part]:
        parts = math.ceil(self._size(Part(position)).max() / self.tokens)
        parts = min(parts, self.stream.examples(position))
        return [Part(position, number, parts) for number in range(parts)]

    def _size(self, part: Part) -> np.ndarray:
        """The tokens of each side. A batch's examples are of much the same length."""
        return self.stream.tokens(part.position) / part.parts
