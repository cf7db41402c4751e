"""The laws of copying and of reading matches, on untrained models."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers import (
    PLAIN,
    cross_entropy,
    loss_and_gradients,
    relative_error,
    to_batch,
    toy_examples,
)
from transformer.backends import choose_backend
from transformer.data.sequences import Sequences
from transformer.memory.entries import Entries, Match
from transformer.memory.marks import with_matches
from transformer.model import pointer
from transformer.model.batch import Batch, Side
from transformer.model.file import Model
from transformer.model.info import ModelInfo
from transformer.model.pointer import RELEVANCE_WEIGHT, PointerSettings, PointerTransformer
from transformer.model.retriever import SOURCE, TARGET
from transformer.translation.translator import Translator
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.words import WordVocabulary

WORDS = WordVocabulary.from_words([f"w{index}" for index in range(20)])
SHAPE = {"dim": 16, "ffn_dim": 24, "heads": 2, "encoder_layers": 1, "dropout": 0.0}
KINDS = {
    "copying": {"sources": 2, "matches": 0},
    "reading": {"copying": False},
    "both": {},
    "retriever": {"retriever": SHAPE | {"word_dropout": 0.0}},
    "fixed retriever": {"retriever": SHAPE, "trains_retriever": False},
}
MEMORY = ["w1 w2 w3", "w1 w2 w4 w5", "w9 w8"], ["w11 w12 w13", "w11 w14 w11 w15", "w19"]


def network_of(sources=1, **settings):
    values = SHAPE | {"decoder_layers": 2, "matches": 2, "copying": True} | settings
    torch.manual_seed(0)
    network = PointerTransformer(PointerSettings(**values), Vocabularies((WORDS,) * (sources + 1)))
    network.initialize()
    return network.eval()


def examples_for(network):
    sides = toy_examples(4, len(network.vocabularies.sources))
    matches = [Match(*pair, 0.6) for pair in zip(*MEMORY, strict=True)]
    given = [found[: network.matches] for found in (matches, matches[2:], [], matches[1:])]
    return [
        with_matches(sides[0], given, network.vocabularies, network.matches_by_source),
        *sides[1:],
    ]


@pytest.fixture(params=KINDS)
def network(request):
    return network_of(**KINDS[request.param])


def test_the_mixed_distribution_sums_to_one_and_is_what_the_loss_takes(network, monkeypatch):
    monkeypatch.setattr(pointer, "VOCABULARY_SHARE", 0.0)
    batch = to_batch(examples_for(network))
    log_probs, real = torch.cat(list(network.log_probs(batch))), batch.target.mask
    assert_close(log_probs.exp().sum(1), torch.ones(len(log_probs)))
    at_labels = log_probs.gather(1, batch.target.ids[real][:, None])
    assert_close(cross_entropy(network, batch, 0.0), -at_labels.sum())


def test_a_beams_score_equals_the_forced_score(network):
    memory = Entries(*map(list, MEMORY)) if network.matches else None
    info = ModelInfo(longest_source=20, keeps_numbers=False)  # the toy words have digits
    translator = Translator.from_models([Model(network, info, memory)], PLAIN)
    lines = [(line,) * translator.sources for line in ("w1 w2 w5", "w7", "w9 w8 w9 w8 w3 w3")]
    found = translator.search(lines, beam=3, nbest=3, max_length=7, protect=False)
    assert not network.matches or found[0][0].matches
    for line, results in zip(lines, found, strict=True):
        forced = translator.score([line] * 3, [each.text for each in results])
        expected = [each.logprob for each in results]
        assert [each.logprob for each in forced] == pytest.approx(expected, abs=1e-4)


def test_fast_paths_give_the_plain_gradients(network):
    sides = examples_for(network)
    plain = loss_and_gradients(network.train(), [to_batch(sides)])
    others = [loss_and_gradients(network, [to_batch(sides)], choose_backend("cpu"))]
    if network.takes_packed:
        others.append(
            loss_and_gradients(network, [Batch.pack([*map(Sequences.from_lists, sides)])])
        )
    for other in others:
        assert all(relative_error(*pair) < 1e-4 for pair in zip(other, plain, strict=True))


def test_the_retrievers_own_score_biases_the_pointer_and_gets_a_gradient():
    network = network_of(**KINDS["retriever"])
    source, targets = WORDS.encode(["w1 w2"]), MEMORY[1][:2]
    marked = with_matches(
        source, [[Match("w3", t, 0.5) for t in targets]], network.vocabularies, False
    )
    batch = to_batch([marked, WORDS.encode(["w11 w12"])])
    line, matches = (
        network.retriever.encode(side, Side.pad(Sequences.from_lists(rows)))
        for side, rows in ((SOURCE, source), (TARGET, WORDS.encode(targets)))
    )
    first, second = (RELEVANCE_WEIGHT * line @ matches.T)[0].tolist()
    bias = network.copy_sources(batch.sources, network.encode(batch.sources)).bias
    assert bias[0].tolist() == pytest.approx([0] * 4 + [first] * 4 + [0] + [second] * 5, abs=1e-5)
    cross_entropy(network, batch, 0.1).backward()
    assert all(weight.grad.any() for weight in network.retriever.parameters())
