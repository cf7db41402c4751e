import math
from collections import Counter
from itertools import product

import pytest
import torch

from tests.helpers import to_batch, toy_examples, toy_network
from transformer import InputError, Translator
from transformer.backends import Backend, choose_backend
from transformer.model.file import Model
from transformer.model.info import ModelInfo


def translator_of(*networks):
    info = ModelInfo(longest_source=20, keeps_numbers=False)  # the toy words have digits
    models = [Model(network, info) for network in networks]
    return Translator.from_models(models, choose_backend("cpu"))


def toy(words=6, sources=1, seed=0):
    network = toy_network(words, sources, seed, tie_embeddings="none")
    return translator_of(network), network


def toy_lines(count, sources=1):
    sides = toy_examples(count, sources, words=6)[:sources]
    texts = [[" ".join(f"w{index - 4}" for index in ids[:-1]) for ids in side] for side in sides]
    return list(zip(*texts, strict=True))


@torch.no_grad()
def next_log_probs(network, line, written):
    source = network.vocabularies.target.encode(list(line))
    return network.predict(network(to_batch([source, [[*written, 2]]])))[0, -1]


@pytest.mark.parametrize("sources", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"no_repeat_ngram": 2, "min_length": 4},
        {"sample": True, "top_k": 3},
        {"prefixes": ["w1 w1"] * 6},
    ],
)
def test_a_hypothesis_scores_as_it_does_when_forced(sources, options):
    translator, lines = toy(sources=sources)[0], toy_lines(6, sources)
    found = translator.search(lines, beam=4, nbest=4, max_length=7, **options)
    for line, hypotheses in zip(lines, found, strict=True):
        forced = translator.score([line] * 4, [each.text for each in hypotheses])
        assert [h.logprob for h in hypotheses] == pytest.approx(
            [f.logprob for f in forced], abs=1e-4
        )
        assert [h.tokens for h in hypotheses] == [f.tokens for f in forced]


@pytest.mark.parametrize("seed", range(3))
def test_beam_one_is_greedy(seed):
    (translator, network), lines = toy(seed=seed), toy_lines(8)
    for line, text in zip(lines, translator.translate(lines, beam=1, max_length=9), strict=True):
        written = []
        while len(written) < 9:
            first_allowed = 2 if written else 3
            token = (
                int(next_log_probs(network, line, written)[first_allowed:].argmax()) + first_allowed
            )
            if token == 2:
                break
            written.append(token)
        assert [text] == network.vocabularies.target.decode([written])


@pytest.mark.parametrize("penalty", [0, 1, 2])
def test_a_wide_beam_finds_what_exhaustive_search_finds(penalty):
    translator, words = toy(words=2, seed=penalty)[0], ["<unk>", "w0", "w1"]
    texts = [" ".join(each) for size in range(1, 5) for each in product(words, repeat=size)]
    for line in ["w0", "w1 w0 w0"]:
        scored = translator.score([line] * len(texts), texts)
        best = max(scored, key=lambda each: each.logprob / each.tokens**penalty)
        assert translator.translate([line], beam=120, max_length=4, length_penalty=penalty) == [
            best.text
        ]


@pytest.mark.parametrize("options", [{"beam": 3}, {"sample": True, "seed": 5}])
def test_results_depend_on_neither_batch_mates_nor_nbest(options):
    translator, lines = toy()[0], toy_lines(12)
    together = translator.translate(lines, nbest=3, **options)
    assert together == translator.translate(lines, batch_tokens=1, **options)
    assert together[5:7] == translator.translate(lines[5:7], first_line=6, **options)


@pytest.mark.parametrize(
    "options", [{"beam": 3, "nbest": 3}, {"sample": True, "min_length": 70}, {"no_repeat_ngram": 1}]
)
def test_results_do_not_depend_on_how_often_the_host_looks(options, monkeypatch):
    translator, lines = toy()[0], toy_lines(12)
    expected = translator.search(lines, **options)
    monkeypatch.setattr(Backend, "steps_between_checks", 7)
    for ours, theirs in zip(translator.search(lines, **options), expected, strict=True):
        assert [each.text for each in ours] == [each.text for each in theirs]
        assert [h.logprob for h in ours] == pytest.approx([h.logprob for h in theirs], abs=1e-3)


def test_nbest_lists_are_distinct_and_ranked():
    for hypotheses in toy()[0].search(toy_lines(5), beam=5, nbest=5):
        assert len({each.text for each in hypotheses}) == 5
        assert hypotheses == sorted(hypotheses, key=lambda each: -each.score)


def test_ensembles_average_probabilities():
    (one, first), (other, second), lines = toy(seed=0), toy(seed=1), toy_lines(8)
    alone, doubled = one.search(lines), translator_of(first, first).search(lines)
    assert [h[0].text for h in alone] == [h[0].text for h in doubled]
    assert [h[0].logprob for h in alone] == pytest.approx([h[0].logprob for h in doubled], abs=1e-4)
    both = translator_of(first, second)
    ends = [math.exp(each.score(["w1"], [""])[0].logprob) for each in (one, other, both)]
    assert ends[2] == pytest.approx((ends[0] + ends[1]) / 2, rel=1e-5)
    best = both.search(["w1"])[0][0]
    assert both.score(["w1"], [best.text])[0].logprob == pytest.approx(best.logprob, abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"temperature": 0.5}, {"top_k": 3}, {"top_p": 0.7}])
def test_sampling_frequencies_match_the_model(options):
    translator, network = toy()
    shares = (next_log_probs(network, ["w1"], [])[3:] / options.get("temperature", 1)).softmax(0)
    ranked, order = shares.sort(descending=True)
    kept = options.get("top_k", int((ranked.cumsum(0) < options.get("top_p", 2)).sum()) + 1)
    expected = {
        network.vocabularies.target.pieces[3 + i]: float(shares[i] / ranked[:kept].sum())
        for i in order[:kept]
    }
    samples = translator.search(["w1"], sample=True, nbest=4000, max_length=1, **options)[0]
    counts = Counter(each.text for each in samples)
    assert counts.keys() <= expected.keys()
    assert {word: counts[word] / 4000 for word in expected} == pytest.approx(expected, abs=0.025)


def test_seeds_choose_the_samples():
    translator, lines = toy()[0], toy_lines(8)
    draws = [translator.translate(lines, sample=True, seed=seed) for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_rules_combine(size):
    translator, lines = toy(words=12, sources=2)[0], toy_lines(6, sources=2)
    options = {"min_length": 6, "max_length": 8, "no_repeat_ngram": size, "prefixes": ["w3"] * 6}
    for words in map(str.split, translator.translate(lines, **options)):
        ngrams = [tuple(words[at : at + size]) for at in range(len(words) - size + 1)]
        assert words[0] == "w3" and 6 <= len(words) <= 8 and len(set(ngrams)) == len(ngrams)


def test_a_prefix_overrules_other_rules():
    assert toy()[0].translate(["w1"], prefixes=["w2 w2 w2"], no_repeat_ngram=1, max_length=2) == [
        "w2 w2 w2"
    ]


@pytest.mark.parametrize("favourite", [2, 4])
def test_a_model_that_loves_to_end_or_to_write_nothing_still_writes(favourite):
    network = toy_network()
    network.vocabularies.target.pieces[4] = "\u200b"
    bias = torch.zeros(24).index_fill(0, torch.tensor(favourite), 30)
    network.output.register_forward_hook(lambda module, inputs, logits: logits + bias)
    assert all(translator_of(network).translate(["w1", "w2 w3"], max_length=3))


@pytest.mark.parametrize(("size", "k"), [(7, 9), (4000, 2), (9701, 6)])
def test_quick_top_k_equals_torch(size, k):
    values = torch.randn(20, size, generator=torch.Generator().manual_seed(0))
    values[0, -1] = 99
    assert all(map(torch.equal, choose_backend("cpu").top_k(values, k), values.topk(min(k, size))))

    values[:, 1:] = -torch.inf  # as under a forced token
    best, indices = choose_backend("cpu").top_k(values, k)
    assert torch.equal(best, values.topk(min(k, size)).values)
    assert all(len(set(row)) == len(row) for row in indices.tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"nbest": 9}, "--beam 9"), ({"top_k": 2}, "--sample"), ({"beams": 2}, "did you mean 'beam'")],
)
def test_wrong_options(options, message):
    with pytest.raises(InputError, match=message):
        toy()[0].translate(["w1"], **options)
