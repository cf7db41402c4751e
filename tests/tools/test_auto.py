"""`prepare` and `train` fit themselves to the data."""

import random

import pytest
import yaml

from tests.helpers import assert_same_run, interrupt, micro, read_lines, write_lines
from transformer.config import load_config
from transformer.data.dataset import DataSet
from transformer.runs.advice import advice
from transformer.runs.progress import Progress
from transformer.tasks.auto import writing
from transformer.tasks.auto.facts import CorpusFacts
from transformer.training.update.accumulator import Accumulator

SOUNDS = {"a": "aː", "b": "b", "e": "ɛ", "i": "i", "n": "n", "o": "ɔ̃", "s": "ʃ"}


def prepared(h5nmt, tmp_path, rows, *flags, dev=None):
    files = [
        write_lines(tmp_path / name, each)
        for name, each in (("a.tsv", rows[10:]), ("b.tsv", dev or rows[:10]))
    ]
    out = tmp_path / "data"
    log = h5nmt("prepare", "--train", files[0], "--dev", files[1], "--out", out, *flags).err
    with DataSet(out) as data:
        return out, data.vocabularies, log


def spellings():
    rng = random.Random(0)
    words = {"".join(rng.choices(list(SOUNDS), k=rng.randint(3, 9))) for _ in range(300)}
    return [f"{word}\t{' '.join(SOUNDS[letter] for letter in word)}" for word in sorted(words)]


def pieces(vocabulary, line):
    return [vocabulary.pieces[index] for index in vocabulary.encode([line])[0][:-1]]


def started(h5nmt, data, run, settings=None):
    result = h5nmt("train", data, "--out", run, *micro(settings, preset=None))
    return result.err, load_config(run / "config.yaml")


def test_single_words_get_characters_and_accuracy_and_phonemes_stay_whole(h5nmt, tmp_path):
    data, vocabularies, log = prepared(h5nmt, tmp_path, spellings())
    assert "most sources are single words" in log
    assert pieces(vocabularies.sides[0], "base") == list("▁base")
    assert pieces(vocabularies.target, "b ɔ̃ n") == ["▁b", "▁ɔ̃", "▁n"]
    log, config = started(h5nmt, data, tmp_path / "run")
    assert config.validation.metric == "accuracy" and not config.train.subword_dropout
    assert "auto: validation.metric=accuracy: a single word" in log


def test_characters_can_be_asked_for_and_digits_stay_apart(h5nmt, tmp_path):
    rows = [f"room {2020 + n % 3} is free\tRaum {2020 + n % 3} ist frei" for n in range(200)]
    _, vocabularies, log = prepared(h5nmt, tmp_path, rows)
    assert "pieces (--vocab-size), as the text has" in log
    assert pieces(vocabularies.target, "Raum 2021") == ["▁Raum", "▁", *"2021"]
    _, vocabularies, _ = prepared(h5nmt, tmp_path, rows, "--tokenizer", "char", "--force")
    assert pieces(vocabularies.target, "ist 2") == list("▁ist▁2")


def test_the_default_holds_any_alphabet(h5nmt, tmp_path):
    lines = ["".join(chr(0x4E00 + 10 * row + at) for at in range(10)) for row in range(830)]
    data, vocabularies, _ = prepared(h5nmt, tmp_path, [f"{line}\t{line[::-1]}" for line in lines])
    assert len(vocabularies.target) > 8200
    with DataSet(data) as opened:
        facts = CorpusFacts.measure(opened, can_augment=True)
    assert not facts.single_words and facts.target_words == 10


def test_choices_are_explained_stored_overridden_and_kept(h5nmt, text, tmp_path, monkeypatch):
    sources, targets = map(read_lines, text["train"])
    rows = [f"{a}\t{b}" for a, b in zip(sources, targets, strict=True)]
    dev = [f"{sources[n]} {sources[n + 1]}\t{targets[n]} {targets[n + 1]}" for n in range(9)]
    data, *_ = prepared(h5nmt, tmp_path, rows, dev=dev)
    own = {"model.dropout": 0.05}
    log, config = started(h5nmt, data, tmp_path / "unbroken", own)
    assert config.train.join_pairs and config.validation.metric == "chrf"
    assert config.model.dropout == 0.05 and "model.dropout=" not in log
    stored = (tmp_path / "unbroken" / "config.yaml").read_text()
    reasons = [line for line in log.splitlines() if line.startswith("auto: ")]
    assert len(reasons) > 4 and all(f"# {reason}\n" in stored for reason in reasons)

    interrupt(monkeypatch, Accumulator, "accumulate", call=5)
    h5nmt("train", data, "--out", tmp_path / "run", *micro(own, preset=None), status=143)
    monkeypatch.setattr(writing, "SMALL", 0)  # a later h5nmt, with other rules
    started(h5nmt, data, tmp_path / "run", own)
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")
    assert (tmp_path / "run" / "config.yaml").read_text() == stored


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [("Mali", "Mali", 0.5), ("Mali", "Land", 0), ("Lima", "Lima", 0)],
)
def test_copying_is_practised_where_references_repeat_new_words(
    h5nmt, tmp_path, source, target, expected
):
    rows = [f"we leave Lima at {n}\twir verlassen Lima um {n}" for n in range(60)]
    dev = [f"we leave {source} at {n}\twir verlassen {target} um {n}" for n in range(60, 69)]
    log, config = started(h5nmt, prepared(h5nmt, tmp_path, rows, dev=dev)[0], tmp_path / "run")
    assert config.train.new_words == expected and config.decode.length_penalty == 1.8
    assert ("50% of the dev words are new and must be copied" in log) == bool(expected)


@pytest.mark.parametrize("tokens", [3, 1000, 400_000, 10**7, 10**9])
@pytest.mark.parametrize("own", [{}, {"optim.name": "adamw"}, {"gate.enabled": True}])
def test_the_rules_give_valid_settings_at_any_size(tokens, own):
    facts = CorpusFacts(tokens, 512, length_ratio=1.8, has_dev=True)
    chosen = {
        k: v for choice in writing.with_source(facts, own) for k, v in choice.settings.items()
    }
    config = load_config("auto", yaml.safe_load(yaml.safe_dump(chosen)) | own)
    assert config.train.update_tokens <= tokens and config.train.batch_tokens <= 4096
    assert config.optim.lr <= (0.004 if "optim.name" in own else 0.016)
    assert (config.model.dim == 512) == (tokens >= 10**7)


def test_a_gated_run_is_planned_by_the_gates_usual_update_and_not_by_its_cap():
    facts = CorpusFacts(1_228_800, 512, length_ratio=1.8, has_dev=True)
    chosen = [choice.settings for choice in writing.with_source(facts, {"gate.enabled": True})]
    (every,) = (each["train.validate_every"] for each in chosen if "train.validate_every" in each)
    assert every == 500  # a twelfth of 15 epochs, each of 400 updates of 12 * 256 tokens


def test_fine_tuning_takes_small_steps(h5nmt, trained, tmp_path):
    flags = ["--set", f"train.init_from={trained}", "train.max_updates=1", "device=cpu"]
    h5nmt("train", trained.parent / "data", "--out", tmp_path, *flags)
    assert load_config(tmp_path / "config.yaml").optim == load_config("finetune").optim


@pytest.mark.parametrize(
    ("merits", "losses", "expected"),
    [
        ([1, 3, 2], [7.0, 6.7, 8.1], "overfits: the dev loss rose from 6.700 at update 2"),
        ([1, 2, 3], [4.0, 3.0, 2.5], "still improving"),
        ([1, 2, 3], [4.0, 3.0, 2.99], None),
        ([1, 2], [4.0, 3.0], None),
    ],
)
def test_a_finished_run_says_what_to_try(merits, losses, expected):
    progress = Progress(validations=list(zip(range(1, 4), merits, losses, strict=False)))
    found = advice(progress, "train.max_minutes", has_dropout=False)
    assert not found or ("train.max_minutes" in found and "dropout" not in found)
    assert expected in found if expected else found is None


def test_the_log_estimates_the_time_and_gives_the_advice(fit):
    log = fit(
        {"train.validate_every": 4, "optim.schedule": "constant", "validation.metric": "loss"}
    ).err
    assert "about 1 min of training left" in log and "still improving" in log
    assert "try a higher train.max_updates" in log
