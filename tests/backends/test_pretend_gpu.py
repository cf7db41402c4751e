"""What a pretend GPU can show and a real one cannot: counts, faults at will, and other cards."""

import pytest
import torch
from torch import nn

from tests.helpers import assert_same_updates, read_lines, rows, toy_network
from tests.pretend_gpu import pretend_gpu
from transformer import InputError, Translator
from transformer.backends import choose_backend
from transformer.backends.packed import attention
from transformer.backends.packed import executor as executor
from transformer.model import positions
from transformer.model.objective import Objective, TokenLoss
from transformer.search.choosers import Beam
from transformer.tasks.generation import Generation

CUDA = {"device": "cuda", "train.max_updates": 4, "decode.max_length": 2}


def test_a_tensor_left_on_the_cpu_is_caught(card, fit, monkeypatch):
    monkeypatch.setattr(positions, "angles_at", lambda at, dim: at[:, None] * torch.ones(dim // 2))
    with pytest.raises(RuntimeError, match="mixes cuda:0 and cpu"):
        fit(CUDA)


def test_the_rules_of_graphs_streams_and_late_copies_are_enforced(card):
    ones = torch.ones(2, device=torch.device("cuda"))
    late = ones.to("cpu", non_blocking=True)
    assert late.isnan().all()
    with torch.cuda.stream(torch.cuda.Stream()):
        with pytest.raises(RuntimeError, match="races"):
            ones.sum()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        with pytest.raises(RuntimeError, match="cannot capture"):
            ones.sum().item()
        with pytest.raises(RuntimeError, match="previous error"):
            graph.capture_end()
    torch.cuda.synchronize()
    assert late.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="outside graph capture"):
        torch.rand_like(ones)


def test_search_waits_only_every_few_steps(card, trained, text, monkeypatch):
    steps, original = [], Beam.choose
    monkeypatch.setattr(Beam, "choose", lambda *a: steps.append(card.waits.total()) or original(*a))
    translator = Translator.load(trained, device="cuda")
    translator.translate(read_lines(text["test"][0]), beam=4, protect=False)
    assert len(steps) > 12 and len(set(steps)) <= 1 + len(steps) // 6
    assert steps[-1] - steps[0] < len(steps) / 2


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("raises", "RuntimeError: no kernel image"), ("differs", "its gradient is off by")],
)
def test_a_faulty_fast_path_gives_way_to_the_plain_one(card, fit, monkeypatch, fault, reason):
    def faulty():
        def forward(module, query, key, value, queries, keys, causal):
            if fault == "raises":
                raise RuntimeError("no kernel image is available")
            return attention.packed_attention()(module, query, key, value, queries, keys, False)

        return forward

    monkeypatch.setenv("H5NMT_DISABLE", "short_attention")
    monkeypatch.setattr(executor, "packed_attention", faulty)
    settings = {"model.dropout": 0, "optim.name": "adamw", "train.max_updates": 2}
    result = fit(CUDA | settings)
    assert reason in result.err and "path: plain" in result.err
    assert_same_updates(result.run, fit(CUDA | settings | {"device": "cpu"}, "cpu").run, 0.05)


def test_a_pass_is_sized_to_the_free_memory(card, fit):
    sizes = []
    for spare in (2**23, 2**24):
        card.free_bytes = 2 * 2**30 + spare
        log = fit(CUDA | {"train.max_updates": 1}, str(spare)).err
        sizes.append(int(log.split("a pass has up to ")[1].split()[0].replace(",", "")))
    assert sizes[1] == pytest.approx(2 * sizes[0], rel=0.1)


def test_an_older_card_takes_padded_passes_in_fp16(fit):
    with pretend_gpu(major=7):
        result = fit(CUDA | {"train.pack_tokens": 500})
    assert "older than Ampere" in result.err and "path: padded" in result.err
    assert "cuda:0, fp16" in result.err and len(rows(result.run)) == 4


def test_a_model_that_overflows_gets_fp16_only_if_the_user_insists(caplog):
    tame, wild = toy_network(), toy_network()
    nn.init.normal_(wild.decoder.layers[0].feed_forward.inner.out.weight, std=50_000)
    with pretend_gpu(major=7):
        chosen = [
            choose_backend("cuda", precision).suited_to(network.to(torch.device("cuda"))).precision
            for precision, network in (("auto", tame), ("auto", wild), ("fp16", wild))
        ]
    assert chosen == ["fp16", "fp32", "fp16"]
    assert caplog.text.count("too much for fp16") == 1


def test_a_task_that_sees_only_its_own_card_takes_it(card, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert choose_backend("cuda").device == torch.device("cuda", 0)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")  # torchrun's ranks would share that card
    with pytest.raises(InputError, match="no device cuda:1"):
        choose_backend("cuda")


def test_a_users_loss_keeps_the_fast_path_but_for_graphs(card, fit, monkeypatch):
    losses = [TokenLoss("nll", nn.functional.nll_loss)]
    monkeypatch.setattr(Generation, "loss", lambda _, network: Objective(network, losses))
    assert (
        "path: packed passes, compiled layers, short-sentence attention, compact"
        in fit(CUDA | {"train.max_updates": 1}).err
    )


def test_the_hosts_choice_of_tf32_survives_in_either_spelling(card, request):
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    with choose_backend("cuda", "fp32").working():
        assert not torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"
