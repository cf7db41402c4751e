"""One scheme for each kind of label: its windows, its loss and its prediction."""

from ....vocabulary.base import Vocabularies
from ..facts import LabellingFacts
from ..vocabularies import NumberVocabulary
from .base import Prediction, Scheme
from .classes import Classes, Numbers
from .spans import Spans
from .tags import Tags

__all__ = ["Classes", "Numbers", "Prediction", "Scheme", "Spans", "Tags", "scheme_for"]


def scheme_for(facts: LabellingFacts, vocabularies: Vocabularies) -> Scheme:
    """Make the scheme of a data set or a model."""
    if facts.task == "extract":
        return Spans(facts, vocabularies)
    if facts.task == "tag":
        return Tags(facts, vocabularies)
    if isinstance(vocabularies.target, NumberVocabulary):
        return Numbers(facts, vocabularies)
    return Classes(facts, vocabularies)
