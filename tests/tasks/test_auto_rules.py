"""`auto` chooses only what can help and prints only what acts, and each warning is true."""

import pytest

from tests.helpers import read_lines, write_lines
from transformer import Corpus, prepare
from transformer.config import read_settings
from transformer.data.dataset import DataSet
from transformer.tasks.auto import best, from_scratch, writing
from transformer.tasks.auto.facts import CorpusFacts
from transformer.tasks.choosing import make_task
from transformer.training.auto import fitted

AUGMENTATIONS = {"train.subword_dropout", "train.join_pairs", "train.new_words"}


@pytest.fixture(scope="module")
def corpora(text, tmp_path_factory):
    """One data set of each kind. Each dev set is long, and has new names that must be copied."""
    folder = tmp_path_factory.mktemp("kinds")
    sources, targets = (read_lines(path)[:120] for path in text["train"])
    names = " ".join(f"Qu{letter}x{letter}z" for letter in "aeiou")
    dev_sources = [f"{line} {line} {names}" for line in sources[:9]]
    dev_targets = [f"{line} {line} {names}" for line in targets[:9]]
    chinese = ["".join(chr(0x4E00 + ord(letter)) for letter in line) for line in targets]
    words = sorted({word for line in sources for word in line.split() if word.isalpha()})
    labels = ["buy", "sell", "other"] * 40

    def make(name, train=(sources, targets), dev=(dev_sources, dev_targets), **options):
        def files(split, sides):
            return [write_lines(folder / f"{name}.{split}{n}", s) for n, s in enumerate(sides)]

        prepare(files("train", train), dev and files("dev", dev), folder / name, **options)

    make("subwords", vocab_size=400)
    make("words", tokenizer="words")
    make("characters", tokenizer="char")
    make("memory", vocab_size=400, memory=True)
    make("no-dev", dev=None, dev_size=0, vocab_size=400)
    make("language", [targets], [dev_targets], task="language", vocab_size=400)
    make("unspaced", (sources, chinese), (dev_sources, [line + names for line in chinese[:9]]))
    make("labels", (sources, labels), (dev_sources, labels[:9]), vocab_size=400)
    make("spelling", (words, [" ".join(word) for word in words]), dev=None, dev_size=0)
    definitions = [f"{line} {line}" for line in targets[: len(words)]]
    make("definitions", (words[:60], definitions[:60]), (words[60:69], definitions[60:69]))
    return folder


def run_auto(folder, settings=None, preset="auto"):
    """Return the config, and the keys of the choices that are printed."""
    given = fitted(read_settings(preset, {"device": "cpu"} | (settings or {})), folder)
    assignments = [word for line in given.reasons for word in line.partition(": ")[0].split()]
    return given.resolve(), {assignment.partition("=")[0] for assignment in assignments}


def warnings_of(folder, config):
    with DataSet(folder, config.train.batch_tokens) as data:
        task = make_task(config, data, None)
        return list(task.warnings(task.new_model(None)))


@pytest.mark.parametrize(
    ("kind", "expected", "useless"),
    [
        ("subwords", {*AUGMENTATIONS, "decode.length_penalty"}, {"train.compile"}),
        ("words", {"model.source_word_dropout"}, {"train.subword_dropout", "train.new_words"}),
        ("characters", {"train.new_words"}, {"train.subword_dropout"}),
        ("memory", {"model.source_word_dropout"}, AUGMENTATIONS),
        ("no-dev", set(), {"validation.metric", "validation.patience", "train.validate_every"}),
        ("language", {"model.kind"}, {*AUGMENTATIONS, "model.source_word_dropout"}),
        ("unspaced", {"train.join_pairs"}, {"train.new_words"}),
        ("labels", set(), {"train.join_pairs", "train.new_words", "decode.length_penalty"}),
        ("spelling", set(), {"decode.length_penalty", "train.subword_dropout"}),
    ],
)
def test_each_kind_of_data_gets_only_what_can_help(corpora, kind, expected, useless):
    config, printed = run_auto(corpora / kind)
    assert expected <= printed and not useless & printed
    assert warnings_of(corpora / kind, config) == []


@pytest.mark.parametrize(("kind", "metric"), [("labels", "accuracy"), ("definitions", "chrf")])
def test_only_words_and_labels_are_right_or_wrong(corpora, kind, metric):
    assert run_auto(corpora / kind)[0].validation.metric == metric


@pytest.mark.parametrize(
    ("settings", "idle"),
    [
        ({"decode.beam": 1}, "decode.length_penalty"),
        ({"decode.max_length": 50}, "decode.max_length_ratio"),
        ({"train.max_minutes": 1}, "train.default_epochs"),
        ({"train.init_from": "hf:parent", "train.max_updates": 9}, "train.default_epochs"),
        ({"train.init_from": "hf:parent", "optim.schedule": "cosine"}, "optim.decay_share"),
    ],
)
def test_a_choice_that_a_users_setting_makes_idle_is_not_printed(corpora, settings, idle):
    parent_only = {key: value for key, value in settings.items() if key == "train.init_from"}
    assert idle in run_auto(corpora / "definitions", parent_only)[1]
    assert idle not in run_auto(corpora / "definitions", settings)[1]


def test_batches_are_no_larger_than_the_users_update(corpora):
    assert run_auto(corpora / "subwords", {"train.update_tokens": 40})[0].train.batch_tokens == 40


def test_a_retriever_gets_its_own_rules(corpora):
    config, printed = run_auto(corpora / "memory", {"model.kind": "retriever"})
    assert config.validation.metric == "accuracy" and not AUGMENTATIONS & printed
    assert warnings_of(corpora / "memory", config) == []


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("subwords", {"memory.dropout": 0.5}, "prepared without --memory"),
        ("language", {"memory.retriever": "r"}, "under memory have no effect on this task"),
        ("memory", {"memory.reindex_every": 5}, "no effect without memory.retriever"),
        ("memory", {"memory.matches": 0, "memory.dropout": 0.5}, "with memory.matches=0"),
        ("memory", {"model.kind": "decoder-only"}, "only a model of model.kind=transformer"),
        ("memory", {"model.kind": "retriever", "decode.beam": 2}, "under decode have no effect"),
    ],
)
def test_a_setting_without_effect_gets_one_warning(corpora, kind, settings, expected):
    (warning,) = warnings_of(corpora / kind, run_auto(corpora / kind, settings)[0])
    assert expected in warning


def chosen_for(tokens, settings):
    facts = CorpusFacts(tokens, 512, length_ratio=1.8, has_dev=True, dev_length_ratio=1.5)
    choices = writing.with_source(facts, settings)
    return {key: value for choice in choices for key, value in choice.settings.items()}


def test_a_large_run_that_time_bounds_is_planned_by_that_time():
    short, long = (chosen_for(14_500_000, {"train.max_minutes": time}) for time in (1, 8))
    assert long["model.dim"] == 512 and long["model.dropout"] == 0.2 and long["optim.lr"] == 0.002
    assert not {"train.default_epochs", "validation.patience", "train.join_pairs"} & long.keys()
    updates = 8 * 60 * 400_000 / 16_384
    assert long["optim.warmup"] == 500 and 7 < updates / long["train.validate_every"] < 9
    assert 1 / (1 - long["train.ema_decay"]) == pytest.approx(updates / 20, rel=0.05)
    for key in ("optim.warmup", "train.validate_every", "train.ema_decay"):
        assert short[key] < long[key]


def sizes_of(settings):
    return tuple(settings[f"model.{key}"] for key in ("dim", "ffn_dim", "decoder_layers"))


@pytest.mark.parametrize(
    ("tokens", "settings", "sizes", "weight_decay", "rate"),
    [
        (249_999, {}, (128, 256, 4), 0.12, 0.012),
        (250_000, {}, (192, 512, 2), 0.24, 0.0058),
        (4_999_999, {}, (192, 512, 2), 0.1, 0.0058),
        (5_000_000, {}, (256, 1024, 6), 0.05, 0.0049),
        (460_000, {"model.encoder_layers": 2}, (128, 256, 4), 0.12, 0.012),
        (460_000, {"model.dim": 64}, (64, 256, 4), 0.12, 0.012),
        (460_000, {"model.kind": "decoder-only"}, (128, 256, 4), 0.12, 0.012),
    ],
)
def test_auto_trades_depth_for_width_if_the_shape_is_free(
    tokens, settings, sizes, weight_decay, rate
):
    chosen = chosen_for(tokens, settings) | settings
    assert sizes_of(chosen) == sizes
    assert (chosen["optim.weight_decay"], chosen["optim.lr"]) == (weight_decay, rate)


def test_auto_says_that_a_users_size_keeps_the_model_narrow(corpora, monkeypatch):
    monkeypatch.setattr(from_scratch, "SMALL", 0)
    given = fitted(read_settings("auto", {"model.decoder_layers": 2}), corpora / "subwords")
    assert given.reasons[0].startswith("model.dim=128 ")
    assert "a size is already set" in given.reasons[0]


def test_a_language_model_keeps_its_depth(corpora, monkeypatch):
    monkeypatch.setattr(from_scratch, "SMALL", 0)
    assert sizes_of(run_auto(corpora / "subwords")[0].flat()) == (192, 512, 2)
    assert sizes_of(run_auto(corpora / "language")[0].flat()) == (128, 256, 4)


METHODS = {"model.cross_positions", "train.consistency"}


@pytest.mark.parametrize(
    ("kind", "settings", "left_out"),
    [
        ("subwords", {}, set()),
        ("subwords", {"train.max_epochs": 100, "train.max_minutes": 5}, set()),
        ("subwords", {"train.max_updates": 5000}, set()),
        ("subwords", {"train.max_updates": 5000, "gate.enabled": True}, set()),
        ("subwords", {"train.max_epochs": 30}, {"train.consistency"}),
        ("subwords", {"train.default_epochs": 30}, {"train.consistency"}),
        ("subwords", {"train.max_updates": 50}, {"train.consistency"}),
        ("subwords", {"train.max_updates": 50, "gate.enabled": True}, {"train.consistency"}),
        ("subwords", {"train.max_minutes": 5}, {"train.consistency"}),
        ("subwords", {"model.dropout": 0.1}, set()),
        ("subwords", {"model.dropout": 0}, {"train.consistency"}),
        ("subwords", {"train.consistency": 0}, {"train.consistency"}),
        ("subwords", {"model.kind": "decoder-only"}, {"model.cross_positions"}),
        ("memory", {}, set()),
        ("memory", {"model.kind": "retriever"}, METHODS),
        ("language", {}, {"model.cross_positions"}),
    ],
)
def test_best_adds_the_methods_that_can_work(corpora, kind, settings, left_out):
    config, printed = run_auto(corpora / kind, settings, "best")
    assert {key for key in METHODS if config.flat().get(key)} == METHODS - left_out
    assert printed >= METHODS - left_out
    assert config.model.ffn_dim == 256


def test_best_enlarges_and_lengthens_the_run_unless_the_corpus_is_small():
    def best_for(tokens, settings, keeps_width=False):
        auto = read_settings("tiny", chosen_for(tokens, settings) | settings).resolve()
        choices = best.choices(auto, tokens, keeps_width)
        return {key: value for choice in choices for key, value in choice.settings.items()}

    cross = {"model.cross_positions": True}
    wider = cross | {"model.dim": 192, "model.ffn_dim": 768, "model.decoder_layers": 4}
    light = {"model.dropout": 0.15, "optim.weight_decay": 0.1}
    heavy = {"model.dropout": 0.3, "optim.weight_decay": 0.24}
    assert best_for(1_200_000, {}) == wider | light | {"train.default_epochs": 22}
    assert best_for(1_200_000, {"train.max_epochs": 12}) == wider | light
    assert best_for(460_000, {}) == wider | heavy | {"train.default_epochs": 27}
    assert best_for(460_000, {}, keeps_width=True) == cross | {"train.default_epochs": 27}
    assert best_for(80_000, {}) == cross | {"train.consistency": 1}
    assert sizes_of(best_for(20_000_000, {})) == (512, 2048, 6)
    of_auto = {"model.dim": 192, "model.ffn_dim": 512, "model.decoder_layers": 2}
    of_auto |= {"model.dropout": 0.1, "optim.weight_decay": 0.1}
    assert best_for(1_200_000, {"train.max_epochs": 2}) == cross | of_auto
    assert best_for(80_000, {"train.max_epochs": 2}) == cross | {"train.consistency": 0}
    assert best_for(80_000, {"train.max_epochs": 2, "model.dropout": 0}) == cross


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({}, (192, 768, 0.3)),
        ({"model.dropout": 0.1}, (192, 768, 0.1)),
        ({"model.encoder_layers": 2}, (192, 768, 0.3)),
        ({"model.dim": 64}, (64, 256, 0.2)),
        ({"model.ffn_dim": 512}, (128, 512, 0.2)),
        ({"model.heads": 64}, (128, 256, 0.2)),
    ],
)
def test_best_leaves_a_width_that_the_user_began_to_set(corpora, monkeypatch, settings, shape):
    monkeypatch.setattr(best, "SMALL", 0)
    monkeypatch.setattr(from_scratch, "SMALL", 0)
    config, _ = run_auto(corpora / "subwords", settings, "best")
    assert (config.model.dim, config.model.ffn_dim, config.model.dropout) == shape
    rate_and_decay = (0.0058, 0.24) if config.model.dim == 192 else (0.012, 0.12)
    assert (config.optim.lr, config.optim.weight_decay) == rate_and_decay
    assert config.model.decoder_layers == 4


def test_best_says_how_long_a_run_must_be_for_its_regularisation(corpora):
    given = fitted(read_settings("best", {"train.max_minutes": 60}), corpora / "subwords")
    assert given.reasons[-1].startswith("train.consistency=0.0: ")
    assert given.reasons[-1].endswith("100 epochs; give train.max_epochs beside the minutes")


def test_best_adapts_the_schedule_to_its_length_and_keeps_the_users(corpora, monkeypatch):
    monkeypatch.setattr(best, "SMALL", 0)
    auto, _ = run_auto(corpora / "subwords")
    longer, _ = run_auto(corpora / "subwords", preset="best")
    assert longer.train.default_epochs == int(1.5 * auto.train.default_epochs)
    assert longer.train.validate_every > auto.train.validate_every
    for limit in ("train.max_epochs", "train.default_epochs"):
        limited, _ = run_auto(corpora / "subwords", {limit: 5}, "best")
        assert limited.train.epoch_limit == 5


@pytest.mark.parametrize(("mono_lines", "dropout"), [(10, 0.2), (400, 0.1)])
def test_much_monolingual_text_lowers_the_dropout(text, tmp_path, monkeypatch, mono_lines, dropout):
    monkeypatch.setattr(from_scratch, "MODEST", 3_000)
    sources, targets = (read_lines(path) for path in text["train"])
    pairs = [write_lines(tmp_path / "en", sources[:60]), write_lines(tmp_path / "de", targets[:60])]
    mono = write_lines(tmp_path / "mono", targets[60 : 60 + mono_lines])
    prepare(
        Corpus(pairs, langs="en:de"),
        out=tmp_path / "data",
        mono=Corpus([mono], langs="de"),
        dev_size=0,
        vocab_size=400,
    )
    config, printed = run_auto(tmp_path / "data")
    assert config.model.dropout == dropout and "model.dropout" in printed


@pytest.mark.parametrize("tokens", [1_000, 4_000, 400_000])
def test_the_gate_gets_batches_that_leave_it_a_choice(tokens):
    chosen = chosen_for(tokens, {"gate.enabled": True})
    assert 4 * chosen["train.batch_tokens"] <= chosen["train.update_tokens"] <= tokens / 4
