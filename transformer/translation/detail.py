"""What `--detail` adds to a translation: its tokens' log-probabilities, and a word alignment."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..text.splitting import Row
from .alignment import WORD, align
from .loaded import LoadedModel
from .results import Outcome, Translation, searched_blocks
from .segments import Fixed, Line


def with_detail(
    translation: Translation,
    line: Line,
    outcomes: Sequence[Outcome],
    rank: int,
    model: LoadedModel,
    tag: str,
) -> Translation:
    """Add `token_logprobs` and `alignment` to the translation of a line that has this rank."""
    return replace(
        translation,
        token_logprobs=tuple(_token_logprobs(outcomes, rank, model)),
        alignment=tuple(_line_alignment(line, outcomes, rank, model, tag)),
    )


def _token_logprobs(
    outcomes: Sequence[Outcome], rank: int, model: LoadedModel
) -> Iterator[tuple[str, float]]:
    target = model.vocabularies.target
    examples = []
    for outcome in outcomes:
        hypothesis = outcome.hypothesis(rank)
        if hypothesis:
            examples.append([*outcome.request.sources, [*hypothesis.ids, target.end]])
    for example, logprobs in zip(examples, model.engine.score(examples), strict=True):
        pieces = [target.pieces[token] for token in example[-1]]
        yield from zip(pieces, logprobs.tolist(), strict=True)


def _line_alignment(
    line: Line, outcomes: Sequence[Outcome], rank: int, model: LoadedModel, tag: str
) -> Iterator[tuple[int, int]]:
    """Align each part of a line, and count its words from the line's start."""
    source_words = 0
    target_words = 0
    for block in searched_blocks(line, outcomes):
        for part in block:
            if isinstance(part, Fixed):
                source = part.source
                text = part.text
                copied_words = 0 if part.matches else len(WORD.findall(text))
                pairs = [(index, index) for index in range(copied_words)]
            else:
                source = part.segment.original[0]
                text = part.text(rank, model.speller)
                pairs = _segment_alignment(part, text, model, tag)
            for source_index, target_index in pairs:
                yield source_words + source_index, target_words + target_index
            source_words += len(WORD.findall(source))
            target_words += len(WORD.findall(text))


def _segment_alignment(
    outcome: Outcome, text: str, model: LoadedModel, tag: str
) -> list[tuple[int, int]]:
    normalize = model.vocabularies.whitespace.normalize_source
    line_tag = outcome.segment.line.tag

    def score(rows: list[Row], target_ids: list[int]) -> list[np.ndarray]:
        if line_tag:
            rows = [(f"{line_tag} {first}", *others) for first, *others in rows]
        sources = model.encode_sources([tuple(map(normalize, row)) for row in rows], tag)
        return model.score_ids(sources, target_ids, outcome.matches)

    return align(outcome.segment.original, text, model.vocabularies.target, score)
