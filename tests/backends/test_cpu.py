"""Each CPU speed-up against the plain model."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from threadpoolctl import threadpool_info
from torch import nn
from torch.testing import assert_close

from tests.helpers import loss_and_gradients, relative_error, to_batch, toy_examples, toy_network
from tests.model.test_network import VARIANTS
from transformer.backends import choose_backend, cpu
from transformer.backends.cpu import layers, libraries, loss
from transformer.backends.cpu.attention import ShortAttention
from transformer.backends.cpu.dropout import DropoutCalls, Noise, WindowDropout
from transformer.backends.cpu.matmul import Matmul, large_linear
from transformer.backends.patching import replace_by_type
from transformer.model.attention import DotProductAttention
from transformer.model.batch import Layout

LIBRARIES = pytest.mark.parametrize("openblas", [False, True], ids=["torch", "openblas"])


@LIBRARIES
@pytest.mark.parametrize("variant", VARIANTS[::2])
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("precision", "frozen", "tolerance"),
    [("fp32", [], 1e-5), ("bf16", [], 0.1), ("bf16", ["embeddings.*", "*.out.*"], 0.1)],
)
def test_the_accelerated_model_equals_the_plain_one(
    variant, threads, precision, frozen, tolerance, openblas, monkeypatch
):
    monkeypatch.setattr(cpu, "mkl_leads", lambda: False)
    if not openblas:
        monkeypatch.setattr(cpu, "lend_openblas", nullcontext)
    batches = [to_batch(toy_examples(5, variant.get("sources", 1), seed=n)) for n in range(3)]
    measure = partial(loss_and_gradients, batches=batches, settings={"optim.freeze": frozen})
    ours = measure(toy_network(**variant), backend=choose_backend("cpu", precision, threads))
    plain = measure(toy_network(**variant))
    assert relative_error(ours[0], plain[0]) < tolerance / 10
    assert 0 < relative_error(ours[1], plain[1]) < tolerance


def test_a_fused_residual_equals_the_plain_one_with_the_same_mask():
    block, x = (
        toy_network(dropout=0.4).train().decoder.layers[0].feed_forward,
        torch.randn(3, 2, 16),
    )
    dropout = WindowDropout(Noise(), None)
    torch.manual_seed(0)
    ours = layers.residual(dropout, block, x)
    with replace_by_type(block, {nn.Dropout: dropout}):
        torch.manual_seed(0)
        assert_close(ours, block(x))
    assert (ours == x).any()


@pytest.mark.parametrize("bias", [False, True])
@torch.inference_mode()
def test_a_large_linear_map_equals_the_plain_one(bias):
    module, x = nn.Linear(64, 2**13, bias), torch.randn(9, 5, 64).transpose(0, 1)
    with libraries.lend_openblas():
        assert_close(large_linear(module, x), module(x))


def test_the_context_undoes_what_it_changed():
    network, pools = toy_network(), threadpool_info()
    loss_and_gradients(network, [to_batch(toy_examples(5))] * 2, choose_backend("cpu", "fp32", 2))
    with choose_backend("cpu").speed_up(network):
        assert "forward" in vars(network.log_softmax)
    assert not any("forward" in vars(module) for module in network.modules())
    assert threadpool_info() == pools


@LIBRARIES
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("offset", [None, 0, -200, 40, 200])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.03)])
def test_chunked_loss_equals_cross_entropy(
    smoothing, offset, dtype, tolerance, openblas, monkeypatch
):
    if dtype == torch.bfloat16 and offset:
        tolerance *= 10  # logits near 200 are a whole unit apart in it
    monkeypatch.setattr(loss, "CHUNK_ROWS", 7)
    target = to_batch(toy_examples(5)).target
    torch.manual_seed(0)
    hidden = torch.randn(*target.ids.shape, 8, requires_grad=True)
    weight = torch.randn(24, 8, requires_grad=True)
    bias = None if offset is None else torch.randn(24) + offset
    logits, labels = (
        nn.functional.linear(hidden, weight, bias)[target.mask],
        target.ids[target.mask],
    )
    plain = nn.functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing)
    expected = plain.detach(), *torch.autograd.grad(plain, [hidden, weight])
    weight.grad = torch.ones_like(weight)
    targets = loss.Targets(target.ids, target.mask, smoothing)
    value = loss.ChunkedLoss(Matmul(dtype, openblas)).loss(hidden, weight, bias, targets, scale=1)
    value.backward()
    found = value.detach(), hidden.grad, weight.grad - 1
    assert max(map(relative_error, found, expected)) < tolerance


@LIBRARIES
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("time", [1, 4])
@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_short_attention_equals_the_plain_one(causal, time, rate, openblas):
    """With the values an identity matrix, the result shows which weights were dropped."""
    torch.manual_seed(0)
    query, key = (torch.randn(time, 2, 2, 4, requires_grad=True) for _ in range(2))
    value = torch.eye(4)[:time, None, None].repeat(1, 2, 2, 1).requires_grad_()
    visible = torch.arange(time) < torch.tensor([1, time])[:, None, None, None]
    layout = Layout(torch.arange(time), torch.where(visible, 0.0, -torch.inf))
    inputs, slope = (query, key, value, layout, layout, causal), torch.randn(time, 2, 2, 4)
    short = ShortAttention(WindowDropout(Noise(), None), openblas)
    ours = short(DotProductAttention(rate), *inputs)
    plain = DotProductAttention(0.0)(*inputs) * ((ours != 0) / (1 - rate) if rate else 1)
    assert_close(ours, plain)
    wanted = inputs[:2] if rate else inputs[:3]
    assert_close(*(torch.autograd.grad(each, wanted, slope) for each in (ours, plain)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True, "scale": 1.0},
        {"attn_mask": torch.tensor([True, True, False, True])[None, None, None]},
        {"attn_mask": torch.linspace(-2, 2, 16).view(4, 4)},
    ],
)
def test_a_call_of_attention_with_dropout_equals_the_plain_one(options):
    torch.manual_seed(0)
    query, key = (torch.randn(9, 5, 4, 8, requires_grad=True) for _ in range(2))
    inputs, slope = (query, key, torch.eye(4).expand(9, 5, 4, 4)), torch.randn(9, 5, 4, 4)
    noise = Noise()
    with DropoutCalls(WindowDropout(noise, None)):
        ours = nn.functional.scaled_dot_product_attention(*inputs, dropout_p=0.3, **options)
        assert nn.functional.dropout(slope, 0.5, training=False) is slope
    plain = nn.functional.scaled_dot_product_attention(*inputs, **options)
    assert noise and (ours[plain != 0] == 0).float().mean() == pytest.approx(0.3, abs=0.08)
    plain = plain * (ours != 0) / 0.7
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(each, inputs[:2], slope) for each in (ours, plain)))


@pytest.mark.parametrize(
    "name, zen5, kernels, cores, expected",
    [
        ("AMD EPYC", True, "SkylakeX", 2, True),
        ("AMD EPYC", True, "Haswell", 2, False),
        ("AMD EPYC", False, "SkylakeX", 2, True),
        ("AMD EPYC", False, "SkylakeX", 4, False),
        ("AMD EPYC", True, "SkylakeX", 4, True),
        ("Intel Core i7-1185G7", True, "SkylakeX", 2, False),
        ("AMD EPYC", True, "SkylakeX", 1, False),
        ("AMD EPYC", True, "SkylakeX", 16, False),
    ],
)
def test_openblas_gets_the_threads_only_where_it_is_ahead(
    monkeypatch, name, zen5, kernels, cores, expected
):
    processor = {"cpu_name": name, "avx512_vp2intersect": zen5}
    openblas = SimpleNamespace(info=lambda: [{"architecture": kernels}])
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: processor, raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    assert libraries.openblas_deserves_threads(openblas, toy_network()) == expected
    assert not libraries.openblas_deserves_threads(None, toy_network())
    assert not libraries.openblas_deserves_threads(openblas, nn.LSTM(2, 2))


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_window_dropout_is_dropout(rate):
    module, x = nn.Dropout(rate), (torch.rand(400, 500) + 1).requires_grad_()
    dropout = WindowDropout(Noise(), torch.Generator().manual_seed(0))
    first, second = dropout(module, x), dropout(module, x)
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(rate**2, abs=0.005)
    assert_close(first, x * (first != 0) / (1 - rate))
    assert_close(torch.autograd.grad(first.sum(), x)[0], (first != 0) / (1 - rate))
    assert dropout(module.eval(), x) is x


def test_an_accumulating_linear_with_a_bias():
    linear, x = nn.Linear(3, 2), torch.rand(4, 5, 3)
    wanted = torch.autograd.grad(linear(x).square().sum(), [linear.weight, linear.bias])
    linear.weight.grad = torch.zeros(2, 3)
    layers.linear(Matmul(), linear, x).square().sum().backward()
    assert_close((linear.weight.grad, linear.bias.grad), wanted)


@LIBRARIES
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_accumulating_linear_takes_no_rows(openblas, dtype):
    linear, x = nn.Linear(3, 2, bias=False), torch.rand(4, 0, 3, requires_grad=True)
    linear.weight.grad = torch.ones(2, 3)
    output = layers.linear(Matmul(dtype, openblas), linear, x)
    output.sum().backward()
    assert (output.shape, x.grad.shape) == ((4, 0, 2), (4, 0, 3))
    assert linear.weight.grad.eq(1).all()


@pytest.mark.parametrize(
    ("asked", "capable", "chosen"),
    [("auto", True, "fp32"), ("fastest", True, "bf16"), ("fastest", False, "fp32")],
)
def test_a_cpu_uses_bf16_only_if_asked_and_able(asked, capable, chosen, monkeypatch):
    capabilities = {"avx512_bf16": capable}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert choose_backend("cpu", asked).precision == chosen
