"""Entity tags come out in an order that their scheme allows."""

from itertools import product

import numpy as np
import pytest

from transformer.tasks.labelling.entities import TagGrammar


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("B-X I-X O B-Y B-X", True),
        ("S-X B-Y I-Y E-Y O", True),
        ("U-X B-Y L-Y", True),
        ("I-X I-X B-X", False),
        ("B-X I-Y", False),
        ("B-X E-X B-X", False),
        ("NOUN VERB", False),
    ],
)
def test_which_lines_are_well_formed(line, holds):
    assert TagGrammar(sorted(set(line.split()))).holds_for([line]) == holds


@pytest.mark.parametrize("tags", ["B-X B-Y I-X I-Y O", "B-X E-X I-X O S-X"])
@pytest.mark.parametrize("words", [1, 4])
def test_the_best_path_is_the_best_of_all_that_are_allowed(tags, words):
    grammar, random = TagGrammar(tags.split()), np.random.default_rng(0)
    everything = map(list, product(range(5), repeat=words))
    allowed = [p for p in everything if grammar.holds_for([" ".join(grammar.tags[i] for i in p)])]
    for logits in random.normal(size=(20, words, 5)):
        totals = [logits[range(words), path].sum() for path in allowed]
        assert grammar.best_path(logits) == allowed[np.argmax(totals)]
