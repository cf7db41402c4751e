"""Building a data set's translation memory: its training pairs, and then any further entries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...corpus.named import Corpora, PathName
from ...errors import InputError
from ...log import log
from ...memory.entries import Entries
from ...memory.files import MemoryFiles
from ...memory.matches import MatchTable
from ...storage.hdf5 import Writer
from ...text.whitespace import Whitespace
from ...vocabulary.base import Vocabularies
from .intake import HeldOutSet, Intake
from .options import Options


def memory_files_for(
    memory: bool | Corpora, memory_targets: PathName | Sequence[PathName], options: Options
) -> MemoryFiles | None:
    """Return the files that these arguments of `prepare` add to a memory; None for no memory."""
    if not memory and not memory_targets:
        return None
    if options.task:
        raise InputError(f"--memory does not go with --task {options.task}")
    return MemoryFiles.of(() if isinstance(memory, bool) else memory, memory_targets)


@dataclass(frozen=True)
class StoredMemory:
    """A memory and the training examples' matches in it, as an `Attachment` of their file."""

    entries: Entries
    matches: MatchTable

    def added_source_tokens(self) -> np.ndarray:
        """Estimate the tokens that its matches add to each example's first source."""
        return self.matches.added_tokens(self.entries)

    def write(self, file: Writer, order: np.ndarray) -> None:
        """Store the entries, and the matches in the order of the file's rows."""
        self.entries.write(file)
        self.matches.take(order).write(file)


class MemoryBuilder:
    """Reads a memory's further entries at once, and builds it when the training pairs are final.

    Args:
        files: The files of the further entries.
        intake: Holds the training corpora.
    """

    def __init__(self, files: MemoryFiles, intake: Intake) -> None:
        self._intake = intake
        self._added = files.read(intake.sides - 1, intake.options.reading, intake.whitespace)

    @property
    def recipe_content(self) -> object:
        """What the memory adds to the data's recipe."""
        return ("memory", self._added.sources, self._added.targets)

    def check_vocabularies(self, vocabularies: Vocabularies) -> None:
        """Refuse vocabularies in which a match's target cannot follow the first source."""
        if 0 not in vocabularies.like_target:
            raise InputError("--memory needs one vocabulary for the first source and the target")

    def build(self, held_out_sets: dict[str, HeldOutSet], whitespace: Whitespace) -> StoredMemory:
        """Gather the entries with the data's white space, and find the training pairs' matches."""
        self._warn_of_leaks(held_out_sets)
        entries = Entries()
        for corpus in self._intake.corpora:
            for block in corpus.kept_blocks():
                entries.extend(block[0], block[-1])
        training_examples = len(entries)
        entries.extend(*whitespace.normalize_sides([self._added.sources, self._added.targets], 1))
        return StoredMemory(entries, MatchTable.fuzzy(entries, training_examples))

    def _warn_of_leaks(self, held_out_sets: dict[str, HeldOutSet]) -> None:
        """Warn where the further entries hold the answers to a dev or test set."""
        pairs = set(zip(self._added.sources, self._added.targets, strict=True))
        for name, held_out in held_out_sets.items():
            rows = held_out.rows
            targets = rows.sides[self._intake.sides - 1]
            lines = [
                line
                for line, source, target in zip(rows.lines, rows.sides[0], targets, strict=True)
                if (source, target) in pairs or ("", target) in pairs
            ]
            if lines:
                log.warning(
                    f"the {name} set: the memory has the answer to {len(lines):,} example(s) (the "
                    f"first is line {lines[0]:,}), so its scores will be too high"
                )
