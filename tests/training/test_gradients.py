import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from tests.helpers import CPU, to_batch, toy_examples, toy_network
from transformer.config import load_config
from transformer.model.device import Compute
from transformer.training import loss, muon
from transformer.training.learner import Learner
from transformer.training.scaler import FLOOR, GROWTH_UPDATES, INITIAL, LossScaler


def learner_of(settings=None, precision="fp32", device=CPU, **shape):
    return Learner(toy_network(**shape), load_config("tiny", settings), Compute(device, precision))


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 0.1), (torch.bfloat16, 0.8)]
)
@pytest.mark.usefixtures("library")
def test_chunked_loss_equals_cross_entropy(smoothing, biased, dtype, tolerance, monkeypatch):
    monkeypatch.setitem(loss.CHUNK_ROWS, "cpu", 7)
    target = to_batch(toy_examples(5)).target
    torch.manual_seed(0)
    hidden = torch.randn(*target.ids.shape, 8, requires_grad=True)
    weight, bias = torch.randn(24, 8, requires_grad=True), torch.randn(24) if biased else None
    logits, labels = functional.linear(hidden, weight, bias)[target.mask], target.ids[target.mask]
    plain = functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing)
    expected = torch.autograd.grad(4 * plain, [hidden, weight])
    weight.grad = torch.ones_like(weight)
    value = loss.ChunkedLoss(smoothing, dtype).backward(hidden, weight, bias, target, scale=4)
    assert_close(
        (value, hidden.grad, weight.grad - 1), (plain, *expected), atol=tolerance, rtol=1e-5
    )


@pytest.mark.parametrize("offset", [-200, -40, 40, 200])
@pytest.mark.usefixtures("library")
def test_chunked_loss_ignores_a_common_offset_of_the_logits(offset):
    target, results = to_batch(toy_examples(5)).target, []
    for bias in (torch.zeros(24), torch.full((24,), float(offset))):
        torch.manual_seed(0)
        hidden = torch.randn(*target.ids.shape, 8, requires_grad=True)
        value = loss.ChunkedLoss(0.1).backward(hidden, torch.randn(24, 8), bias, target)
        results.append((value, hidden.grad))
    assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("sources", [1, 2])
def test_one_large_batch_equals_unequal_small_ones(sources):
    sides, sums = toy_examples(11, sources), []
    for cuts in ([slice(11)], [slice(1), slice(1, 8), slice(8, 11)]):
        learner = learner_of(sources=sources)
        total = sum(learner.learn(to_batch([side[cut] for side in sides]), 0) for cut in cuts)
        sums.append([total, *learner.optimizer.gradients])
    assert_close(*sums, atol=1e-4, rtol=1e-5)


@pytest.mark.usefixtures("library")
def test_dropout_follows_the_key_and_survives_checkpointing():
    def gradients(key, settings=None):
        learner = learner_of(settings, dropout=0.3, attention_dropout=0.2)
        learner.learn(to_batch(toy_examples(5)), key)
        return torch.cat([gradient.flatten() for gradient in learner.optimizer.gradients])

    assert torch.equal(gradients(1), gradients(1))
    assert not torch.allclose(gradients(1), gradients(2))
    assert_close(gradients(1, {"train.checkpoint_activations": True}), gradients(1))


def test_a_batch_on_the_meta_device_needs_no_value_and_no_cpu_tensor():
    meta = torch.device("meta")
    shape = {"dropout": 0.1, "source_word_dropout": 0.1, "sources": 2, "positions": "rotary"}
    learner = learner_of({"optim.name": "sgd"}, device=meta, **shape)
    assert learner.learn(to_batch(toy_examples(5, sources=2), meta), 0).is_meta
    assert all(gradient.is_meta for gradient in learner.optimizer.gradients)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("settings", [{}, {"optim.freeze": ["decoder.*.query.*", "*.out.*"]}])
@pytest.mark.usefixtures("library")
def test_half_precision_stays_close(precision, settings):
    gradients = []
    for learner in (learner_of(settings), learner_of(settings, precision)):
        learner.learn(to_batch(toy_examples(5)), 0)
        flat = torch.cat([gradient.flatten() for gradient in learner.optimizer.gradients])
        gradients.append(flat / learner.scaler.scale)
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.15 * gradients[0].norm()


@pytest.mark.parametrize(
    ("asked", "capable", "chosen"),
    [("auto", True, "fp32"), ("fastest", True, "bf16"), ("fastest", False, "fp32")],
)
def test_a_cpu_uses_bf16_only_if_asked_and_able(asked, capable, chosen, monkeypatch):
    capabilities = {"avx512_bf16": capable}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert Compute.choose("cpu", asked).precision == chosen


@pytest.mark.usefixtures("library")
def test_compiled_layers_are_whole_graphs_with_the_same_gradients(monkeypatch):
    def compile_without_a_compiler(module, **options):
        module.forward = torch.compile(module.forward, backend="eager", fullgraph=True, **options)

    monkeypatch.setattr(torch.nn.Module, "compile", compile_without_a_compiler)
    learners = [learner_of(), learner_of({"train.compile": True})]
    for learner in learners:
        learner.learn(to_batch(toy_examples(5)), 0)
    assert_close(*(learner.optimizer.gradients for learner in learners), atol=1e-4, rtol=1e-4)


def test_the_scale_has_a_floor_and_grows_back():
    scaler = LossScaler(enabled=True)
    assert sum(scaler.back_off() for _ in range(100)) == 15
    assert scaler.scale == FLOOR == INITIAL / 2**15
    for _ in range(GROWTH_UPDATES):
        scaler.succeeded()
    assert scaler.scale == 2 * FLOOR
    assert not LossScaler(enabled=False).back_off()


@pytest.mark.usefixtures("library")
def test_batched_muon_equals_torchs():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in [(8, 20), (20, 8), (8, 8)]]
    ours, theirs = ([start.clone() for start in starts] for _ in range(2))
    momenta = [torch.zeros_like(start) for start in starts]
    reference = torch.optim.Muon(theirs, 0.1, 0.1, 0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for weight in theirs:
            weight.grad = torch.randn_like(weight)
        muon.muon(ours, [w.grad for w in theirs], momenta, lr=0.1, momentum=0.9, weight_decay=0.1)
        reference.step()
    for start, one, other in zip(starts, ours, theirs, strict=True):
        assert (one - other).norm() < 0.05 * (other - start).norm()  # torch's works in bf16


def test_the_average_follows_the_weights():
    learner = learner_of({"train.ema_decay": 0.75})
    before = {name: tensor.clone() for name, tensor in learner.network.weights().items()}
    learner.learn(to_batch(toy_examples(5)), 0)
    learner.step(update=1000, lr=0.1, divisor=1, norm=1)
    expected = {k: 0.75 * before[k] + 0.25 * now for k, now in learner.network.weights().items()}
    assert_close(learner.average.weights(), expected)
