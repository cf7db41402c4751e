"""All that the preset `auto` chooses for a model that writes text."""

import math

from . import Choice, Settings, finetuning, from_scratch
from .facts import MEDIUM, MODEST, SMALL, CorpusFacts

NOTABLY_LONGER = 1.3  # dev sources over training sources
USUAL_LENGTH_RATIO = 2.0
MOST_WORDS_IN_LABEL = 1.2  # on average


def with_source(facts: CorpusFacts, user_settings: Settings) -> list[Choice]:
    """Choose the settings for translation, or for another task from text to text."""
    chosen = _training(facts, user_settings)
    # A large corpus has long sentences of its own, and joining would slow a GPU down.
    may_join = facts.can_augment and facts.writes_sentences and facts.target_tokens < MEDIUM
    if may_join and facts.dev_length_ratio >= NOTABLY_LONGER:
        ratio = facts.dev_length_ratio
        reason = f"the dev sentences are {ratio:.1f} times as long as the training ones"
        chosen.append(Choice({"train.join_pairs": 0.5}, reason))
    chosen += [_metric(facts), *_length_limit(facts)]
    is_new = not user_settings.get("train.init_from")
    if is_new and facts.writes_sentences and facts.target_tokens < MODEST:
        reason = "after little text, a model ends too early"
        chosen.append(Choice({"decode.length_penalty": 1.8}, reason))
    return chosen


def without_source(facts: CorpusFacts, user_settings: Settings) -> list[Choice]:
    """Choose the settings for a language model."""
    settings = {}
    if not user_settings.get("train.init_from"):
        settings["model.kind"] = "decoder-only"
    settings["validation.metric"] = "perplexity"
    return [*_training(facts, user_settings), Choice(settings, "there is no source")]


def _training(facts: CorpusFacts, user_settings: Settings) -> list[Choice]:
    if user_settings.get("train.init_from"):
        return finetuning.choices(facts.prompted, user_settings)
    return from_scratch.choices(facts, user_settings)


def _metric(facts: CorpusFacts) -> Choice:
    if facts.single_words or facts.target_words <= MOST_WORDS_IN_LABEL:
        return Choice({"validation.metric": "accuracy"}, "a single word is right or wrong")
    if facts.target_tokens < SMALL:
        return Choice({"validation.metric": "chrf"}, "after so little text, BLEU is mostly noise")
    if not facts.writes_sentences:
        return Choice({"validation.metric": "chrf"}, "the references have too few words for BLEU")
    return Choice({"validation.metric": "bleu"}, "the references are sentences")


def _length_limit(facts: CorpusFacts) -> list[Choice]:
    """Raise the limit of search where the training pairs need more than the usual one."""
    if facts.length_ratio <= USUAL_LENGTH_RATIO:
        return []
    ratio = math.ceil(facts.length_ratio * 2) / 2  # rounded up to a half
    reason = f"some targets are {facts.length_ratio:.1f} times as long as their sources"
    return [Choice({"decode.max_length_ratio": ratio}, reason)]
