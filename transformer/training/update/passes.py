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
from ...model.batch import AnyBatch
from ...seeds import SeedStream, torch_seed
from ...signals import StopRequest

Collate = Callable[[Sequence[Sequences]], AnyBatch]
SHRINK_FACTOR = 0.7  # of a packed pass that ran out of memory
NOTHING_FITS = (
    "out of memory even for a single example; resume with train.checkpoint_activations=true if "
    "that is not set yet, or prepare the data with a lower --max-length"
)


class Part(NamedTuple):
    """The batch at a position of the stream, or the `number`-th of so many `parts` of it."""

    position: int
    number: int = 0
    parts: int = 1


@dataclass(frozen=True)
class PlannedPass:
    """The executor's `Pass`: it names its examples, and loads them when its turn comes."""

    parts: tuple[Part, ...]
    planner: "PaddedPasses" = field(repr=False)

    @property
    def seed(self) -> int:
        """The seed of its dropout, which is the same on any rank and after any resume."""
        first = self.parts[0]
        run_seed = self.planner.stream.seed
        return torch_seed(run_seed, SeedStream.DROPOUT, first.position, first.number)

    def load(self) -> AnyBatch:
        return self.planner.load(self.parts)

    def learned(self, loss: Tensor) -> None:
        """Take note of its loss, if batches are selected by their losses."""
        if self.planner.keeps_losses:
            self.planner.losses[self.parts[0]] = loss.clone()


class PaddedPasses:
    """Each stored batch is a pass. One that runs out of memory is split, for that update only."""

    def __init__(self, stream: Stream, collate: Collate, stop: StopRequest) -> None:
        self.stream = stream
        self.collate = collate
        self.stop = stop
        self.keeps_losses = False  # if set, `losses` is filled, and no pass has several batches
        self.losses: dict[Part, Tensor] = {}
        self._part_counts: dict[int, int] = {}  # of the batches that had to be split, by position
        self._preloaded: dict[tuple[Part, ...], AnyBatch] = {}

    def plan(self, positions: Sequence[int]) -> list[PlannedPass]:
        """Return the passes that cover the batches at `positions`."""
        passes = []
        for position in positions:
            parts = self._part_counts.get(position, 1)
            for number in range(parts):
                passes.append(PlannedPass((Part(position, number, parts),), self))
        return passes

    def shrink(self, failed: PlannedPass) -> None:
        """Plan smaller passes than the one that ran out of memory, or raise `RunError`."""
        (part,) = failed.parts
        examples = self.stream.examples(part.position)
        if part.parts >= examples:
            raise RunError(NOTHING_FITS)
        parts = min(2 * part.parts, examples)
        self._part_counts[part.position] = parts
        log.warning(
            f"out of memory; redoing the update with a batch in {parts} parts "
            "(in a new run, a lower train.batch_tokens avoids this)"
        )

    def begin_update(self) -> None:
        """Forget how the last update's batches were split."""
        self._part_counts.clear()

    def load(self, parts: tuple[Part, ...]) -> AnyBatch:
        """Read and collate the examples of one pass."""
        self.stop.check()
        if parts in self._preloaded:
            return self._preloaded.pop(parts)
        sides = zip(*map(self._read, parts), strict=True)
        return self.collate([Sequences.joined(side) for side in sides])

    def load_ahead(self, planned: PlannedPass) -> None:
        """Load a pass now, and keep it until it is asked for."""
        self._preloaded = {planned.parts: planned.load()}

    def forget_batches(self) -> None:
        """Drop all that was loaded ahead or cached, as the batches' content has changed."""
        self._preloaded = {}
        self.stream.forget_batches()

    def state(self) -> int | None:
        """Return what a resumed run needs in order to make the same passes."""
        return None

    def _read(self, part: Part) -> list[Sequences]:
        sides = self.stream.batch(part.position)
        if part.parts == 1:
            return sides
        rows = np.array_split(np.arange(len(sides[0])), part.parts)[part.number]
        return [side.take(rows) for side in sides]


class PackedPasses(PaddedPasses):
    """Several stored batches make a pass, of up to `tokens` a side. That limit only ever falls."""

    def __init__(self, stream: Stream, collate: Collate, stop: StopRequest, tokens: int) -> None:
        super().__init__(stream, collate, stop)
        self.tokens = tokens

    def plan(self, positions: Sequence[int]) -> list[PlannedPass]:
        parts = [part for position in positions for part in self._split_to_fit(position)]
        if not parts:
            return []
        # Aim at passes of equal size: filling each to the limit might leave the last one tiny.
        total_tokens = self._longest_side(parts)
        target_tokens = total_tokens / max(1, math.ceil(total_tokens / self.tokens))

        passes = [[parts[0]]]
        filled = self._side_tokens(parts[0])  # (sides,), of the last pass so far
        for part in parts[1:]:
            size = self._side_tokens(part)
            is_full = filled.max() >= target_tokens or (filled + size).max() > self.tokens
            if is_full or self.keeps_losses:
                passes.append([part])
                filled = size
            else:
                passes[-1].append(part)
                filled = filled + size
        return [PlannedPass(tuple(pass_parts), self) for pass_parts in passes]

    def shrink(self, failed: PlannedPass) -> None:
        first, *others = failed.parts
        if not others and first.parts >= self.stream.examples(first.position):
            raise RunError(NOTHING_FITS)
        too_many = min(self._longest_side(failed.parts), self.tokens)
        self.tokens = max(1, int(too_many * SHRINK_FACTOR))
        log.warning(f"out of memory; from now on a pass has at most {self.tokens:,} tokens")

    def state(self) -> int:
        return self.tokens

    def _split_to_fit(self, position: int) -> list[Part]:
        """Cut the batch at `position` into as few parts as keep each within the limit."""
        parts = math.ceil(self._longest_side([Part(position)]) / self.tokens)
        parts = min(parts, self.stream.examples(position))
        return [Part(position, number, parts) for number in range(parts)]

    def _side_tokens(self, part: Part) -> np.ndarray:
        """Estimate the tokens of each side. A batch's examples are of much the same length."""
        return self.stream.tokens(part.position) / part.parts

    def _longest_side(self, parts: Sequence[Part]) -> float:
        """Estimate the tokens of the side that has most, over all of `parts`."""
        return float(np.sum([self._side_tokens(part) for part in parts], axis=0).max())
