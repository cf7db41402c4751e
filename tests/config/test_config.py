import pytest

from transformer import InputError, train
from transformer.config import load_config, parse_assignments, presets
from transformer.hardware import cpu_quotas, default_threads, usable_cores


@pytest.mark.parametrize("name", presets())
def test_presets_load_and_survive_being_written(name, tmp_path):
    config = load_config(name)
    (tmp_path / "config.yaml").write_text(config.to_yaml())
    assert load_config(tmp_path / "config.yaml") == config


def test_files_extend_presets_and_files_and_the_last_value_wins(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: big\noptim: {lr: 1e-3}\ntrain:\n  init_from: no\n")
    (tmp_path / "b.yaml").write_text("extends: a.yaml\nmodel.heads: 4\ngate:\n", "utf-16")
    overrides = ["seed=3", "seed=4", "train.max_updates=null", "optim.freeze=[a.*, b]"]
    config = load_config(tmp_path / "b.yaml", parse_assignments(overrides))
    assert (config.model.dim, config.model.encoder_layers, config.model.heads) == (1024, 6, 4)
    assert (config.optim.lr, config.train.init_from, config.seed) == (0.001, "no", 4)
    assert (config.train.max_updates, config.optim.freeze) == (None, ["a.*", "b"])


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.update_token=5", "'train.update_token'; did you mean 'train.update_tokens'"),
        ("lr=0.1", "did you mean 'optim.lr'"),
        ("model=5", "'model' is a section"),
        ("model.dim=wide", "'model.dim' cannot be 'wide'"),
        ("model.dropout=1.5", "'model.dropout' cannot be"),
        ("model.heads=5", "model.heads"),
        ("optim.lr=nan", "'optim.lr' cannot be"),
        ("optim.name=lion", "'adamw'"),
        ("optim.warmup=2.5", "optim.warmup"),
        ("train.max_epochs=0", "'train.max_epochs' cannot be"),
        ("device=tpu", "'device' cannot be"),
        ("validation.tokenize=13b", "choose from"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(h5nmt, data, tmp_path, assignment, message):
    result = h5nmt("train", data, "--out", tmp_path / "run", "--set", assignment, status=2)
    assert message in result.err
    assert not (tmp_path / "run").exists()


ALIASES = [b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2\n", "line 2.*'seed' is given twice"),
        (b"model: {dim: 8}\nmodel.dim: 16\n", "'model.dim' is given twice"),
        (b"extends: bad.yaml\n", "extends itself"),
        (b"- 1\n", "key: value"),
        (b"model:\n\tdim: 3\n", "line 2"),
        (b"# caf\xe9\n", "UTF-8"),
        (b"extends: nothing\n", "neither a preset"),
        (b"seed: " + b"[" * 3000 + b"]" * 3000, "nested more than 20 levels"),
        (b"optim: &a {freeze: *a}", "more than 10,000 values"),
        (b"a0: &a0 [x]\n" + b"".join(ALIASES), "more than 10,000 values"),
        (b"# a corpus\n" * 10_000, "too large"),
        (b"optim: {freeze: [" + b"[x, x, x, x, x, x, x, x], " * 500 + b"]}", "^.{0,600}$"),
    ],
    ids=range(12),
)
def test_wrong_files(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "bad.yaml")


def test_container_quotas(tmp_path):
    files = {
        "self": "0::/job/step\n",
        "cpu.max": "max 100000\n",
        "job/cpu.max": "250000 100000\n",
        "cpu/cpu.cfs_quota_us": "400000\n",
        "cpu/cpu.cfs_period_us": "100000\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    assert sorted(cpu_quotas(tmp_path, tmp_path / "self")) == [2.5, 4]


def test_threads_follow_affinity_and_ranks(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(12)), raising=False)
    monkeypatch.setattr("transformer.hardware.cpu_quotas", lambda *_: [8.5])
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert (usable_cores(), default_threads()) == (8, 4)


@pytest.mark.parametrize("width", [100_000, 10**20])
def test_a_model_that_cannot_fit_is_refused(fit, width):
    assert "model.dim" in fit({"model.dim": width, "model.ffn_dim": width}, status=2).err


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"optim.name": "adam", "optim.momentum": 0.5}, "optim.momentum has no effect"),
        ({"optim.name": "sgd", "optim.betas": [0.5, 0.5]}, "optim.betas has no effect"),
        ({"optim.schedule": "cosine", "optim.decay_share": 0.2}, "optim.decay_share has no effect"),
        ({"gate.alpha": 1.5}, "gate.alpha has no effect with gate.enabled=false"),
        ({"optim.name": "sgd", "optim.momentum": 0.5, "optim.decay_share": 0.2}, None),
    ],
)
def test_a_setting_without_effect_gets_a_warning(fit, settings, warning):
    error = fit(settings | {"train.max_updates": 1}).err
    assert warning in error if warning else "no effect" not in error


def test_a_shape_that_fine_tuning_ignores_gets_a_warning(trained, tmp_path):
    settings = {"train.init_from": trained, "train.max_updates": 1, "model": {"dim": 64}}
    train(trained.parent / "data", tmp_path, "finetune", settings)
    assert "model.dim can have no effect" in (tmp_path / "train.log").read_text()


def test_a_list_in_round_brackets_is_told_which_to_use():
    with pytest.raises(InputError, match="square brackets"):
        load_config("tiny", {"optim.betas": "(0.9, 0.98)"})
