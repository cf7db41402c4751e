"""Each optional speed-up of a GPU: what it changes, and how a run goes on without it."""

from contextlib import ExitStack

import pytest
import torch

from tests.helpers import (
    assert_same_run,
    loss_and_gradients,
    relative_error,
    to_batch,
    toy_examples,
    toy_network,
)
from tests.pretend_gpu import kernels
from tests.pretend_gpu.graphs import Graph
from transformer.backends import choose_backend, transfers
from transformer.backends.executor import Packing, Sample
from transformer.backends.features import Feature, with_working_features
from transformer.backends.packed import loss, short_attention, traffic
from transformer.backends.packed.executor import PackedExecutor
from transformer.config import load_config
from transformer.data.sequences import Sequences
from transformer.model.attention import DotProductAttention
from transformer.model.batch import map_tensors
from transformer.model.layers import Layer
from transformer.model.objective import CrossEntropy, Objective


def collate(sides, packing):
    return packing.pack(sides) if packing else to_batch([side.to_lists() for side in sides])


def sample_of(sides):
    return Sample([Sequences.from_lists(side) for side in sides], collate)


def fails(*arguments, **options):
    raise RuntimeError("no kernel image is available\nand many more lines")


def never_causal(inputs, queries, keys, causal, outputs):
    kernels.tile_attention(inputs, queries, keys, False, outputs)


def without_gain(logits, labels, loss_mask, size, smoothing, gain):
    return kernels.cross_entropy(logits, labels, loss_mask, size, smoothing, 1)


def no_rotation(module, positions):
    return torch.ones((len(positions), 1, 1, 1, module.head_dim // 2, 2), device=positions.device)


def sent_as_zeros(batch, device):
    return map_tensors(lambda tensor: torch.zeros_like(tensor).to(device), batch)


def replay_with_one_seed(graph, replay=Graph.replay):
    graph.card.generator.manual_seed(0)
    replay(graph)


FAULTS = [
    (Feature.PINNED_BUFFER, transfers, "send_together", fails),
    (Feature.PINNED_BUFFER, transfers, "send_together", sent_as_zeros),
    (Feature.CUDA_GRAPHS, Graph, "capture_begin", fails),
    (Feature.CUDA_GRAPHS, Graph, "replay", replay_with_one_seed),
    (Feature.SHORT_ATTENTION, short_attention, "_launch", fails),
    (Feature.SHORT_ATTENTION, short_attention, "_launch", never_causal),
    (Feature.LOSS_KERNEL, loss, "_launch", fails),
    (Feature.LOSS_KERNEL, loss, "_launch", without_gain),
    (Feature.COMPACT_ROTARY, traffic, "_compact_table", fails),
    (Feature.COMPACT_ROTARY, traffic, "_compact_table", no_rotation),
    (Feature.HALF_RESIDUAL, traffic, "_half_residual", fails),
    (Feature.HALF_RESIDUAL, traffic, "_half_residual", lambda module, x, *more: x),
    (Feature.CUDA_GRAPHS, Graph, "replay", fails),
]
OF_PASSES = {feature for feature, *_ in FAULTS}


@pytest.mark.parametrize(("feature", "owner", "name", "fault"), FAULTS)
def test_a_faulty_feature_alone_is_left_out(card, caplog, feature, owner, name, fault):
    backend, sides = choose_backend("cuda"), toy_examples(4)
    shape = {"positions": "rotary", "encoder_layers": 1, "decoder_layers": 1}
    objective = Objective(toy_network(**shape).to(backend.device), [CrossEntropy(0.1)])
    sample = sample_of(sides)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, fault)
        with backend.training(objective, load_config("tiny").train, sample) as executor:
            list(executor.accumulate(iter([[sample.as_pass(executor.packing)]]), scale=1))
    assert set(executor.features) == OF_PASSES - {feature}
    assert bool(executor.packing.tile) == (feature is not Feature.SHORT_ATTENTION)
    (line,) = caplog.messages
    assert f"without {feature.value}" in line and "\n" not in line
    reasons = {
        fails: "no kernel image",
        sent_as_zeros: "arrived changed",
        replay_with_one_seed: "do not follow the seed",
    }
    assert reasons.get(fault, "is off by") in line
    plain = loss_and_gradients(toy_network(**shape), [to_batch(sides)])[1]
    assert relative_error(executor.gradients.flat.cpu(), plain) < 0.1
    assert not any("forward" in vars(module) for module in objective.modules())


def test_if_two_features_fail_together_all_are_left_out(caplog):
    def attempt(features):
        if {Feature.LOSS_KERNEL, Feature.CUDA_GRAPHS} & set(features):
            fails()
        return features

    assert with_working_features(list(Feature), attempt) == []
    assert len(caplog.messages) == len(Feature)


def test_a_run_that_fell_back_equals_one_with_that_feature_switched_off(card, fit, monkeypatch):
    settings = {"device": "cuda", "train.max_updates": 2, "decode.max_length": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(short_attention, "_launch", fails)
        fallen = fit(settings, "fallen")
    monkeypatch.setenv("H5NMT_DISABLE", "short_attention")
    disabled = fit(settings)
    assert fallen.err.count("short-sentence") == 1 and "short-sentence" not in disabled.err
    assert "loss kernel" in disabled.err
    assert_same_run(fallen.run, disabled.run)


def test_an_unknown_feature_is_refused(card, fit, monkeypatch):
    monkeypatch.setenv("H5NMT_DISABLE", "loss_kernel, atention")
    error = fit({"device": "cuda"}, status=2).err
    assert "'atention'" in error and "short_attention" in error


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"sources": 3, "chain_sources": True, "cross_positions": True, "qk_norm": True},
        {"kind": "pointer", "copying": True},
    ],
)
def test_tiles_and_compact_rotary_change_nothing_in_fp32(shape, monkeypatch):
    monkeypatch.setattr(short_attention, "_launch", kernels.tile_attention)
    sides = toy_examples(20, shape.get("sources", 1))
    sides[0][5] += [7] * 70
    sides[-1][11] += [8] * 130
    objective = Objective(toy_network(positions="rotary", **shape), [CrossEntropy(0.1)])
    features = [Feature.SHORT_ATTENTION, Feature.COMPACT_ROTARY]
    executor = PackedExecutor(choose_backend("cpu"), objective, Packing(999, 128), features)
    with ExitStack() as changes:
        executor.speed_up(load_config("tiny").train, changes)
        one_pass = sample_of(sides).as_pass(executor.packing)
        (total,) = executor.accumulate(iter([[one_pass]]), scale=1)
    plain = loss_and_gradients(toy_network(positions="rotary", **shape), [to_batch(sides)])
    assert relative_error(total, plain[0]) < 1e-5
    assert relative_error(executor.gradients.flat, plain[1]) < 1e-4


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_the_residual_stream_is_in_bf16_for_training_only(norm):
    network, batch, types = (
        toy_network(positions="rotary", norm=norm),
        to_batch(toy_examples(3)),
        [],
    )
    expected = network(batch)
    for module in network.modules():
        if isinstance(module, Layer):
            module.register_forward_hook(lambda module, inputs, output: types.append(output.dtype))
    with traffic.use_compact_rotary(network), traffic.use_half_residual(network):
        with torch.autocast("cpu", torch.bfloat16):
            assert relative_error(network(batch).detach(), expected.detach()) < 0.05
        assert set(types) == {torch.bfloat16}
        with torch.no_grad():
            assert torch.equal(network(batch), expected)


def test_attention_with_dropout_is_never_given_to_the_kernel(monkeypatch):
    monkeypatch.setattr(short_attention, "_launch", fails)
    layout = sample_of(toy_examples(5)).as_pass(Packing(999, 128, 64)).load().target.layout
    x = torch.randn(len(layout.positions), 1, 2, 8)
    module, inputs = DotProductAttention(0.5), (x, x, x, layout, layout, True)
    torch.manual_seed(0)
    ours = short_attention.short_attention(module, *inputs)
    torch.manual_seed(0)
    assert torch.equal(ours, module(*inputs))


def test_a_runs_passes_reach_the_attention_kernel(card, fit, monkeypatch):
    tiled = []

    def recorded(module, query, key, value, queries, keys, causal):
        if module.training:
            tiled.append(queries.tiles is not None)
        return short_attention.short_attention(module, query, key, value, queries, keys, causal)

    monkeypatch.setattr("transformer.backends.packed.executor.short_attention", recorded)
    fit({"device": "cuda", "train.max_updates": 1, "decode.max_length": 2})
    assert tiled and all(tiled)
