"""Measures what the training pairs do with their text, so that `translate` can do the same.

Cutting a line into sentences, and insisting on its placeholders and numbers, is right for
translation, and for its relatives such as post-editing. It would ruin a label, a summary, a reply,
a program or a pronunciation. Nobody has to say which task a corpus is for: the pairs show it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...text.languages import Language
from ...text.lines import UNSPACED
from ...text.numbers import find_numbers, lost_numbers
from ...text.placeholders import LANGUAGE_TAG, Finder, without_placeholders
from ...text.sentences import sentences
from .filters import SpooledCorpus

Pair = tuple[str, str]  # the first source, and the target

SAMPLE_PAIRS = 4_000
SAMPLE_CHARACTERS = 1_000_000  # of the sources

MAX_SHARE_WITH_SEVERAL_SENTENCES = 0.2  # of the sources, in a corpus of single sentences
MIN_SHARE_OF_PHRASES = 0.3  # of the pairs: those with several words on both sides
MIN_TARGETS_PER_SOURCE = 0.3  # distinct ones; a set of labels has far fewer
MAX_SHARE_WITH_NEW_LAYOUT = 0.2  # of the pairs: those with line breaks in the target alone
MAX_SHARE_WITH_NEW_SENTENCES = 0.25  # of the pairs: those with more sentences in the target
LENGTH_RATIOS = (0.4, 2.5)  # the range of a translation's usual length, over its source's
MIN_LENGTH_CORRELATION = 0.45
MIN_PAIRS_FOR_CORRELATION = 30
MIN_SPREAD_FOR_CORRELATION = 0.1  # the standard deviation of the sources' log lengths

# A translation corpus is taken to keep placeholders and numbers, unless there is evidence that it
# does not: so many pairs that have some, of which most do not keep them.
MIN_EVIDENCE_PAIRS = 5
MIN_EVIDENCE_SHARE = 0.02

# Chinese, Japanese and Korean say as much with one character as others with so many.
_DENSE_CHARACTER = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_DENSITY = 2.5
# The target's language may be unknown, so this passes over ordinals ("5. Mai") and abbreviations.
_SURE_SENTENCE_GAP = re.compile(r"[a-z]{4}[.!?] [A-Z]")
_WORD = re.compile(rf"{UNSPACED.pattern}|\S\S+")  # single letters with spaces are no words


class TextHabits(NamedTuple):
    """What a data set records of its text, under these names. A model takes that over."""

    single_sentences: bool  # whether to translate a line sentence by sentence
    keeps_placeholders: bool
    keeps_numbers: bool


LEFT_ALONE = TextHabits(single_sentences=False, keeps_placeholders=False, keeps_numbers=False)


def sample_pairs(corpora: Sequence[SpooledCorpus], seed: int) -> list[Pair]:
    """Draw an even sample of the training examples that are not dropped so far."""
    examples = sum(int(corpus.kept.sum()) for corpus in corpora)
    size = sum(corpus.spool.size(0) for corpus in corpora)
    share = min(SAMPLE_PAIRS / max(examples, 1), SAMPLE_CHARACTERS / max(size, 1))
    pairs: list[Pair] = []
    for index, corpus in enumerate(corpora):
        draws = np.random.default_rng([seed, index]).random(len(corpus.kept), np.float32)
        wanted = corpus.kept & (draws < share)
        spool = corpus.spool
        target_side = len(spool.paths) - 1
        pairs += zip(spool.lines(0, wanted), spool.lines(target_side, wanted), strict=True)
    return pairs


def measure_habits(
    pairs: Sequence[Pair], source_lang: str | None = None, target_lang: str | None = None
) -> TextHabits:
    """Decide how a model that is trained on these normalised pairs should get its input.

    Args:
        pairs: A sample of the training examples.
        source_lang: The code that the user gave, if any.
        target_lang: Likewise.
    """
    if not pairs or not are_translations(pairs, source_lang, target_lang):
        return LEFT_ALONE
    has_several = ["\n" in source or len(sentences(source, source_lang)) > 1 for source, _ in pairs]
    return TextHabits(
        single_sentences=_share(has_several) <= MAX_SHARE_WITH_SEVERAL_SENTENCES,
        keeps_placeholders=_keeps_placeholders(pairs),
        keeps_numbers=_keeps_numbers(pairs),
    )


def are_translations(
    pairs: Sequence[Pair], source_lang: str | None, target_lang: str | None
) -> bool:
    """Tell whether each target seems to say all that its source says, and no more."""
    sources, targets = zip(*pairs, strict=True)
    source_lengths = np.log([_length(source) for source in sources])
    target_lengths = np.log([_length(target) for target in targets])
    usual_ratio = np.exp(np.median(target_lengths - source_lengths))
    if not LENGTH_RATIOS[0] <= usual_ratio <= LENGTH_RATIOS[1]:
        return False  # summaries, labels, or answers to short prompts
    if len(set(targets)) < MIN_TARGETS_PER_SOURCE * len(set(sources)):
        return False  # labels
    languages = {Language.parse(code).base for code in (source_lang, target_lang) if code}
    if len(languages) == 2:  # then even a word list, or a noisy corpus, is meant as translation
        return True

    are_phrases = [min(len(_WORD.findall(text)) for text in pair) > 1 for pair in pairs]
    if _share(are_phrases) < MIN_SHARE_OF_PHRASES:
        return False  # pronunciations, inflections or transliterations
    has_new_layout = ["\n" in target and "\n" not in source for source, target in pairs]
    if _share(has_new_layout) > MAX_SHARE_WITH_NEW_LAYOUT:
        return False  # code or lists
    has_more_sentences = [
        len(_SURE_SENTENCE_GAP.findall(target)) >= len(sentences(source))
        for source, target in pairs
    ]
    if _share(has_more_sentences) > MAX_SHARE_WITH_NEW_SENTENCES:
        return False  # descriptions of data
    if len(pairs) < MIN_PAIRS_FOR_CORRELATION or source_lengths.std() < MIN_SPREAD_FOR_CORRELATION:
        return True
    # A reply, unlike a translation, is hardly longer for a longer source.
    return bool(
        target_lengths.std() > 0
        and np.corrcoef(source_lengths, target_lengths)[0, 1] >= MIN_LENGTH_CORRELATION
    )


def _keeps_placeholders(pairs: Sequence[Pair]) -> bool:
    """Tell whether the targets have the placeholders of their sources, and no others."""
    finder = Finder(strict=False)

    def placeholders(text: str) -> Counter[str]:
        found = finder(LANGUAGE_TAG.sub("", text))
        return Counter(placeholder.text for placeholder in found if not placeholder.is_sign)

    counted = [(placeholders(source), placeholders(target)) for source, target in pairs]
    are_kept = [
        in_source == in_target for in_source, in_target in counted if in_source or in_target
    ]
    return not _is_evidence(are_kept, pairs) or _share(are_kept) >= 0.5


def _keeps_numbers(pairs: Sequence[Pair]) -> bool:
    """Tell whether the targets have the numbers of their sources in digits.

    Large numbers decide, if there are enough, as any translation may spell the small ones out.
    """
    finder = Finder(strict=False)
    all_are_kept = []
    large_are_kept = []
    for pair in pairs:
        if not find_numbers(pair[0]):
            continue
        source, target = (without_placeholders(text, finder(text)) for text in pair)
        numbers = find_numbers(source)
        lost = lost_numbers(source, target)
        if numbers:
            all_are_kept.append(not lost)
        if not all(number.may_be_words for number in numbers):
            large_are_kept.append(all(number.may_be_words for number in lost))
    for are_kept in (large_are_kept, all_are_kept):
        if _is_evidence(are_kept, pairs):
            return _share(are_kept) >= 0.5
    return True


def _is_evidence(observations: Sequence[bool], pairs: Sequence[Pair]) -> bool:
    return len(observations) >= max(MIN_EVIDENCE_PAIRS, MIN_EVIDENCE_SHARE * len(pairs))


def _length(text: str) -> float:
    """Measure a text in a way that compares across scripts. It is never 0."""
    return 1 + len(text) + (_DENSITY - 1) * len(_DENSE_CHARACTER.findall(text))


def _share(observations: Sequence[bool]) -> float:
    return sum(observations) / len(observations)
