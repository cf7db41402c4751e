"""Turning a rank's stored batches into passes that fit into memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..data.sequences import Sequences
from ..data.stream import Stream
from ..errors import RunError
from ..log import log
from ..model.batch import Batch
from ..seeds import SeedStream, torch_seed
from ..signals import StopRequest

Collate = Callable[[Sequence[Sequences]], Batch]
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


class PaddedPasses:
    """Each stored batch is a pass. One that runs out of memory is split, for that update only."""

    def __init__(self, stream: Stream, collate: Collate, stop: StopRequest) -> None:
        self.stream, self.collate, self.stop = stream, collate, stop
        self._splits: dict[int, int] = {}  # by position
        self._ahead: dict[tuple[Part, ...], Batch] = {}

    def plan(self, positions: Sequence[int]) -> list[PlannedPass]:
        splits = [(position, self._splits.get(position, 1)) for position in positions]
        return [
            PlannedPass((Part(at, n, parts),), self) for at, parts in splits for n in range(parts)
        ]

    def shrink(self, failed: PlannedPass) -> None:
        ((position, _, parts),) = failed.parts
        if parts >= self.examples(position):
            raise RunError(HOPELESS)
        self._splits[position] = parts = min(2 * parts, self.examples(position))
        log.warning(
            f"out of memory; redoing the update with a batch in {parts} parts "
            "(in a new run, a lower train.batch_tokens avoids this)"
        )

    def begin_update(self) -> None:
        self._splits.clear()

    def examples(self, position: int) -> int:
        return int(self.stream.split.examples[self.stream.index(position)])

    def load(self, parts: tuple[Part, ...]) -> Batch:
        self.stop.check()
        if parts in self._ahead:
            return self._ahead.pop(parts)
        sides = zip(*map(self._read, parts), strict=True)
        return self.collate([_joined(side) for side in sides])

    def load_ahead(self, planned: PlannedPass) -> None:
        self._ahead = {planned.parts: planned.load()}

    def _read(self, part: Part) -> list[Sequences]:
        sides = self.stream.batch(part.position)
        if part.parts == 1:
            return sides
        rows = np.array_split(np.arange(len(sides[0])), part.parts)[part.number]
        return [side.take(rows) for side in sides]

    def state(self) -> dict[str, Any]:
        return {}


def _joined(parts: Sequence[Sequences]) -> Sequences:
    tokens, lengths = zip(*((part.tokens, part.lengths) for part in parts), strict=True)
    return Sequences(np.concatenate(tokens), np.concatenate(lengths))
