"""Reading the files that a model is to translate or score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..corpus.formats import by_extension
from ..corpus.formats.rows import Rows
from ..corpus.options import ReadOptions
from ..corpus.reading import Shape, read_corpus
from ..corpus.structure import PIECES
from ..errors import InputError

if TYPE_CHECKING:
    from .translator import Translator


@dataclass(frozen=True)
class InputFiles:
    """What the user gives to `-i`, and how it is to be read.

    Attributes:
        paths: One file for each source, or one file that holds all sides.
        reading: The columns, formats, encodings and languages.
        others: Further files of the same command, which `FILE=NAME` in `reading` may name.
        shares_columns: Whether the columns also serve another table, which may need more of them.
    """

    paths: Sequence[str]
    reading: ReadOptions = field(default_factory=ReadOptions)
    others: Sequence[str] = ()
    shares_columns: bool = False

    def holds_targets(self, sources: int) -> bool:
        """Tell whether there is one file, which can hold targets after so many sources."""
        if len(self.paths) != 1:
            return False
        if self.reading.columns:
            return len(self.reading.columns) > sources
        return bool(self.reading.formats or by_extension(self.paths[0]))

    def read(
        self,
        translator: "Translator",
        targets: Sequence[str] | None = None,
        beside: Sequence[str] = (),
        all_references: bool = False,
    ) -> Iterator[Rows]:
        """Read blocks of sources, then any targets, then the lines of `beside`, as written.

        Args:
            translator: Says how many sources there are, and in which direction they go.
            targets: The files of the targets. If it is empty, the one input file holds them too.
                None reads no targets.
            beside: Plain files with a line for each row.
            all_references: Whether a row may have several targets.
        """
        if translator.is_language_model and targets is not None:
            return self._read_monolingual(targets)
        sources = translator.sources
        paths = [*self.paths, *(targets or ())]
        reading = self._own_reading(paths, sources, with_targets=targets is not None)
        if translator.directions:  # the user may have named one of its languages, or none
            source_lang, target_lang = translator.languages
            reading = replace(
                reading,
                source_lang=reading.source_lang or source_lang,
                target_lang=reading.target_lang or target_lang,
            )

        given = len(self.paths)
        if given == 1 and reading.columns:
            given = len(reading.columns) if targets is None else min(len(reading.columns), sources)
        if given != sources:
            raise InputError(
                f"this model takes {sources} source(s), but got {given}; give -i one file for "
                "each, or a table with as many --columns"
            )
        reading.check_files([*paths, *beside, *self.others])
        shape = Shape(sources, int(targets is not None), all_references, _piece_marks(translator))
        return read_corpus(paths, shape, reading, beside)

    def _read_monolingual(self, targets: Sequence[str]) -> Iterator[Rows]:
        """Read a language model's text, which stands for both sides."""
        paths = targets or self.paths
        if len(paths) > 1 or (targets and list(self.paths) != ["-"]):
            raise InputError("a language model has no source; give its text alone, with -i")
        self.reading.check_files(paths)
        blocks = read_corpus(paths, Shape(0, 1), self.reading)
        return (Rows(rows.sides * 2, rows.lines) for rows in blocks)

    def _own_reading(self, paths: Sequence[str], sources: int, with_targets: bool) -> ReadOptions:
        """Leave out the columns that are meant for another table."""
        reading = self.reading
        if not self.shares_columns or len(reading.columns) <= sources:
            return reading
        if not reading.formats and not any(map(by_extension, paths)):
            return replace(reading, columns=())
        return reading if with_targets else replace(reading, columns=reading.columns[:sources])


def _piece_marks(translator: "Translator") -> list[str]:
    """List the marks of subword pieces, such as `@@`, that are normal in this model's text."""
    return [mark for mark in PIECES if mark not in translator.detokenize([f"a{mark} b"])[0]]
