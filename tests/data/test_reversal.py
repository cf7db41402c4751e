"""Both directions first, and then the wanted one."""

import pytest

from tests.helpers import assert_same_run, interrupt, micro, read_lines, rows, write_lines
from transformer import Corpus, InputError, prepare
from transformer.config import TrainConfig
from transformer.data.dataset import DataSet
from transformer.data.stream import Stream
from transformer.training.update.accumulator import Accumulator


@pytest.fixture(scope="module")
def pairs(text, tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    return [write_lines(folder / path.name, read_lines(path)[:60]) for path in text["train"]]


@pytest.fixture(scope="module")
def mixed(pairs, text):
    """A plain corpus, and then one with a tag."""
    out = pairs[0].parent / "data"
    corpora = [Corpus(pairs), Corpus(text["test"], "<bt>")]
    prepare(corpora, text["dev"], out, tokenizer="words", batch_tokens=64)
    return out


def test_half_of_the_untagged_batches_are_reversed_at_first_and_none_later(mixed):
    with DataSet(mixed) as data:
        split = data.train
        stream = Stream(split, TrainConfig(reverse_epochs=8), seed=1)
        is_reversed = []
        for position in range(10 * stream.epoch_batches):
            index = stream.index(position)
            stored = [side.to_lists() for side in split.batch(index)]
            shown = [side.to_lists() for side in stream.batch(position)]
            assert stream.loss_tokens(position)[-1] == sum(map(len, shown[-1]))
            if position < 8 * stream.epoch_batches and split.corpus_of(index) == 0:
                assert shown in (stored, stored[::-1])
                is_reversed.append(shown != stored)
            else:
                assert shown == stored
    assert 0.3 < sum(is_reversed) / len(is_reversed) < 0.7


def test_data_that_cannot_be_reversed_is_refused(pairs, text, drafted_data, tmp_path):
    prepare(Corpus(pairs, "<bt>"), text["dev"], tmp_path / "tag", tokenizer="words")
    prepare(pairs, text["dev"], tmp_path / "two", tokenizer="words", separate_vocabs=True)
    for folder, reason in [
        (tmp_path / "tag", "has a tag"),
        (tmp_path / "two", "one vocabulary"),
        (drafted_data, "one plain source"),
    ]:
        with DataSet(folder) as data, pytest.raises(InputError, match=reason):
            Stream(data.train, TrainConfig(reverse_epochs=1), seed=1)


def test_with_the_preset_best_a_run_resumes_bit_for_bit(h5nmt, mixed, tmp_path, monkeypatch):
    settings = {"train.max_updates": None, "train.max_epochs": 3, "train.validate_every": 99}
    settings |= {"precision": "fp32", "train.reverse_epochs": 1, "train.consistency": 1}
    flags = micro(settings, "best")
    said = h5nmt("train", mixed, "--out", tmp_path / "unbroken", *flags).err
    assert "model.cross_positions=" in said
    interrupt(monkeypatch, Accumulator, "accumulate", call=2)
    h5nmt("train", mixed, "--out", tmp_path / "run", *flags, status=143)
    assert rows(tmp_path / "run")[-1]["epoch"] == 1
    h5nmt("train", mixed, "--out", tmp_path / "run", *flags)
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_settings_that_would_only_harm_get_a_warning(fit, mixed):
    settings = {"train.reverse_epochs": 1, "train.consistency": 1, "model.dropout": 0}
    said = fit(settings | {"train.max_updates": 1}, data=mixed).err
    assert "still reversed" in said and "only doubles the time" in said


@pytest.mark.parametrize(("epochs", "is_over"), [(1, True), (2, False)])
def test_a_fork_says_if_the_reversed_epochs_are_over(h5nmt, fit, mixed, tmp_path, epochs, is_over):
    origin = fit({"train.max_updates": None, "train.max_epochs": 1}, "origin", data=mixed).run
    settings = [f"train.fork_from={origin}", f"train.reverse_epochs={epochs}", "train.max_epochs=2"]
    said = h5nmt("train", mixed, "--out", tmp_path / "fork", "--set", *settings).err
    assert ("the fork begins after epoch" in said) == is_over
