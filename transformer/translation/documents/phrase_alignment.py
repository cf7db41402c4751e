"""Finding the part of a translation that comes from a given phrase of its source.

The model scores the translation twice: given the phrase alone, and given the sentence without it.
The words that are far likelier in the first case come from the phrase. That asks nothing of a model
but its scores, and costs about a third of a beam search.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import regex

from ...text.codes import Role
from ...text.lines import UNSPACED
from ...text.placeholders import Finder, Placeholder

MAX_SCORED_PHRASES = 5  # of a sentence, so that tags cannot make it much slower than its text
MAX_SCORED_WORDS = 100  # of a sentence or its translation
MARGIN = 1.0  # of log-probability, by which the phrase must explain a word better than the rest
POSITION_PRIOR = 0.05  # for each word of distance; it decides where the model cannot
CERTAIN = 5.0  # the weight of a word about which there is no doubt
STRAY_PUNCTUATION = -0.1  # the most weight for a mark that the phrase does not have

_WORD = regex.compile(
    rf"(?:(?!{UNSPACED.pattern})\p{{L}}\p{{M}}*)+|\d+(?:[.,]\d+)*|(?=\S)\X",
)
_CONTENT = regex.compile(r"[\p{L}\p{N}\p{Co}]")
_STAND_IN = regex.compile(r"\p{Co}")

# From sources, and targets that are cut into parts, to the log-probability of each part.
PartScorer = Callable[[Sequence[str], Sequence[Sequence[str]]], list[np.ndarray]]


@dataclass(frozen=True, eq=False)
class Words:
    """A text, cut wherever a tag may stand.

    A *word* here is a run of letters, a number, a placeholder, or any other single character.
    """

    text: str
    spans: list[tuple[int, int]]

    @classmethod
    def of(cls, text: str) -> Self:
        """Cut a text into words."""
        spans = []
        done = 0
        stand_ins = [
            Placeholder(match[0], match.start(), Role.VERBATIM)
            for match in _STAND_IN.finditer(text)
        ]
        for placeholder in Finder()(text, known=stand_ins):
            spans += [match.span() for match in _WORD.finditer(text, done, placeholder.start)]
            spans.append((placeholder.start, placeholder.stop))
            done = placeholder.stop
        spans += [match.span() for match in _WORD.finditer(text, done)]
        return cls(text, spans)

    def __len__(self) -> int:
        return len(self.spans)

    @cached_property
    def strings(self) -> list[str]:
        return [self.text[start:stop] for start, stop in self.spans]

    @cached_property
    def has_content(self) -> np.ndarray:
        """For each word, whether it is more than punctuation."""
        return np.array([bool(_CONTENT.search(word)) for word in self.strings], dtype=bool)


class Phrase(NamedTuple):
    """The words `first` to `stop` of a sentence, to be found in its translation."""

    source: Words
    translation: Words
    first: int
    stop: int


def weigh(phrases: Iterable[Phrase], score_parts: PartScorer) -> dict[Phrase, np.ndarray]:
    """Give each word of each phrase's translation a weight, positive if it comes from the phrase.

    Args:
        phrases: The most important ones of a sentence first. Only so many are worth the model's
            time, and the others are expected at the same position as in the source.
        score_parts: Asks the model.
    """
    weights: dict[Phrase, np.ndarray] = {}
    to_score: list[Phrase] = []
    scored_in: Counter[Words] = Counter()
    for phrase in dict.fromkeys(phrases):
        words = max(len(phrase.source), len(phrase.translation))
        evident = _evident_weights(phrase)
        if evident is not None:
            weights[phrase] = evident
        elif scored_in[phrase.translation] < MAX_SCORED_PHRASES and words <= MAX_SCORED_WORDS:
            scored_in[phrase.translation] += 1
            to_score.append(phrase)
        else:
            weights[phrase] = _weights_by_position(phrase)
    for phrase, by_model in zip(to_score, _weights_by_model(to_score, score_parts), strict=True):
        weights[phrase] = by_model + POSITION_PRIOR * _weights_by_position(phrase)
    return {phrase: _without_stray_marks(phrase, weights[phrase]) for phrase in weights}


def _evident_weights(phrase: Phrase) -> np.ndarray | None:
    """Weigh a phrase that is the whole sentence, or that the translation repeats, like a name."""
    weights = np.full(len(phrase.translation), CERTAIN)
    has_content = phrase.source.has_content
    if not len(weights) or has_content[phrase.first : phrase.stop].sum() == has_content.sum():
        return weights
    source_words = phrase.source.strings
    words = source_words[phrase.first : phrase.stop]
    starts = _occurrences(words, phrase.translation.strings)
    source_starts = _occurrences(words, source_words)
    if len(starts) != len(source_starts):
        return None
    start = starts[source_starts.index(phrase.first)]
    weights[:start] = -CERTAIN
    weights[start + len(words) :] = -CERTAIN
    return weights


def _occurrences(part: list[str], words: list[str]) -> list[int]:
    return [start for start in range(len(words)) if words[start : start + len(part)] == part]


def _weights_by_position(phrase: Phrase) -> np.ndarray:
    """Weigh each word by how far it lies inside the stretch that the phrase has in the source."""
    scale = len(phrase.translation) / len(phrase.source)
    centres = np.arange(len(phrase.translation)) + 0.5
    return np.minimum(centres - phrase.first * scale, phrase.stop * scale - centres)


def _weights_by_model(phrases: list[Phrase], score_parts: PartScorer) -> list[np.ndarray]:
    sources = []
    targets = []
    for phrase in phrases:
        sentence = _readable(phrase.source)
        start = phrase.source.spans[phrase.first][0]
        stop = phrase.source.spans[phrase.stop - 1][1]
        sources += [sentence[start:stop], sentence[:start] + sentence[stop:]]

        translation = _readable(phrase.translation)
        stops = [stop for _, stop in phrase.translation.spans]
        parts = [translation[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]
        targets += [parts, parts]
    logprobs = score_parts(sources, targets)
    given_phrase = logprobs[0::2]
    given_rest = logprobs[1::2]
    return [alone - rest - MARGIN for alone, rest in zip(given_phrase, given_rest, strict=True)]


def _readable(words: Words) -> str:
    """Return the text with a digit for each stand-in, as no vocabulary has those characters."""
    return _STAND_IN.sub("7", words.text)


def _without_stray_marks(phrase: Phrase, weights: np.ndarray) -> np.ndarray:
    """Keep punctuation out of a phrase that has none, unless it lies between its words."""
    if not phrase.source.has_content[phrase.first : phrase.stop].all():
        return weights
    is_word = phrase.translation.has_content
    return np.where(is_word, weights, np.minimum(weights, STRAY_PUNCTUATION))
