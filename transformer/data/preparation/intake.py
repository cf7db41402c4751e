"""The single pass over the training text: count it, hash it, check it, and spool it to disk."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...corpus.formats.rows import Rows
from ...corpus.reading import normalized
from ...errors import InputError
from ...log import progress_bar
from ...text.lines import NO_BREAK_SPACE, NO_BREAK_SPACES
from .cleaning import Filters, OverlapDetector, Reason, ShiftDetector, mark_duplicates, pair_hashes
from .spool import TextSpool

NOTABLE_NO_BREAK_SHARE = 0.01


@dataclass
class SpooledCorpus:
    name: str
    tag: str
    spool: TextSpool
    reasons: np.ndarray  # for each line, why it is dropped
    digests: list[str]

    @property
    def kept(self) -> np.ndarray:
        return np.asarray(self.reasons == Reason.KEPT)

    def lines(self) -> np.ndarray:
        """The line of the corpus's file on which each row starts."""
        return np.fromfile(self.spool.numbers_path, np.uint32)

    def check_not_empty(self) -> None:
        if not self.kept.any():
            labels = ", ".join(Reason(why).label for why in np.unique(self.reasons))
            problem = f"every pair is dropped ({labels})" if labels else "there are no lines"
            raise InputError(f"{self.name}: {problem}; check the files and the filters")


@dataclass
class _NoBreakSpaces:
    """Counts the targets that have one."""

    count: int = 0
    first: int = 0

    def add(self, rows: Rows) -> None:
        text = "".join(rows.sides[-1])
        if any(space in text for space in NO_BREAK_SPACES):
            pairs = zip(rows.lines, rows.sides[-1], strict=True)
            found = [line for line, target in pairs if NO_BREAK_SPACE.search(target)]
            self.count, self.first = self.count + len(found), self.first or found[0]


class Intake:
    def __init__(self, scratch: Path, sides: int, filters: Filters, held_out: dict[str, Rows]):
        self.scratch, self.sides, self.filters = scratch, sides, filters
        self.corpora: list[SpooledCorpus] = []
        self.warnings: list[str] = []
        self._overlap = OverlapDetector(held_out, sides)
        self._hashes: list[np.ndarray] = []

    def read(self, name: str, tag: str, blocks: Iterable[Rows], keep_no_break_spaces: bool) -> None:
        spool = TextSpool(self.scratch / f"corpus{len(self.corpora)}", self.sides)
        digests = [hashlib.sha256() for _ in range(self.sides)]
        reasons, shift = [np.zeros(0, np.uint8)], ShiftDetector()
        no_breaks = _NoBreakSpaces()
        with progress_bar("reading", " lines") as bar:
            for rows in blocks:
                if not keep_no_break_spaces:
                    no_breaks.add(rows)
                block = normalized(rows, self.sides - 1, keep_no_break_spaces).sides
                encoded = [("\n".join(lines) + "\n").encode() for lines in block]
                spool.append(encoded, rows.lines)
                for digest, data in zip(digests, encoded, strict=True):
                    digest.update(data)
                reasons.append(self.filters.judge_text(block))
                if self.filters.drop_duplicates:
                    self._hashes.append(pair_hashes(block, tag))
                shift.add(block)
                self._overlap.add(block)
                bar.update(len(block[0]))
        hex_digests = [digest.hexdigest() for digest in digests]
        self.corpora.append(SpooledCorpus(name, tag, spool, np.concatenate(reasons), hex_digests))
        self.corpora[-1].check_not_empty()
        if no_breaks.count > NOTABLE_NO_BREAK_SHARE * len(self.corpora[-1].reasons):
            self.warnings.append(
                f"{name}: {no_breaks.count:,} targets have a no-break space (the first is line "
                f"{no_breaks.first:,}), which is stored as a plain one; to have the model write "
                "them, add --keep-no-break-spaces"
            )
        if row := shift.first_shifted_line():
            line = self.corpora[-1].lines()[row - 1]
            self.warnings.append(
                f"{name}: source and target lengths stop correlating near line {line:,}; "
                "check whether one file has shifted against the other there"
            )

    def finish(self) -> None:
        self.warnings += self._overlap.warnings()
        if self._hashes:
            reasons = np.concatenate([corpus.reasons for corpus in self.corpora])
            hashes, self._hashes = np.concatenate(self._hashes), []
            mark_duplicates(hashes, reasons)
            for corpus in self.corpora:
                corpus.reasons, reasons = np.split(reasons, [len(corpus.reasons)])
                corpus.check_not_empty()

    def sample(self, sides: Sequence[int], characters: int | None, seed: int) -> Iterator[str]:
        """The kept lines of `sides`: all, or an even sample of about so many characters."""
        size = sum(c.spool.paths[side].stat().st_size for c in self.corpora for side in sides)
        for index, corpus in enumerate(self.corpora):
            wanted = corpus.kept
            if characters is not None and size > characters:
                draws = np.random.default_rng([seed, index]).random(len(wanted), np.float32)
                wanted &= draws < characters / size
            for side in sides:
                yield from corpus.spool.lines(side, wanted)
