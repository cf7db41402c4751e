"""Choosing among candidates by their agreement, with sacreBLEU as the judge."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sacrebleu.metrics import CHRF

from tests.helpers import read_lines
from transformer import Translator
from transformer.serving.directions import Direction
from transformer.serving.jobs import Job
from transformer.translation.mbr import by_agreement, pairwise_chrf


def chrf(hypothesis, reference):
    return CHRF().sentence_score(hypothesis, [reference]).score


def agreements(texts):
    """The summed chrF of each text against the others."""
    return [
        sum(chrf(text, other) for other in texts[:index] + texts[index + 1 :])
        for index, text in enumerate(texts)
    ]


@given(st.lists(st.text("ab \u00a0\u00e9\U0001f600", max_size=16), min_size=1, max_size=4))
@example(["", " "])
@example(["abababab", "babab", "aaaaaaaaa", "aaaaaaa", "aaaaaaa"])
def test_all_pairs_have_sacrebleus_chrf(texts):
    expected = [[chrf(hypothesis, reference) for reference in texts] for hypothesis in texts]
    assert pairwise_chrf(texts) == pytest.approx(np.array(expected))


def test_repeats_count_and_ties_keep_their_order():
    assert by_agreement(["a cat", "a dog", "a dog"]) == [1, 2, 0]
    assert by_agreement(["xy", "ab", "cd"]) == [0, 1, 2]
    assert by_agreement(["same", "same"]) == [0, 1]
    assert by_agreement([]) == []


@pytest.mark.parametrize("options", [{"beam": 6}, {"sample": True, "temperature": 1.5}])
def test_search_ranks_its_own_candidates_by_agreement(trained, text, options):
    translator, lines = Translator.load(trained), read_lines(text["dev"][0])[:6]
    options = options | {"protect": False}
    candidates = translator.search(lines, nbest=6, **options)
    chosen = translator.search(lines, mbr=6, nbest=2, **options)
    for drawn, best_two in zip(candidates, chosen, strict=True):
        scores = agreements([candidate.text for candidate in drawn])
        found = [scores[drawn.index(translation)] for translation in best_two]
        assert found == pytest.approx(sorted(scores, reverse=True)[:2])
    assert [drawn[0] for drawn in candidates] != [best for best, _ in chosen]


def test_the_commands_take_it(h5nmt, trained, text, tmp_path):
    source, reference = text["dev"]
    expected = Translator.load(trained).translate(read_lines(source), mbr=7)
    result = h5nmt("translate", trained, "-i", source, "--mbr", 7, "--beam", 2)
    assert result.lines == expected
    assert "--beam has no effect" in result.err
    h5nmt("evaluate", trained, "-i", source, "--ref", reference, "--mbr", 7, "-o", tmp_path / "out")
    assert read_lines(tmp_path / "out") == expected
    assert "at most 1,024" in h5nmt("translate", trained, "--mbr", 1025, stdin="a", status=2).err
    refusal = h5nmt("translate", trained, "--mbr", 3, "--nbest", 4, stdin="a", status=2)
    assert "--nbest 4 needs --mbr 4 or more" in refusal.err


def test_a_server_draws_enough_candidates_for_a_requests_alternatives(trained):
    direction = Direction("en", "de", Translator.load(trained), {"mbr": 2})
    job = Job(direction, [], is_html=False, alternatives=3, max_seconds=10)
    (found,) = direction.translator.search(["one two"], **job.options)
    assert len(found) == 4
