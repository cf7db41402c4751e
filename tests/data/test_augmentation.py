"""Batches that look different in each epoch."""

from collections import Counter

import numpy as np
import pytest

from tests.helpers import assert_same_run, interrupt, rows, write_lines
from transformer import Corpus, prepare
from transformer.config import TrainConfig
from transformer.data.dataset import DataSet
from transformer.data.invention import with_new_words
from transformer.data.stream import Stream
from transformer.training.update.accumulator import Accumulator

VARIED = {"train.subword_dropout": 0.2, "train.join_pairs": 0.4, "train.upper_case": 0.2}
VARIED["train.new_words"] = 0.3


@pytest.fixture(scope="module")
def split(text, tmp_path_factory):
    out = tmp_path_factory.mktemp("tagged")
    prepare(Corpus(text["train"], "<bt>"), text["dev"], out, vocab_size=500, batch_tokens=128)
    with DataSet(out) as data:
        yield data.train


def texts(split, sides):
    pairs = zip(split.vocabularies.sides, sides, strict=True)
    return [words.decode([ids[:-1] for ids in side.to_lists()]) for words, side in pairs]


def both(split, position=3, longest=None, **settings):
    streams = (Stream(split, TrainConfig(**each), 1, longest) for each in ({}, settings))
    return [stream.batch(position) for stream in streams]


def test_other_pieces_spell_the_same_text_and_are_new_in_each_epoch(split):
    stored, varied = both(split, subword_dropout=0.3)
    assert texts(split, varied) == texts(split, stored)
    assert 1.1 < len(varied[1].tokens) / len(stored[1].tokens) < 2
    assert {ids[0] for ids in varied[0].to_lists()} == {stored[0].tokens[0]}  # the tag
    stream = Stream(split, TrainConfig(subword_dropout=0.3), 1)
    again = next(at for at in range(len(split), 10**4) if stream.index(at) == stream.index(3))
    assert stream.batch(again)[1].to_lists() != varied[1].to_lists()
    assert stream.tokens(3).tolist() == [len(side.tokens) for side in varied]


def test_joined_pairs_stay_aligned_and_have_one_tag(split):
    (sources, targets), joined = (texts(split, each) for each in both(split, join_pairs=0.999))
    assert len(joined[0]) <= (len(sources) + 1) // 2
    assert Counter(" ".join(joined[1]).split()) == Counter(" ".join(targets).split())
    for source, target in zip(*joined, strict=True):
        assert source.count("<bt>") == 1
        pairs = zip(sources, targets, strict=True)
        assert any(source.startswith(a) and target.startswith(b) for a, b in pairs)


def test_capitals_change_only_the_sources_text(split):
    (sources, targets), varied = (texts(split, each) for each in both(split, upper_case=0.999))
    assert varied == [[line.upper().replace("<BT>", "<bt>") for line in sources], targets]


def test_both_sides_of_a_pair_gain_the_same_new_words_and_lose_nothing(split):
    stored, varied = (texts(split, each) for each in both(split, new_words=0.999))
    gains = []
    for before, after in zip(stored, varied, strict=True):
        gains.append([])
        for old, new in zip(before, after, strict=True):
            remaining = iter(new.split())
            assert all(word in remaining for word in old.split())
            gains[-1].append(Counter(new.split()) - Counter(old.split()))
    assert gains[0] == gains[1] and {gain.total() for gain in gains[0]} <= {1, 2, 3}
    assert all(line.startswith("<bt> ") for line in varied[0])
    known = set(" ".join(stored[0]).lower().split())
    assert any(word.lower() not in known for gain in gains[0] for word in gain)


def test_lines_without_words_gain_numbers():
    [(source, target)] = with_new_words([("?!", "")], np.random.default_rng(1))
    assert source.endswith(" ?!") and sorted(source.split()[:-1]) == sorted(target.split())
    assert target.replace(" ", "").isdigit()


def test_a_pair_stays_as_stored_if_one_side_cannot_spell_the_new_word(tmp_path):
    files = [
        write_lines(tmp_path / name, [line] * 20)
        for name, line in (("a", "garden lantern"), ("b", "Garten Laterne"))
    ]
    prepare(files, files, tmp_path / "data", tokenizer="words", separate_vocabs=True)
    with DataSet(tmp_path / "data") as data:
        stored, varied = both(data.train, 0, new_words=0.999)
    assert [side.to_lists() for side in varied] == [side.to_lists() for side in stored]


def test_a_batch_that_would_be_too_long_for_the_model_stays_as_stored(split):
    longest = max(side.lengths.max() for side in both(split)[0])
    stored, varied = both(split, longest=longest, join_pairs=0.999)
    assert np.array_equal(stored[0].tokens, varied[0].tokens)


def test_a_varied_run_counts_the_tokens_it_sees_and_resumes_exactly(fit, monkeypatch):
    unbroken, plain = fit(VARIED, "unbroken").run, fit(name="plain").run
    per_batch = [
        sum(row["tokens"] for row in rows(run)) / sum(row["batches"] for row in rows(run))
        for run in (unbroken, plain)
    ]
    assert per_batch[0] > 1.1 * per_batch[1]
    assert rows(unbroken)[0]["loss"] == pytest.approx(rows(plain)[0]["loss"], rel=0.1)
    interrupt(monkeypatch, Accumulator, "accumulate", call=5)
    fit(VARIED, status=143)
    assert_same_run(fit(VARIED).run, unbroken)
