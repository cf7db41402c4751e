"""Each task has the loop's guarantees: the gate, ranks, exact resuming, and one gradient."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.helpers import (
    MICRO,
    PLAIN,
    assert_same_run,
    assert_same_updates,
    interrupt,
    read_lines,
    relative_error,
    rows,
    write_lines,
)
from tests.interop.tiny_models import save_model, write_task
from tests.tools.test_ranks import free_port, run_ranks
from transformer import prepare, registry
from transformer.backends import choose_backend
from transformer.backends.executor import Executor
from transformer.config import load_config
from transformer.data.dataset import DataSet
from transformer.model.file import load_model

LORA = {"lora.rank": 2, "lora.dropout": 0.1}
GATED = {"gate.enabled": True, "train.max_updates": 3, "device": "cpu"}
# The family of the pretrained model, the options of `prepare`, and the settings.
CASES = {
    "classify": ("bert", {"task": "classify", "columns": "1,2,3"}, {}),
    "regress": ("roberta", {"task": "classify", "columns": "1,2,3"}, LORA),
    "tag": ("bert", {"task": "tag"}, {"optim.name": "muon"}),
    "extract": ("bert", {"task": "extract", "max_length": 48}, LORA),
    "prompted": ("llama", {}, LORA | {"lora.base_precision": "bf16", "decode.max_length": 3}),
    "language": ("gpt2", {"task": "language"}, {}),
    "own": (None, {"vocab_size": 400}, MICRO | {"model.kind": "decoder-only"}),
}


@pytest.fixture(scope="module")
def cases(text, tmp_path_factory):
    """For each, its data and its settings."""
    folder, made = tmp_path_factory.mktemp("cases"), {}
    dev = [write_lines(folder / path.name, read_lines(path)[:4]) for path in text["dev"]]
    for name, (family, options, settings) in CASES.items():
        files = [sides[: 1 if name == "language" else 2] for sides in (text["test"], dev)]
        if options.get("task") not in (None, "language"):
            files = [
                write_task(folder / f"{name}{n}", name, own, 30) for n, own in enumerate(files)
            ]
        start = family and f"hf:{folder / family}"
        if family and not (folder / family).exists():
            save_model(folder / family, family, text["train"])
        prepare(*files, folder / name, vocab_from=start, batch_tokens=64, **options)
        small = {"train.update_tokens": 16 if name in ("classify", "regress", "extract") else 200}
        made[name] = folder / name, settings | GATED | small | {"train.init_from": start}
    return made


def flags(settings):
    return [
        "--set",
        *(f"{k}={v}" for k, v in settings.items() if v is not None),
        "train.validate_every=9",
    ]


@pytest.mark.parametrize("name", CASES)
def test_a_gated_run_resumes_bit_for_bit(h5nmt, cases, tmp_path, monkeypatch, name):
    data, settings = cases[name]
    h5nmt("train", data, "--out", tmp_path / "unbroken", *flags(settings))
    first, *_ = updates = rows(tmp_path / "unbroken")
    assert all(row["angles"] for row in updates)
    interrupt(monkeypatch, Executor, "learn", call=first["batches"] + 2)
    h5nmt("train", data, "--out", tmp_path / "run", *flags(settings), status=143)
    assert (
        "resuming from update 1"
        in h5nmt("train", data, "--out", tmp_path / "run", *flags(settings)).err
    )
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_two_ranks_make_the_same_updates_as_one(h5nmt, cases, tmp_path):
    """One pair of processes runs all cases, as their imports take longer than the runs."""
    commands = []
    for name, (data, settings) in cases.items():
        ungated = flags(settings | {"gate.enabled": False})
        h5nmt("train", data, "--out", tmp_path / name / "one", *ungated)
        commands.append(["train", str(data), "--out", str(tmp_path / name / "two"), *ungated])
    prelude = "from transformer.tools.main import main\n" + "".join(
        f"assert not main({command!r})\nos.environ['MASTER_PORT'] = {free_port()!r}\n"
        for command in commands
    )
    data, settings = cases["tag"]
    run_ranks(2, data, tmp_path / "gated", flags(settings), dict.fromkeys([0, 1], prelude))
    assert len(rows(tmp_path / "gated")) == 3
    for name in cases:
        assert_same_updates(tmp_path / name / "two", tmp_path / name / "one")


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_is_the_same_however_an_update_is_cut(cases, name):
    """Whole on the plain path, and in parts on the fast one."""
    folder, settings = cases[name]
    metric = {"validation.metric": "loss"}
    config, results = load_config("tiny", settings | metric), []
    with DataSet(folder, batch_tokens=10_000) as data:
        task = registry.lookup("task", data.task)(config, data)
        start = config.train.init_from and load_model(config.train.init_from, data.task)
        network, sides = task.new_model(start).network.eval(), data.train.batch(0)
    everything = np.random.default_rng(0).permutation(len(sides[0]))
    for backend, cuts in {
        PLAIN: [everything],
        choose_backend("cpu"): np.split(everything, [1, 8]),
    }.items():
        batches = [task.collate([side.take(cut) for side in sides]) for cut in cuts]
        passes = [SimpleNamespace(seed=0, load=lambda b=b: b, learned=id) for b in batches]
        with backend.training(task.loss(network), config.train) as executor:
            (loss,) = executor.accumulate(iter([passes]), scale=1)
            results.append(torch.cat([loss[None], executor.gradients.flat]))
    assert results[0][1:].any() and results[0][0] == pytest.approx(float(results[1][0]), rel=1e-5)
    assert relative_error(results[0][1:], results[1][1:]) < 1e-4


@pytest.mark.parametrize("name", ["regress", "tag", "extract", "prompted", "own"])
def test_a_card_makes_the_cpus_updates(h5nmt, cases, tmp_path, request, name):
    data, settings = cases[name]
    if start := settings["train.init_from"]:  # the library loads through `meta`, the pretend card
        with DataSet(data) as data_set:
            load_model(start, data_set.task).save(start := tmp_path / "start.h5")
    request.getfixturevalue("gpu")
    exact = {"model.dropout": 0, "lora.dropout": 0, "precision": "fp32", "train.compile": False}
    exact |= {
        "model.attention_dropout": 0,
        "gate.enabled": False,
        "train.update_tokens": 1,
        "train.max_updates": 1,
        "train.init_from": start,
    }
    for device in ("cuda", "cpu"):
        h5nmt(
            "train", data, "--out", tmp_path / device, *flags(settings | exact | {"device": device})
        )
    assert_same_updates(tmp_path / "cuda", tmp_path / "cpu", tolerance=0.05)
