"""`train.init_from` across vocabularies."""

import pytest
import torch

from tests.helpers import rows, toy_network
from transformer.data.dataset import DataSet
from transformer.model.file import empty_network
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.parts import parts_of
from transformer.vocabulary.words import WordVocabulary


def test_a_new_piece_is_spelled_by_the_fewest_old_ones(data):
    with DataSet(data) as opened:
        old = opened.vocabularies.target
    word = max(old.pieces, key=lambda piece: len(piece) * piece.startswith("▁"))
    new = WordVocabulary.from_words([word[1:], f"{word[1:]}ś"])
    spelled = [[old.pieces[index] for index in parts] for parts in parts_of(new, old)]
    assert spelled[new.end] == ["</s>"]
    assert spelled[-2:] == [[word], [word, "<0xC5>", "<0x9B>"]]
    assert parts_of(old.grown(["<2dsb>"], []), old)[:-1] == [[index] for index in range(len(old))]


@pytest.mark.parametrize("tied", ["all", "target", "none"])
@pytest.mark.parametrize("kind", ["transformer", "decoder-only"])
def test_shared_pieces_keep_their_rows_on_every_side(tied, kind):
    parent = toy_network(words=5, tie_embeddings=tied, kind=kind)
    sides = (WordVocabulary.from_words(["new", "w3"]), WordVocabulary.from_words(["w4", "w0", "x"]))
    child = empty_network(parent.settings, Vocabularies(sides))
    child.take_weights(parent)

    def table(network, side):
        return network.embeddings[network.table_of_side[side]].weight

    assert torch.equal(table(child, 0)[[2, 5]], table(parent, 0)[[2, 7]])
    assert torch.equal(table(child, 1)[[2, 4, 5]], table(parent, 1)[[2, 8, 4]])
    assert torch.equal(child.output.weight[[2, 4, 5]], parent.output.weight[[2, 8, 4]])
    assert (child.output.weight is table(child, 1)) == (tied != "none")
    assert all(weight.isfinite().all() for weight in child.parameters())


def test_a_child_with_its_own_vocabulary_starts_ahead(h5nmt, trained, text, tmp_path):
    corpus = ["--train", *text["train"], "--dev", *text["dev"], "--separate-vocabs"]
    h5nmt("prepare", *corpus, "--vocab-size", 420, "--out", tmp_path / "data")
    settings = [f"train.init_from={trained}", "train.max_updates=1", "device=cpu"]
    said = h5nmt("train", tmp_path / "data", "--out", tmp_path / "run", "--set", *settings).err
    assert "start from their parts" in said
    assert "for Muon at this width" in said and "model.dim=" not in said
    at_first = rows(tmp_path / "run", "validation")[0]
    assert at_first["update"] == 0 and at_first["perplexity"] < 420 / 10
