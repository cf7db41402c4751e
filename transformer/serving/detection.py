"""Telling which language a text is in."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from ..text.languages import Language

SAMPLE_CHARACTERS = 2_000  # of a text, which are enough
# A few words fit many languages, and a server mostly gets those that it translates from.
EXPECTED_ODDS = 20
_NO_LANGUAGE = "zxx"  # the identifier's label for code, numbers and the like


class Detected(NamedTuple):
    language: str
    confidence: float  # from 0 to 100


@cache
def load_identifier() -> LanguageIdentifier:
    """Load the identifier's model, which takes half a second the first time."""
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def detect_language(text: str, expected: Sequence[str]) -> Detected:
    """Name the language of a text, which is one of those `expected` unless it clearly is not.

    Args:
        text: Without markup.
        expected: Language codes. The result spells its language as they do.

    Returns:
        The likeliest language. The identifier cannot rule out an expected language that it does
        not know, so the first of those stands for all unexpected ones, with a confidence of 0.
    """
    ranking = load_identifier().rank(text[:SAMPLE_CHARACTERS])
    known_bases = {_base_of(label) for label, _ in ranking}
    expected_by_base = {_base_of(code): code for code in reversed(expected)}
    unknown = [code for code in expected if _base_of(code) not in known_bases]

    weights: dict[str, float] = {}
    for label, probability in ranking:
        if code := expected_by_base.get(_base_of(label)):
            weights[code] = probability * EXPECTED_ODDS
        elif label != _NO_LANGUAGE:
            weights[label] = probability
    best = max(weights, key=lambda code: weights[code])
    if unknown and best not in expected:
        return Detected(unknown[0], 0)
    return Detected(best, round(100 * weights[best] / sum(weights.values()), 1))


@cache
def _base_of(code: str) -> str:
    return Language.parse(code).base
