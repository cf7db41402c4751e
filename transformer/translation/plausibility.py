"""Telling whether some pairs are of a model's languages, where neither records any."""

import math
from collections.abc import Sequence
from statistics import median

from ..log import WarningCounter
from .translator import Translator

LINES = 100
MAX_SCORED_CHARACTERS = 500  # so that no line exceeds a model's table of positions
# Of the loss of guessing. A model's own direction has about 0.25, and 0.65 in a distant domain.
# The reverse direction and another target language have about 1.
MAX_LOSS_SHARE = 0.9


def are_plausible(
    translator: Translator,
    sources: Sequence[str],
    references: Sequence[str],
    *,
    tag: str,
    pieces: int,
) -> bool:
    """Tell whether a model predicts the references better than a guess among its `pieces` does."""
    scored = translator.score(
        [line[:MAX_SCORED_CHARACTERS] for line in sources[:LINES]],
        [line[:MAX_SCORED_CHARACTERS] for line in references[:LINES]],
        tag=tag,
        warnings=WarningCounter.silent(),
    )
    return -median(reference.score for reference in scored) < MAX_LOSS_SHARE * math.log(pieces)
