"""The examples that output is scored against."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..errors import InputError
from ..text.lines import is_blank

Columns = Sequence[Sequence[str]]  # for each file, a line for each example


@dataclass(frozen=True)
class EvalSet:
    """The references of a dev or test set and, if they are known, its sources.

    Attributes:
        references: For each example, the outputs that are right. A blank one is absent. A question
            that has no answer has none at all.
        sources: For each example, what the system read; or nothing, if that is not known.
    """

    references: Sequence[tuple[str, ...]]
    sources: Sequence[tuple[str, ...]] = ()

    @classmethod
    def from_columns(cls, references: Columns, sources: Columns = ()) -> Self:
        """Take one list of lines for each file, as sacreBLEU does."""
        columns = [*references, *sources]
        if any(isinstance(column, str) for column in columns) or len(set(map(len, columns))) != 1:
            raise InputError("each set of references needs a list with one line for each example")
        return cls(list(zip(*references, strict=True)), list(zip(*sources, strict=True)))

    def __len__(self) -> int:
        return len(self.references)

    def take(self, rows: Sequence[int]) -> Self:
        sources = [self.sources[row] for row in rows] if self.sources else ()
        return type(self)([self.references[row] for row in rows], sources)

    def scorable_rows(self) -> list[int]:
        """List the examples, but for those whose references are all blank."""
        return [
            row
            for row, references in enumerate(self.references)
            if not references or not all(map(is_blank, references))
        ]

    def reference_columns(self) -> list[list[str | None]]:
        """Arrange the references as sacreBLEU wants them, with None for an absent one."""
        width = max(1, *map(len, self.references))
        columns: list[list[str | None]] = [[None] * len(self) for _ in range(width)]
        for row, references in enumerate(self.references):
            for column, reference in zip(columns, references, strict=False):
                if not is_blank(reference):
                    column[row] = reference
        return columns
