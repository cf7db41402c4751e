"""Translating texts that have inline tags.

The model reads a text without its tags, so it translates as well and as fast as plain text does.
The tags are then put around the words that came from those which they enclosed.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ...text.placeholders import Span
from ...text.sentences import sentences
from .phrase_alignment import Words, weigh
from .tag_placement import Sentence, TagPlacement
from .tagged_text import TaggedText

if TYPE_CHECKING:
    from ..translator import Translator

MAX_SENTENCE_WORDS = 250  # placing a tag takes time and memory in the square of this
SCORED_AT_ONCE = 2_000  # characters, so that `between_steps` is called often enough


def translate_tagged(
    translator: "Translator",
    texts: Sequence[TaggedText],
    *,
    line_numbers: Sequence[int] | None = None,
    between_steps: Callable[[], None] | None = None,
    **options: Any,
) -> list[list[str]]:
    """Return the `nbest` translations of each text, as markup.

    Args:
        translator: The model.
        texts: Such as a page's.
        line_numbers: What warnings call each text. By default, its line in the document.
        between_steps: As in `Translator.search`.
        options: The other options of `Translator.search`.
    """
    pause = between_steps or (lambda: None)
    line_numbers = line_numbers or [tagged.line for tagged in texts]
    cut = [_sentences_of(tagged, translator, options.get("split")) for tagged in texts]
    lines = []
    numbers = []
    spans = []
    for tagged, number, its_sentences in zip(texts, line_numbers, cut, strict=True):
        for sentence in its_sentences:
            lines.append(sentence.words.text)
            numbers.append(number)
            spans.append(kept_spans(tagged, sentence.words.text))
    results = translator.search(
        lines, protected_spans=spans, line_numbers=numbers, between_steps=between_steps, **options
    )

    remaining = iter(results)
    placements = []  # for each text and each rank
    for tagged, its_sentences in zip(texts, cut, strict=True):
        by_rank = zip(*islice(remaining, len(its_sentences)), strict=True)
        versions = [tuple(translation.text for translation in rank) for rank in by_rank]
        placements.append([TagPlacement(tagged, its_sentences, version) for version in versions])

    score_parts = partial(translator.score_parts, tag=options.get("tag", ""))
    phrases = (phrase for ranks in placements for rank in ranks for phrase in rank.phrases())
    weights = weigh(phrases, partial(_score_in_slices, score_parts, pause))
    markups: list[list[str]] = [[] for _ in texts]
    for its_markups, ranks in zip(markups, placements, strict=True):
        for placement in ranks:
            pause()
            its_markups.append(placement.markup(weights))
    return markups


def kept_spans(tagged: TaggedText, text: str) -> list[Span] | None:
    """Return where `text`, all or part of `tagged.text`, has stand-ins for kept markup, if any."""
    indexes = [index for index, character in enumerate(text) if character in tagged.stand_ins]
    return [Span(index, index + 1) for index in indexes] or None


def _sentences_of(
    tagged: TaggedText, translator: "Translator", split: str | None
) -> list[Sentence]:
    """Cut a text into sentences, as tags are looked for within one. Without tags it stays whole."""
    text = tagged.text
    if not tagged.pairs_and_marks():
        return [Sentence(0, Words.of(text))]
    starts = [0]
    if split != "never":
        starts = list(_sentence_starts(text, translator.languages[0]))

    # A sentence starts only where a word does, so never within a placeholder.
    cuts = [0]
    wanted = set(starts)
    words_since_cut = 0
    for word_start, _ in Words.of(text).spans:
        if words_since_cut == MAX_SENTENCE_WORDS or (word_start in wanted and words_since_cut):
            cuts.append(word_start)
            words_since_cut = 0
        words_since_cut += 1
    return [
        Sentence(start, Words.of(text[start:stop].rstrip()))
        for start, stop in pairwise([*cuts, len(text)])
    ]


def _sentence_starts(text: str, language: str | None) -> Iterator[int]:
    done = 0
    for sentence in sentences(text, language):
        start = text.index(sentence, done)
        done = start + len(sentence)
        yield start


def _score_in_slices(
    score_parts: Callable[..., list[np.ndarray]],
    pause: Callable[[], None],
    sources: Sequence[str],
    targets: Sequence[Sequence[str]],
) -> list[np.ndarray]:
    logprobs: list[np.ndarray] = []
    characters = 0
    for stop, parts in enumerate(targets, 1):
        characters += sum(map(len, parts))
        if characters >= SCORED_AT_ONCE or stop == len(targets):
            pause()
            start = len(logprobs)
            logprobs += score_parts(sources[start:stop], targets[start:stop])
            characters = 0
    return logprobs
