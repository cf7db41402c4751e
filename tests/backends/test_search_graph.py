"""Search with a graph over a cache of fixed shape, on a pretend GPU."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers import to_batch, toy_examples, toy_network
from tests.pretend_gpu import pretend_gpu
from tests.pretend_gpu.graphs import Graph
from transformer.backends import choose_backend
from transformer.backends.cuda import decoding
from transformer.backends.features import Feature
from transformer.backends.replay import Recorder
from transformer.search.engine import Request
from transformer.search.settings import SearchSettings
from transformer.search.torch_engine import TorchEngine


@pytest.fixture
def card():
    """One on which the first search is checked."""
    with pretend_gpu() as pretended:
        yield pretended


def search(networks, beam=3, limits=(2, 7, 4)):
    sources = toy_examples(len(limits))[0]
    requests = [
        Request([ids], [], [], limit, ()) for ids, limit in zip(sources, limits, strict=True)
    ]
    engine = TorchEngine(networks, choose_backend("cuda", "fp32"))
    ranked = engine.search(requests, SearchSettings(beam=beam, min_length=2))
    return [[(best.ids, round(best.score, 3)) for best in hypotheses] for hypotheses in ranked]


def small_network(**settings):
    return toy_network(encoder_layers=1, decoder_layers=1, **settings)


@pytest.mark.parametrize("shape", [{"positions": "rotary"}, {"sources": 2, "norm": "post"}])
@torch.no_grad()
def test_it_equals_the_plain_cache_as_it_grows_and_loses_sentences(card, shape):
    backend = choose_backend("cuda", "fp32")
    network = small_network(**shape).to(backend.device)
    sources = backend.send(to_batch(toy_examples(4, shape.get("sources", 1))).sources)
    fast = decoding.GraphedDecoding(network, sources, 3, Recorder(Feature.SEARCH_GRAPH), room=3)
    plain = network.begin(sources, 3)
    random, tokens = torch.Generator().manual_seed(0), torch.ones(4, 1, dtype=torch.long)
    for step in range(8):
        assert_close(*(each.step(backend.send(tokens)).cpu() for each in (fast, plain)))
        kept = {1: torch.tensor([0, 3, 2]), 5: torch.tensor([2, 1])}.get(step)
        size = (len(tokens if kept is None else kept), 2 if step == 3 else 3)
        parents = torch.randint(tokens.shape[1], size, generator=random)
        tokens = torch.randint(4, 20, size, generator=random)
        for each in (fast, plain):
            each.reorder(*backend.send((kept, parents)))
    assert (card.captures, card.replays) == (3, 5)


@pytest.mark.parametrize(("members", "beam"), [(1, 1), (2, 3)])
def test_a_search_finds_what_it_finds_without_graphs(card, monkeypatch, members, beam):
    networks = [small_network(seed=seed) for seed in range(members)]
    graphed, replays = search(networks, beam), card.replays
    monkeypatch.setenv("H5NMT_DISABLE", "search_graph")
    assert graphed == search(networks, beam)
    assert card.replays == replays > members * decoding.CHECKED_STEPS


def fails(*arguments, **options):
    raise RuntimeError("no kernel image is available")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ((Graph, "capture_begin", fails), "no kernel image"),
        ((Graph, "replay", lambda graph: None), "is off by"),
    ],
)
def test_a_faulty_graph_is_left_out_once_and_for_all(card, caplog, monkeypatch, fault, reason):
    networks = [small_network()]
    sound = search(networks, limits=[3, 4])
    monkeypatch.setattr(*fault)
    assert search(networks, limits=[3, 4]) == search(networks, limits=[3, 4]) == sound
    (line,) = caplog.messages
    assert "without search graph" in line and reason in line


def test_a_capture_that_fails_after_the_check_does_not_end_the_search(card, caplog, monkeypatch):
    networks = [small_network()]
    sound = search(networks, limits=[3, 4])
    monkeypatch.setattr(decoding, "_check", lambda network, sources: None)
    monkeypatch.setattr(Graph, "capture_begin", fails)
    assert search(networks, limits=[3, 4]) == sound
    (line,) = caplog.messages
    assert "without search graph, as a capture failed" in line


def test_a_network_with_hooks_gets_no_graph(card):
    network, calls = small_network(), []
    network.decoder.register_forward_hook(lambda *call: calls.append(call))
    search([network], limits=[3])
    assert len(calls) >= 3 and not card.replays
