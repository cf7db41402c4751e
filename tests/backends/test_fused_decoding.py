import pytest
import torch
from torch import nn

from tests.helpers import to_batch, toy_examples, toy_network
from transformer.backends import choose_backend
from transformer.backends.cpu import decoding, fused_layers, packed_linear
from transformer.backends.cpu.decoding import FusedDecoding
from transformer.config import ModelConfig, TrainConfig
from transformer.model.layers import FeedForward
from transformer.model.objective import CrossEntropy, Objective

CPU = choose_backend("cpu", "fp32", 1)
WIDTH = 3


@torch.inference_mode()
def begin_and_compare(predictor, network, steps=4):
    """Take a predictor and the plain network through a search that reorders and drops rows."""
    count = len(network.vocabularies.sources)
    sources = to_batch(toy_examples(7, count)).sources
    ours = predictor.begin(sources, WIDTH)
    plain = network.begin(sources, WIDTH)
    generator = torch.Generator().manual_seed(0)
    tokens = torch.ones(7, 1, dtype=torch.long)
    for step in range(steps):
        torch.testing.assert_close(ours.step(tokens), plain.step(tokens), atol=1e-4, rtol=0)
        kept = torch.tensor([0, 6, 2, 5]) if step == 1 else None
        shape = (len(tokens if kept is None else kept), WIDTH)
        parents = torch.randint(tokens.shape[1], shape, generator=generator)
        tokens = torch.randint(4, 20, shape, generator=generator)
        ours.reorder(kept, parents)
        plain.reorder(kept, parents)
    return ours


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"positions": "rotary", "dropout": 0.3},
        {"norm": "post", "activation": "gelu", "tie_embeddings": "none", "cross_positions": True},
        {"sources": 2, "chain_sources": True, "activation": "swish"},
        {
            "sources": 2,
            "chain_sources": True,
            "cross_positions": True,
            "positions": "rotary",
            "qk_norm": True,
        },
    ],
)
def test_fused_decoding_equals_the_plain_modules(settings, is_large, monkeypatch):
    if is_large:  # take the paths of large products, long sources and long outputs
        monkeypatch.setattr(decoding, "INITIAL_STEPS", 1)
        monkeypatch.setattr(packed_linear, "SMALL_PRODUCT", 0)
        monkeypatch.setattr(fused_layers, "MOST_QUERIES_BY_PRODUCTS", 0)
    network = toy_network(**settings)
    with torch.no_grad():
        for weight in network.parameters():
            if weight.ndim == 1:
                weight.uniform_(0.5, 1.5)
    assert isinstance(begin_and_compare(CPU.predictor(network), network), FusedDecoding)


def test_fused_decoding_knows_every_setting():
    assert ModelConfig().shape().keys() - {"kind"} <= set(decoding.KNOWN_SETTINGS)


class Doubled(FeedForward):
    def forward(self, x):
        return 2 * super().forward(x)


def add_hook(network, inner):
    inner.register_forward_hook(lambda module, inputs, output: 2 * output)


def replace_forward(network, inner):
    inner.up.forward = lambda x: 2 * nn.Linear.forward(inner.up, x)


def use_subclass(network, inner):
    network.decoder.layers[0].feed_forward.inner = Doubled(network.settings).eval()


def add_bias(network, inner):
    inner.up.bias = nn.Parameter(torch.ones(inner.up.out_features))


def replace_logits(network, inner):
    network.logits = lambda hidden: 2 * network.output(hidden)


@pytest.mark.parametrize(
    "change", [add_hook, replace_forward, use_subclass, add_bias, replace_logits]
)
def test_a_changed_network_is_searched_through_its_modules(change):
    network = toy_network()
    predictor = CPU.predictor(network)
    assert isinstance(begin_and_compare(predictor, network, steps=1), FusedDecoding)
    change(network, network.decoder.layers[0].feed_forward.inner)
    assert not isinstance(begin_and_compare(predictor, network, steps=1), FusedDecoding)


def test_an_unknown_setting_is_searched_through_the_modules(monkeypatch):
    monkeypatch.setattr(decoding, "KNOWN_SETTINGS", set(decoding.KNOWN_SETTINGS) - {"norm"})
    network = toy_network(norm="post")
    assert not isinstance(begin_and_compare(CPU.predictor(network), network, 1), FusedDecoding)


def test_validation_is_fused_and_follows_the_weights(monkeypatch):
    monkeypatch.setattr(packed_linear, "SMALL_PRODUCT", 0)
    network = toy_network()
    predictor = CPU.predictor(network)
    with CPU.working(), CPU.training(Objective(network, [CrossEntropy(0.1)]), TrainConfig()):
        for _ in range(2):
            assert isinstance(begin_and_compare(predictor, network, steps=1), FusedDecoding)
            network.load_weights(toy_network(seed=1).weights().items())
