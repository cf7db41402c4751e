"""What a data set or a model file records about its labelling task, under the key `labelling`."""

from typing import Literal

from ...config import Count, Section

USUAL_LONGEST_ANSWER = 30  # in tokens
TEXTS_OF_TASK = {"tag": 1, "extract": 2}  # a classifier takes one or two


class LabellingFacts(Section):
    """All that predicting needs besides the network and its vocabularies."""

    task: Literal["classify", "tag", "extract"]
    window: Count  # the most tokens that the model reads at once
    texts: Count | None = None  # in an example; unknown for a hub model's classifier
    unanswerable: bool = False  # whether a question may have no answer
    longest_answer: Count = USUAL_LONGEST_ANSWER
    well_formed: bool = False  # whether the entity tags in training all kept to their scheme
