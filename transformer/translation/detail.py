"""What `--detail` adds to a translation: its tokens' log-probabilities, and a word alignment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..memory.entries import Match
from ..memory.lookup import MemoryLookup
from ..search.engine import Engine
from ..text.lines import normalize
from ..text.splitting import Row
from ..vocabulary.base import Vocabularies
from .alignment import WORD, align
from .protection import Speller
from .results import Outcome, Translation
from .segments import Line


@dataclass
class Detail:
    engine: Engine
    memory_lookup: MemoryLookup | None
    vocabularies: Vocabularies
    speller: Speller
    tag: str

    def add(
        self, found: Translation, line: Line, outcomes: list[Outcome], rank: int
    ) -> Translation:
        target = self.vocabularies.target
        rows = [
            [*each.request.sources, [*own.ids, target.end]]
            for each in outcomes
            if (own := each.at(rank))
        ]
        tokens = (
            (target.pieces[token], logprob)
            for row, logprobs in zip(rows, self.engine.score(rows), strict=True)
            for token, logprob in zip(row[-1], logprobs.tolist(), strict=True)
        )
        alignment = tuple(self._alignment(line, iter(outcomes), rank))
        return replace(found, token_logprobs=tuple(tokens), alignment=alignment)

    def _alignment(
        self, line: Line, outcomes: Iterator[Outcome], rank: int
    ) -> Iterator[tuple[int, int]]:
        read = written = 0  # words
        for run in line.layout:
            for outcome in [run] if isinstance(run, str) else [next(outcomes) for _ in run]:
                if isinstance(outcome, str):
                    source = text = outcome
                    pairs = [(at, at) for at in range(len(WORD.findall(text)))]
                else:
                    row, text = outcome.part.original, outcome.text(rank, self.speller)
                    source, scores = row[0], partial(self._scores, outcome.matches)
                    pairs = align(row, text, self.vocabularies.target, scores)
                yield from ((read + one, written + other) for one, other in pairs)
                read, written = read + len(WORD.findall(source)), written + len(WORD.findall(text))

    def _scores(self, matches: list[Match], rows: list[Row], text: str) -> list[np.ndarray]:
        sources = [list(map(normalize, side)) for side in zip(*rows, strict=True)]
        encoded = self.vocabularies.encode([*sources, [text] * len(rows)], self.tag)
        if self.memory_lookup and matches:
            encoded[0] = self.memory_lookup.with_matches(encoded[0], [matches] * len(rows))
        return self.engine.score(list(zip(*encoded, strict=True)))
