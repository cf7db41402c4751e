"""Finding the numbers that a translation has lost.

Digits are compared by `text.numbers`. But a number may also rightly become a word, in a language
of which we know nothing. So the model is asked: if "zwei Hunde" stands for the 2 of "2 dogs", it
is likelier after that source than after "3 dogs", "4 dogs" and so on.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..search.engine import Hypothesis
from ..text.numbers import Number, has_new_number, lost_numbers
from ..text.placeholders import without_placeholders
from .results import Outcome
from .segments import Segment
from .speller import Speller

MIN_MARGIN = 1.0  # of log-probability, by which the true number must beat all others

# Scores target ids as a translation of each of some variants of an outcome's segment.
ScoreVariants = Callable[[Outcome, Sequence[Segment], list[int]], list[np.ndarray]]


def numbers_to_protect(
    outcome: Outcome, speller: Speller, score_variants: ScoreVariants | None
) -> list[Number]:
    """List the numbers of a segment's masked source that any of its hypotheses has lost.

    Args:
        outcome: The segment and its hypotheses.
        speller: The model's.
        score_variants: Asks the model. Without it, a number that may be a word counts as kept.
    """
    segment = outcome.segment
    source = segment.masked[0]
    lost: set[Number] = set()
    for hypothesis in outcome.hypotheses:
        translation = _own_words(hypothesis, segment, speller)
        # A translation that the length limit cut off might yet have come to a number's word.
        is_truncated = len(hypothesis.ids) == outcome.request.limit
        for number in lost_numbers(source, translation):
            if number in lost or (is_truncated and number.may_be_words):
                continue
            may_be_words = number.may_be_words and not has_new_number(source, translation)
            if not may_be_words or (
                score_variants and not _is_specific_to(number, hypothesis, outcome, score_variants)
            ):
                lost.add(number)
    return sorted(lost)


def _own_words(hypothesis: Hypothesis, segment: Segment, speller: Speller) -> str:
    """Return a hypothesis without the items, whose digits are none of the source's numbers."""
    text = speller.text(hypothesis.ids)
    if segment.protection:
        text = segment.protection.without_stand_ins(text)
    if segment.line.finder:
        text = without_placeholders(text, segment.line.finder(text))
    return text


def _is_specific_to(
    number: Number, hypothesis: Hypothesis, outcome: Outcome, score_variants: ScoreVariants
) -> bool:
    """Tell whether the model finds a hypothesis likelier with this number than with any other."""
    segment = outcome.segment
    first, *others = segment.masked
    variants = [replace(segment, masked=(text, *others)) for text in _with_other(number, first)]
    true, *false = score_variants(outcome, [segment, *variants], hypothesis.ids)
    return all(true.sum() - logprobs.sum() >= MIN_MARGIN for logprobs in false)


def _with_other(number: Number, text: str) -> Iterator[str]:
    """Yield the text with each other digit in place of each of the number's that is not 0."""
    digits = [index for index in range(number.start, number.stop) if text[index].isdecimal()]
    for index in [index for index in digits if int(text[index])] or digits[:1]:
        for other in range(1, 10):
            if other != int(text[index]):
                yield f"{text[:index]}{other}{text[index + 1 :]}"
