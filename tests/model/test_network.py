from types import SimpleNamespace

import pytest
import torch
from threadpoolctl import threadpool_info
from torch.nn import functional
from torch.testing import assert_close

from tests.helpers import to_batch, toy_examples, toy_network
from transformer.model import attention, fast, products
from transformer.model.short_attention import ShortAttention

VARIANTS = [
    {},
    {"norm": "post", "activation": "gelu", "tie_embeddings": "none"},
    {"activation": "swish", "positions": "rotary", "tie_embeddings": "target"},
    {"sources": 2},
    {"sources": 3, "chain_sources": True},
]


@pytest.mark.parametrize("variant", VARIANTS)
@torch.no_grad()
def test_cached_decoding_equals_the_full_pass_through_any_reordering(variant, monkeypatch):
    monkeypatch.setattr("transformer.model.cache.INITIAL_STEPS", 2)
    network = toy_network(**variant)
    *sources, _ = toy_examples(4, variant.get("sources", 1))
    decoding = network.begin(to_batch([*sources, sources[0]]).sources, width=3)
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


def gradients(network, batch):
    (network(batch) * torch.linspace(-1, 1, 16))[batch.target.mask].sum().backward()
    return {name: weight.grad for name, weight in network.named_parameters()}


@pytest.mark.parametrize("variant", VARIANTS[::2])
@pytest.mark.usefixtures("library")
def test_the_cpu_paths_match_plain_autograd_and_fused_attention(variant, monkeypatch):
    batch = to_batch(toy_examples(5, variant.get("sources", 1)))
    quick = toy_network(**variant)
    for weight in quick.parameters():
        weight.grad = torch.ones_like(weight)
    values, ours = quick(batch), gradients(quick, batch)
    for module in (fast, attention):
        monkeypatch.setattr(module, "on_plain_cpu", lambda _: False)
    plain = toy_network(**variant)
    assert_close(values, plain(batch), atol=1e-5, rtol=0)
    for name, gradient in gradients(plain, batch).items():
        assert_close(ours[name] - 1, gradient, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("parts", [(3,), (1, 2)])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("time", [1, 4])
@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_short_attention_has_the_gradient_of_its_values(parts, causal, time, rate):
    def attend(*packs):
        torch.manual_seed(1)
        return ShortAttention.apply(bias, rate, *packs)

    torch.manual_seed(0)
    packs = [torch.randn(time, 2, 2, n, 3, dtype=torch.float64, requires_grad=True) for n in parts]
    visible = torch.arange(time) < torch.tensor([1, time])[:, None, None, None]
    bias = None if causal else attention.bias_from(visible).double()
    assert torch.autograd.gradcheck(attend, packs, fast_mode=True)
    plain = attention.fused_attention(*torch.cat(packs, 3).unbind(3), bias, 0.0)
    assert rate or torch.allclose(attend(*packs), plain)


def test_openblas_gets_its_threads_back():
    before = threadpool_info()
    with products.lend_openblas():
        assert not products.openblas_wins(torch.ones(1).half(), threads=1000)
    assert threadpool_info() == before
    assert not products.openblas_wins(torch.ones(1), threads=1000)


@pytest.mark.parametrize(
    "name, zen5, kernels, cores, expected",
    [
        ("AMD EPYC", True, "SkylakeX", 2, True),
        ("AMD EPYC", True, "Haswell", 2, False),
        ("AMD EPYC", False, "SkylakeX", 2, False),
        ("Intel Core i7-1185G7", True, "SkylakeX", 2, False),
        ("AMD EPYC", True, "SkylakeX", 1, False),
        ("AMD EPYC", True, "SkylakeX", 16, False),
    ],
)
def test_openblas_gets_the_threads_only_where_it_is_far_ahead(
    monkeypatch, name, zen5, kernels, cores, expected
):
    cpu = {"cpu_name": name, "avx512_vp2intersect": zen5}
    openblas = SimpleNamespace(info=lambda: [{"architecture": kernels}])
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu, raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    assert not products.openblas_deserves_threads()
    monkeypatch.setattr(products, "_openblas_users", [openblas])
    assert products.openblas_deserves_threads() == expected


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_cheap_dropout_is_dropout(rate):
    module, x = fast.Dropout(rate), (torch.rand(400, 500) + 1).requires_grad_()
    torch.manual_seed(0)
    first, second = module(x), module(x)
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(rate**2, abs=0.005)
    assert_close(first, x * (first != 0) / (1 - rate))
    assert_close(torch.autograd.grad(first.sum(), x)[0], (first != 0) / (1 - rate))
    torch.manual_seed(0)
    assert_close(module.add(x, x), x + first)
    assert module.eval()(x) is x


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
        network.encode(to_batch([[source], [[7, 8, 2]], [[2]]]).sources)[0][1].key_value
        for source in ([5, 2], [6, 2])
    ]
    assert torch.equal(*drafts) != chained


def test_an_accumulating_linear_with_a_bias():
    linear, x = fast.Linear(3, 2), torch.rand(4, 5, 3)
    linear.load_state_dict(torch.nn.Linear(3, 2).state_dict())
    expected = functional.linear(x, linear.weight, linear.bias).square().sum()
    wanted = torch.autograd.grad(expected, [linear.weight, linear.bias])
    linear.weight.grad = torch.zeros(2, 3)
    linear(x).square().sum().backward()
    assert_close((linear.weight.grad, linear.bias.grad), wanted)


@pytest.mark.parametrize("openblas", [False, True])
@pytest.mark.parametrize("bf16", [False, True])
def test_an_accumulating_linear_takes_no_rows(monkeypatch, openblas, bf16):
    monkeypatch.setattr(products, "openblas_wins", lambda a: openblas)
    linear, x = fast.Linear(3, 2, bias=False), torch.rand(4, 0, 3, requires_grad=True)
    linear.weight.grad = torch.ones(2, 3)
    with torch.autocast("cpu", enabled=bf16):
        output = linear(x)
    output.sum().backward()
    assert (output.shape, x.grad.shape) == ((4, 0, 2), (4, 0, 3))
    assert linear.weight.grad.eq(1).all()
