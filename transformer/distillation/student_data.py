"""Writing the student's data set: the teacher's targets for training, the real ones for the rest.

Each part's targets are stored as soon as they are made, and are read back after a kill.
"""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from ..data.dataset import DataSet, StoredCorpus
from ..data.preparation.destination import destination
from ..data.preparation.writer import SplitWriter
from ..data.sequences import Sequences
from ..errors import DamagedFileError, InputError
from ..log import log
from ..storage import hdf5
from ..storage.atomic import remove
from ..storage.hdf5 import Reader
from ..vocabulary.base import Vocabularies, Vocabulary
from .sources import MonoCorpus, Part, TrainingCorpus, parallel_corpora
from .teacher import Teacher

SECONDS_BETWEEN_REPORTS = 30
SEED = 1  # orders examples of equal length; the run's own seed shuffles the batches


class _Progress:
    """Counts the sources that are done, and says now and then how long the others will take."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0
        self._translated = 0  # by this process
        self._started = time.monotonic()
        self._reported = self._started

    def add(self, sources: int, was_stored: bool) -> None:
        self._done += sources
        now = time.monotonic()
        if was_stored:
            self._started = now
            self._translated = 0
            return
        self._translated += sources
        if now - self._reported >= SECONDS_BETWEEN_REPORTS:
            self._reported = now
            rate = self._translated / (now - self._started)
            minutes_left = (self._total - self._done) / rate / 60
            log.info(
                f"translated {self._done:,} of {self._total:,} sources, {rate:,.0f} a second; "
                f"about {minutes_left:,.0f} min left"
            )


@dataclass
class _TeacherWeights:
    """An `Attachment`. In the data, the weights are among what a run is a function of."""

    teacher: Teacher

    def added_source_tokens(self) -> np.ndarray:
        return np.zeros(1, np.int32)

    def write(self, file: hdf5.Writer, order: np.ndarray) -> None:
        for name, weight in self.teacher.weights():
            file.add(f"teacher/{name}", weight)


def write_student_data(
    teacher: Teacher,
    data: DataSet,
    mono: Sequence[MonoCorpus],
    *,
    parts_folder: Path,
    out: Path,
) -> None:
    """Translate whatever `parts_folder` lacks, and write the data set `out`, whole or not at all.

    Args:
        teacher: Gives the targets.
        data: Gives the vocabularies, the training sources, and the dev and test sets.
        mono: Further sources. Each file becomes a corpus after those of `data`.
        parts_folder: Keeps the targets of each part.
        out: The folder to write.
    """
    meta = data.train.meta
    parallel = len(parallel_corpora(data))
    if parallel < len(data.train.corpora):
        log.warning(
            f"the monolingual text in {data.folder} is left out; "
            "give what is in the source language to --mono, for the teacher to translate"
        )
    corpora: list[TrainingCorpus | MonoCorpus]
    corpora = [*(TrainingCorpus(data, index) for index in range(parallel)), *mono]
    total = sum(corpus.size for corpus in corpora)
    log.info(f"translating {total:,} sources with {teacher.name}")
    if stored_parts := len(list(parts_folder.glob("*.h5"))):
        log.info(f"resuming after {stored_parts:,} part(s)")

    progress = _Progress(total)
    paths = (parts_folder / f"{number:06d}.h5" for number in count(1))
    vocabularies = Vocabularies.read(data.train.file)  # as stored, so that the dev sets fit
    untranslated = 0
    with destination(out, force=True) as target:
        writer = SplitWriter(target.scratch, "train", vocabularies)
        for corpus in corpora:
            is_begun = False  # a corpus may not be empty
            for part in corpus.parts():
                path = next(paths)
                targets = _stored_targets(path)
                was_stored = targets is not None
                if targets is None:
                    targets = _translate(teacher, part, corpus.facts, vocabularies.target)
                    _store_targets(path, targets)
                progress.add(len(targets), was_stored)
                untranslated += int(np.count_nonzero(targets.lengths == 0))
                for sides, lines in _examples(part, targets):
                    if not is_begun:
                        writer.begin_corpus(corpus.facts)
                        is_begun = True
                    writer.add(sides, lines)
        if untranslated == total:
            remove(parts_folder)  # so that a better teacher can use the same folder
        _report_untranslated(untranslated, total, teacher)

        for split in data.splits.values():
            if split is not data.train:
                shutil.copyfile(split.file.path, target.stage / split.file.path.name)
        train_meta = {key: value for key, value in meta.items() if key != "memory"}
        train_meta |= teacher.facts() | {"dropped": {}}
        writer.write(
            target.stage, train_meta, meta["batch_tokens"], SEED, [], _TeacherWeights(teacher)
        )


def _translate(
    teacher: Teacher, part: Part, corpus: StoredCorpus, vocabulary: Vocabulary
) -> Sequences:
    """Return the ids of a part's targets. A source without one has no ids at all."""
    references = None
    if part.references is not None:
        references = vocabulary.decode([ids[:-1] for ids in part.references.to_lists()])
    texts = teacher.targets(part.texts, references, corpus)
    encoded = vocabulary.encode([vocabulary.normalize_target(text or "") for text in texts])
    rows = [ids if text else [] for text, ids in zip(texts, encoded, strict=True)]
    return Sequences.from_lists(rows)


def _store_targets(path: Path, targets: Sequences) -> None:
    with hdf5.create(path, "data") as file:
        file.add("tokens", targets.tokens)
        file.add("lengths", targets.lengths)


def _stored_targets(path: Path) -> Sequences | None:
    """Read a part's targets, or return None if they are missing or damaged."""
    if path.exists():
        with suppress(DamagedFileError), Reader(path, "data") as file:
            return Sequences(file.read("tokens"), file.read("lengths"))
    return None


def _examples(part: Part, targets: Sequences) -> Iterator[tuple[list[Sequences], np.ndarray]]:
    """Yield the sides and lines of a part's examples, with references where targets lack."""
    is_translated = targets.lengths > 0
    for side, is_taken in ((targets, is_translated), (part.references, ~is_translated)):
        rows = np.flatnonzero(is_taken)
        if side is not None and len(rows):
            yield [part.ids.take(rows), side.take(rows)], part.lines[rows]


def _report_untranslated(untranslated: int, total: int, teacher: Teacher) -> None:
    if untranslated == total:
        raise InputError(
            f"every translation by {teacher.name} is blank or stops at the length limit, so it has "
            "nothing to teach; train it further, or with a higher decode.max_length"
        )
    if untranslated:
        log.warning(
            f"the teacher's translation of {untranslated:,} source(s) is blank or stops at the "
            "length limit; these keep their references, and are left out if they have none"
        )
