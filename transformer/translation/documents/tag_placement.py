"""Putting the tags of a text around the right words of its translation.

Whatever the model wrote, each element comes out once and within its parent. Siblings do not
overlap, but may change places.
"""

import html
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...text.sentences import join_sentences
from .phrase_alignment import Phrase, Words
from .tagged_text import Element, TaggedText

LENGTH_PRIOR = 2.0  # the cost of a span whose length is off by a factor of e
STAND_IN_WEIGHT = 1000.0  # which outweighs all words: it is known which element a stand-in is in


@dataclass(frozen=True)
class Sentence:
    """One sentence of a tagged text."""

    start: int  # in that text
    words: Words


class _Placed(NamedTuple):
    """An element, and the words of the translation that it encloses, if any."""

    first: int
    stop: int
    element: Element


class TagPlacement:
    """One translation of a tagged text, on its way to being markup again.

    Words are numbered through the whole translation. Have `phrases` weighed, then call `markup`.

    Args:
        tagged: The source.
        sentences: Its sentences.
        translations: The translation of each, without tags.
    """

    def __init__(
        self, tagged: TaggedText, sentences: Sequence[Sentence], translations: Sequence[str]
    ) -> None:
        self._tagged = tagged
        self._sentences = sentences
        self._sentence_starts = [sentence.start for sentence in sentences]
        self._translations = [Words.of(text.strip()) for text in translations]
        self._text = join_sentences([words.text for words in self._translations])
        self._first_words = [0, *accumulate(map(len, self._translations))]
        self._spans: list[tuple[int, int]] = []  # of the words in `_text`
        offset = 0
        for words in self._translations:
            offset = self._text.index(words.text, offset)
            self._spans += [(offset + start, offset + stop) for start, stop in words.spans]
            offset += len(words.text)
        self._has_content = np.concatenate([words.has_content for words in self._translations])
        self._stand_in_words = {
            self._text[start]: number
            for number, (start, _) in enumerate(self._spans)
            if self._text[start] in tagged.stand_ins
        }
        self._weights: Mapping[Phrase, np.ndarray] = {}

    def phrases(self) -> list[Phrase]:
        """Return what must be found in the translation, the most important first."""
        elements = sorted(self._tagged.pairs_and_marks(), key=lambda element: element.is_empty)
        return [phrase for element in elements for phrase in self._phrases_of(element).values()]

    def markup(self, weights: Mapping[Phrase, np.ndarray]) -> str:
        """Return the translation with its tags, given the weights of `phrases`."""
        source = self._tagged.text
        if self._text == source.strip():
            return self._tagged.markup
        self._weights = weights
        leading = source[: len(source) - len(source.lstrip())]
        trailing = source[len(source.rstrip()) :]
        return leading + self._render(_Placed(0, len(self._spans), self._tagged.root)) + trailing

    def _phrases_of(self, element: Element) -> dict[int, Phrase]:
        """Return an element's words, by sentence. An empty one goes with the word before it."""
        start = element.start
        stop = element.stop
        if element.is_empty:
            stop = len(self._tagged.text[:start].rstrip())
            start = stop - 1
        phrases = {}
        first_sentence = max(0, bisect_right(self._sentence_starts, start) - 1)
        for index in range(first_sentence, bisect_left(self._sentence_starts, stop)):
            sentence = self._sentences[index]
            covered = [
                number
                for number, (word_start, word_stop) in enumerate(sentence.words.spans)
                if word_start < stop - sentence.start and start - sentence.start < word_stop
            ]
            if covered:
                translation = self._translations[index]
                phrases[index] = Phrase(sentence.words, translation, covered[0], covered[-1] + 1)
        return phrases

    def _place_children(self, parent: _Placed) -> list[_Placed]:
        """Share the parent's words out among its children, and return those in their new order."""
        inside_parent = np.zeros(len(self._spans), dtype=bool)
        inside_parent[parent.first : parent.stop] = True
        free = inside_parent.copy()
        children = parent.element.children
        placed = []

        for element in children:
            if element.stand_in:
                word = self._stand_in_words.get(element.stand_in)
                if word is not None and free[word]:
                    free[word] = False
                    placed.append(_Placed(word, word + 1, element))
                else:  # the model has put it where its parent cannot reach
                    placed.append(_Placed(parent.stop, parent.stop, element))

        # One over several sentences has little choice. Otherwise a short one would be crowded out.
        def urgency(element: Element) -> tuple[bool, int]:
            return len(self._phrases_of(element)) == 1, element.stop - element.start

        pairs = [child for child in children if not child.is_empty and not child.stand_in]
        for element in sorted(pairs, key=urgency):
            first, stop = self._best_span(element, free) or (parent.stop, parent.stop)
            free[first:stop] = False
            placed.append(_Placed(first, stop, element))

        enclosing = list(placed)
        for element in children:
            if element.is_empty:
                position = self._position_of_empty(element, parent, inside_parent)
                for sibling in enclosing:
                    if sibling.first < position < sibling.stop:
                        position = sibling.stop
                placed.append(_Placed(position, position, element))
        return sorted(placed, key=lambda child: (child.first, child.stop))

    def _position_of_empty(self, element: Element, parent: _Placed, allowed: np.ndarray) -> int:
        """Return the number of the word before which an element without text goes."""
        source = self._tagged.text
        if not source[parent.element.start : element.start].strip():
            return parent.first
        if not source[element.stop : parent.element.stop].strip():
            return parent.stop
        for index, phrase in self._phrases_of(element).items():
            if phrase.stop == len(phrase.source):  # between two sentences
                return max(parent.first, min(self._first_words[index + 1], parent.stop))
        word_before = self._best_span(element, allowed)
        return word_before[1] if word_before else parent.stop

    def _best_span(self, element: Element, free: np.ndarray) -> tuple[int, int] | None:
        """Return the run of free words that has the most weight, and a likely length."""
        phrases = self._phrases_of(element)
        if not phrases:
            return None
        weights = np.zeros(len(self._spans))
        likely_length = 0.0
        needs_content = False
        for index, phrase in phrases.items():
            weights[self._first_words[index] : self._first_words[index + 1]] = self._weights[phrase]
            share = (phrase.stop - phrase.first) / len(phrase.source)
            likely_length += share * len(phrase.translation)
            needs_content |= bool(phrase.source.has_content[phrase.first : phrase.stop].any())

        if not element.is_empty:
            its_stand_ins = {descendant.stand_in for descendant in element.descendants()}
            for stand_in, word in self._stand_in_words.items():
                weights[word] = STAND_IN_WEIGHT if stand_in in its_stand_ins else -STAND_IN_WEIGHT

        # It starts in its first sentence, and stops in its last.
        firsts = np.arange(self._first_words[min(phrases)], self._first_words[min(phrases) + 1])
        stops = np.arange(self._first_words[max(phrases)], self._first_words[max(phrases) + 1]) + 1

        def span_sums(values: np.ndarray) -> np.ndarray:
            totals = np.concatenate([[0], np.cumsum(values)])
            return totals[stops] - totals[firsts, None]  # (firsts, stops)

        lengths = stops - firsts[:, None]
        is_possible = (lengths > 0) & (span_sums(~free) == 0)
        if needs_content:
            is_possible &= span_sums(self._has_content) > 0
        if not is_possible.any():
            return None
        surprise = np.abs(np.log(np.maximum(lengths, 1) / likely_length))
        scores = np.where(is_possible, span_sums(weights) - LENGTH_PRIOR * surprise, -np.inf)
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        return int(firsts[row]), int(stops[column])

    def _render(self, placed: _Placed) -> str:
        """Return an element with its tags, its words and its children."""
        if placed.element.stand_in:
            return placed.element.opening
        start = self._spans[placed.first][0] if placed.first < placed.stop else 0
        stop = self._spans[placed.stop - 1][1] if placed.first < placed.stop else 0
        parts = [placed.element.opening]
        done = start
        for child in self._place_children(placed):
            markup = self._render(child)
            if child.first < child.stop:
                parts += [self._escaped(done, self._spans[child.first][0]), markup]
                done = self._spans[child.stop - 1][1]
            elif child.first == placed.first:
                parts += [markup, self._space_at(child.element.stop)]
            else:
                word_end = self._spans[child.first - 1][1]
                space = self._space_at(child.element.start - 1)
                parts += [self._escaped(done, word_end), space, markup]
                done = word_end
        parts += [self._escaped(done, stop), placed.element.closing]
        return "".join(parts)

    def _space_at(self, index: int) -> str:
        """Return a space if the source has one there, so that an image keeps its distance."""
        return " " if self._tagged.text[index : index + 1] == " " else ""

    def _escaped(self, start: int, stop: int) -> str:
        """Return text as markup, less any stand-in whose element had to go elsewhere."""
        text = html.escape(self._text[start:stop], quote=False)
        return "".join(character for character in text if character not in self._tagged.stand_ins)
