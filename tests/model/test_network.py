import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.helpers import cross_entropy, loss_and_gradients, to_batch, toy_examples, toy_network
from transformer.backends import choose_backend
from transformer.model.attention import EncoderOutput
from transformer.model.interface import Network
from transformer.model.layers import Layer

VARIANTS = [
    {},
    {"norm": "post", "activation": "gelu", "tie_embeddings": "none"},
    {"activation": "swish", "positions": "rotary", "tie_embeddings": "target"},
    {"sources": 2},
    {"sources": 3, "chain_sources": True},
    {"kind": "decoder-only", "positions": "rotary"},
    {"kind": "decoder-only", "sources": 2},
    {"kind": "decoder-only", "qk_norm": True},
    {"positions": "rotary", "cross_positions": True, "qk_norm": True},
]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("way", ["cached", "accelerated", "recomputed"])
@torch.no_grad()
def test_decoding_equals_the_full_pass_through_any_reordering(variant, way, monkeypatch):
    monkeypatch.setattr("transformer.model.cache.INITIAL_STEPS", 2)
    network = toy_network(**variant)
    *sources, _ = toy_examples(4, variant.get("sources", 1))
    searched = copy.deepcopy(network)
    if way == "accelerated":
        choose_backend("cpu").speed_up(searched)
    begin = Network.begin if way == "recomputed" else type(network).begin
    decoding = begin(searched, to_batch([*sources, sources[0]]).sources, width=3)
    alive, history = torch.arange(4), torch.ones(4, 1, 1, dtype=torch.long)
    for step in range(7):
        log_probs = decoding.step(history[:, :, -1])
        for row, sentence in enumerate(alive):
            for ids, cached in zip(history[row].tolist(), log_probs[row], strict=True):
                alone = to_batch([*([side[sentence]] for side in sources), [[*ids[1:], 2]]])
                assert_close(cached, network.predict(network(alone))[0, -1], atol=2e-5, rtol=0)
        kept = {2: torch.tensor([3, 1, 2]), 4: torch.tensor([1, 2])}.get(step)
        if kept is not None:
            alive, history = alive[kept], history[kept]
        parents = torch.randint(history.shape[1], (len(alive), 3))
        decoding.reorder(kept, parents)
        history = history.take_along_dim(parents[:, :, None], 1)
        history = torch.cat([history, torch.randint(4, 24, (len(alive), 3, 1))], 2)


@pytest.mark.parametrize("variant", VARIANTS)
def test_hooks_fire_on_every_module_and_weight(variant):
    network, seen = toy_network(dropout=0.1, **variant).train(), []
    modules = [each for each in network.modules() if not isinstance(each, nn.ModuleList)]
    for module in modules:
        module.register_forward_hook(lambda module, *_: seen.append(id(module)))
    for weight in network.parameters():
        weight.register_hook(lambda _, weight=weight: seen.append(id(weight)))
    loss_and_gradients(network, [to_batch(toy_examples(3, variant.get("sources", 1)))])
    assert set(seen) == set(map(id, [*modules, *network.parameters()]))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_swapped_layer_and_a_hook_take_effect_also_when_accelerated(threads):
    network, donor, batch = toy_network(), toy_network(seed=1), to_batch(toy_examples(3))
    losses = [cross_entropy(network, batch, 0.1)]
    network.decoder.layers[0] = donor.decoder.layers[0]
    losses.append(cross_entropy(network, batch, 0.1))
    network.output.register_forward_hook(lambda module, inputs, logits: logits / 2)
    losses.append(cross_entropy(network, batch, 0.1))
    assert len({round(loss.item(), 2) for loss in losses}) == 3
    assert network.layers()["decoder.layers.0"] is donor.decoder.layers[0]
    total, _ = loss_and_gradients(network, [batch, batch], choose_backend("cpu", "fp32", threads))
    assert_close(total, 2 * losses[-1].detach())
    assert all(weight.grad.any() for weight in donor.decoder.layers[0].parameters())


def test_a_copy_keeps_what_was_attached():
    network = toy_network()
    network.decoder.layers.append(Layer(network.settings, sources=1, causal=True).eval())
    twin, batch = copy.deepcopy(network), to_batch(toy_examples(3))
    assert torch.equal(twin(batch), network(batch)) and twin.vocabularies is network.vocabularies
    assert twin.output.weight is twin.embeddings[0].weight is not network.output.weight


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_loss_is_torchs_cross_entropy(smoothing):
    network, batch = toy_network(), to_batch(toy_examples(4))
    logits, real = network.output(network(batch)), batch.target.mask
    expected = nn.functional.cross_entropy(
        logits[real], batch.target.ids[real], reduction="sum", label_smoothing=smoothing
    )
    assert_close(cross_entropy(network, batch, smoothing), expected)


@pytest.mark.parametrize(
    "setting",
    [
        "dropout",
        *(
            f"{k}_dropout"
            for k in ("embedding", "attention", "activation", "source_word", "target_word")
        ),
    ],
)
def test_each_dropout_acts_in_training_only(setting):
    batch, network = to_batch(toy_examples(4)), toy_network(**{setting: 0.5})
    assert torch.equal(network(batch), toy_network()(batch))
    assert not torch.allclose(network.train()(batch), toy_network().train()(batch))


def test_no_table_caps_the_length():
    assert toy_network()(to_batch([[[5] * 5000], [[6] * 300]])).isfinite().all()


@pytest.mark.parametrize(("tie", "tables"), [("all", 1), ("target", 2), ("none", 3)])
def test_tying(tie, tables):
    shapes = [tuple(w.shape) for w in toy_network(words=30, tie_embeddings=tie).weights().values()]
    assert shapes.count((34, 16)) == tables


@pytest.mark.parametrize("chained", [False, True])
def test_only_a_chained_draft_encoder_sees_the_source(chained):
    network = toy_network(sources=2, chain_sources=chained)
    drafts = [
        network.encode(to_batch([[source], [[7, 8, 2]], [[2]]]).sources)[1].states
        for source in ([5, 2], [6, 2])
    ]
    assert torch.equal(*drafts) != chained


@pytest.mark.parametrize("cross_positions", [False, True])
def test_only_with_positions_does_cross_attention_see_the_sources_order(cross_positions):
    attention = toy_network(cross_positions=cross_positions).decoder.layers[0].cross[0].inner
    layout = to_batch([[[5] * 4], [[5] * 4]]).target.layout
    x, source = torch.randn(2, 4, 1, 16)

    def attend(states, layout=layout):
        return attention(x, layout, EncoderOutput(states, layout), None)

    assert torch.allclose(attend(source), attend(source.flip(0)), atol=1e-5) != cross_positions
    assert_close(attend(source), attend(source, layout._replace(positions=layout.positions + 9)))


@pytest.mark.parametrize("qk_norm", [False, True])
@torch.no_grad()
def test_normalised_queries_and_keys_have_no_scale_of_their_own(qk_norm):
    network, batch = toy_network(qk_norm=qk_norm), to_batch(toy_examples(3))
    before = network(batch)
    weight = network.decoder.layers[0].attention.inner.query_key_value.weight
    weight.unflatten(0, (2, 3, -1))[:, :2] *= 3
    assert torch.allclose(network(batch), before, atol=1e-3) == qk_norm
