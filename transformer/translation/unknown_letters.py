"""Recovering a capital that the model's vocabulary has only as a small letter.

T5 has "ö" but no "Ö", so it learned to write its unknown token and then "sterreich". Two things
tell which small letter without a capital belongs there: how many of the vocabulary's pieces have it
before the word's next letter, and that the model finds "österreich" likelier than "ästerreich".
"""

import math
from collections.abc import Callable

import regex

from .speller import UNKNOWN_MARK, Speller

MAX_CANDIDATES = 4  # each costs a scoring pass
# What a piece counts for if it has the letter, but before another one.
OTHER_CONTEXT_WEIGHT = 0.01
MIN_MARGIN = 1.0  # of log-probability, by which a letter must beat all others

# Before a word that has its capital already, the unknown token is some sign, such as a quote.
_UNKNOWN_INITIAL = regex.compile(
    rf"(?<![\w{UNKNOWN_MARK}]){UNKNOWN_MARK}(?=(\p{{Ll}}|\p{{Lu}}(?=\p{{Lu}})))"
)


def with_capitals_recovered(text: str, speller: Speller, logprob_of: Callable[[str], float]) -> str:
    """Replace each unknown token that starts a word by a capital, where it is clear by which.

    Args:
        text: A translation, with `UNKNOWN_MARK` for each unknown token.
        speller: The model's.
        logprob_of: Scores a variant of the translation.
    """
    recovered = list(text)
    for match in _UNKNOWN_INITIAL.finditer(text):
        before = text[: match.start()]
        after = text[match.end() :]
        scores = {
            letter: math.log(count) + logprob_of(before + letter + after)
            for letter, count in _candidates(match[1].lower(), speller)
        }
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        if ranked and all(scores[ranked[0]] - scores[other] >= MIN_MARGIN for other in ranked[1:]):
            recovered[match.start()] = ranked[0].upper()
    return "".join(recovered)


def _candidates(next_letter: str, speller: Speller) -> list[tuple[str, float]]:
    """List the letters that are most common before `next_letter`, each with its count."""
    counts = [
        (letter, pieces.count(letter + next_letter) + OTHER_CONTEXT_WEIGHT * pieces.count(letter))
        for letter, pieces in speller.letters_without_capital.items()
    ]
    return sorted(counts, key=lambda candidate: -candidate[1])[:MAX_CANDIDATES]
