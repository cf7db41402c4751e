"""A translation memory, through the commands."""

import json

import numpy as np
import pytest

from tests.helpers import (
    MICRO,
    assert_same_run,
    assert_same_updates,
    interrupt,
    read_lines,
    rows,
    weights,
    write_lines,
)
from tests.tools.test_ranks import run_ranks
from transformer import InputError, Translator, prepare, train
from transformer.backends.executor import Executor
from transformer.data.dataset import DataSet
from transformer.memory.lookup import MemoryLookup
from transformer.memory.matches import MatchTable
from transformer.storage.hdf5 import Reader

RETRIEVER = {key: value for key, value in MICRO.items() if "decode" not in key}
RETRIEVER |= {"train.update_tokens": 1, "train.batch_tokens": 300, "train.max_updates": 100}
NEW = "a line that nobody has seen", "eine Zeile für sich"


@pytest.fixture(scope="module")
def remembered(text, tmp_path_factory):
    """Each pair twice, so that an example could find itself in a copy."""
    out = tmp_path_factory.mktemp("remembered")
    sides = [write_lines(out / path.name, read_lines(path)[:200] * 2) for path in text["train"]]
    prepare(sides, text["dev"], out / "data", vocab_size=400, batch_tokens=128, memory=True)
    return out / "data"


@pytest.fixture(scope="module")
def run(remembered):
    return train(remembered, remembered.parent / "run", "tiny", MICRO).parent


@pytest.fixture(scope="module")
def retriever(remembered):
    return train(remembered, remembered.parent / "retriever", "retriever", RETRIEVER).parent


@pytest.fixture(scope="module")
def learning(retriever):
    settings = {"memory.retriever": str(retriever), "memory.train_retriever": True}
    return settings | {"memory.reindex_every": 2, "train.max_updates": 5}


@pytest.fixture(scope="module")
def learned(remembered, learning):
    return train(remembered, remembered.parent / "learned", "tiny", MICRO | learning).parent


def matches_of(h5nmt, run, line, *flags):
    return json.loads(h5nmt("translate", run, "--json", *flags, stdin=line).out)["matches"]


def test_no_example_retrieves_itself(remembered, learned):
    with DataSet(remembered) as data, Reader(max(learned.glob("states/*.h5"))) as state:
        memory, own = data.memory, data.train.entries_of_examples()
        stored = [
            ids for at in range(len(data.train)) for ids in data.train.batch(at)[1].to_lists()
        ]
        assert stored == data.vocabularies.target.encode([memory.targets[entry] for entry in own])
        for file, texts in ((data.train.file, memory.sources), (state, memory.targets)):
            entries, texts = MatchTable.read(file, len(own), memory).entries, np.array(texts)
            assert (entries[:, 0] >= 0).mean() > 0.9
            assert not ((texts[entries] == texts[own, None]) & (entries >= 0)).any()


def test_the_memory_travels_with_the_model(h5nmt, run, text, tmp_path):
    source, target = (read_lines(path)[0] for path in text["train"])
    h5nmt("average", run / "best.h5", run / "last.h5", "--out", model := tmp_path / "alone.h5")
    best, second = matches_of(h5nmt, model, source)
    assert best == {"source": source, "target": target, "score": 1} and second["score"] < 1
    assert matches_of(h5nmt, model, source, "--no-memory") == []


def test_files_add_entries_and_the_newest_wins(h5nmt, run, tmp_path):
    sides = [write_lines(tmp_path / name, [line, ""]) for name, line in zip("ab", NEW, strict=True)]
    table = write_lines(tmp_path / "tm.csv", ["de,en", f"neuer,{NEW[0]}"])
    older, newer = ["--memory", *sides], ["--memory", table, "--columns", "en,de"]
    assert matches_of(h5nmt, run, NEW[0], *older, *newer)[0]["target"] == "neuer"
    assert matches_of(h5nmt, run, NEW[0], *newer, *older)[0]["target"] == NEW[1]
    assert "1 line left out of the memory" in h5nmt("translate", run, *older).err
    assert "also an input" in h5nmt("translate", run, *older, "-o", sides[1], status=2).err


def test_a_correction_serves_the_next_line(run):
    translator = Translator.load(run)
    (before,) = translator.score([NEW[0]], [NEW[1]])
    translator.remember(*NEW)
    assert translator.search([NEW[0]])[0][0].matches[0].target == NEW[1]
    assert translator.score([NEW[0]], [NEW[1]])[0].score > before.score + 1
    with pytest.raises(InputError, match="an empty side"):
        translator.remember(NEW[0], " ")


def test_an_exact_match_comes_back_verbatim_with_its_tags(h5nmt, run, tmp_path):
    source = '<source>Open the <g id="1">big</g> file</source>'
    target = 'Die <g id="1">dicke</g> Datei aufmachen'
    memory = write_lines(
        tmp_path / "tm.xlf",
        [
            '<xliff version="1.2"><file source-language="en" target-language="de"><body>',
            f'<trans-unit id="1">{source}<target state="final">{target}</target></trans-unit>',
            f'<trans-unit id="2">{source}</trans-unit></body></file></xliff>',
        ],
    )
    h5nmt("translate", run, "--memory", memory, "-i", memory, "-o", tmp_path / "out.xlf")
    assert (tmp_path / "out.xlf").read_text().count(f">{target}</target>") == 2

    translator = Translator.load(run)
    translator.remember("We go.", "Los %!")
    translator.remember("You stay.", "Bleib.")
    assert translator.translate(["We  go. You stay."]) == ["Los %! Bleib."]
    assert "Halt" in translator.translate(["You stay."], glossary={"stay": "Halt"})[0]
    assert translator.translate(["We go."], protect=False) != ["Los %!"]


def test_matches_do_not_count_for_the_filters(h5nmt, text, tmp_path):
    long = write_lines(
        tmp_path / "long.tsv", [f"{read_lines(text['train'][0])[0]}\t{'lang ' * 99}"]
    )
    command = "prepare", "--train", *text["train"], "--dev", *text["dev"], "--max-ratio", 1.5
    plain = h5nmt(*command, "--out", tmp_path / "plain").lines
    with_memory = h5nmt(*command, "--out", tmp_path / "data", "--memory", long).lines
    kept = int(plain[0].split()[1])
    assert with_memory[2] == f"memory: {kept + 1} entries" and 0 < kept < 600
    assert with_memory[0].partition("(")[0] == plain[0].partition("(")[0]
    assert "up to date" in h5nmt(*command, "--out", tmp_path / "data", "--memory", long).err
    assert "other data" in h5nmt(*command, "--out", tmp_path / "data", "--memory", status=2).err


def test_answers_to_the_dev_set_in_the_memory_are_told(h5nmt, text, tmp_path):
    flags = "--train", *text["test"], "--dev", *text["dev"], "--memory-targets", text["dev"][1]
    assert "the answer to 12 example(s)" in h5nmt("prepare", *flags, "--out", tmp_path / "d").err


def test_a_retriever_learns_and_writes_no_text(h5nmt, retriever):
    assert rows(retriever, "validation")[-1]["accuracy"] > 50
    assert "a model for retrieval" in h5nmt("translate", retriever, status=2).err


def test_target_text_alone_serves_a_model_with_a_retriever(h5nmt, run, learned, tmp_path):
    flags = "--no-memory", "--memory-targets", write_lines(tmp_path / "plain.de", [NEW[1]])
    ((source, target, _),) = (each.values() for each in matches_of(h5nmt, learned, NEW[0], *flags))
    assert (source, target) == ("", NEW[1])
    assert "needs both sides" in h5nmt("translate", run, *flags, status=2).err


def test_by_default_a_line_gets_the_matches_that_training_got(fit, remembered, retriever):
    """A retriever that drifts finds worse matches, with other scores, than the model knows."""
    settings = {"memory.retriever": str(retriever), "memory.reindex_every": 2}
    result = fit(settings | {"train.max_updates": 3, "train.pack_tokens": 999}, data=remembered)
    assert result.err.count("indexing the memory") == 1
    assert "reindex_every has no effect without memory.train_retriever" in result.err
    assert "path: packed passes" in result.err
    after = weights(result.run / "last.h5")
    for name, before in weights(retriever / "best.h5").items():
        assert np.array_equal(after[f"retriever.{name}"], before)


def test_the_retriever_goes_on_learning_at_a_lower_rate(retriever, learned):
    before = weights(retriever / "best.h5")
    after = weights(learned / "last.h5")
    changes = [np.abs(after[f"retriever.{name}"] - old).max() for name, old in before.items()]
    assert 0 < max(changes) < MICRO["optim.lr"]


@pytest.mark.parametrize("stop", [(Executor, "learn", 4), (MemoryLookup, "nearest", 2)])
def test_a_run_that_rebuilds_its_index_resumes_bit_for_bit(
    fit, remembered, learning, learned, monkeypatch, stop
):
    interrupt(monkeypatch, *stop)
    assert rows(fit(learning, data=remembered, status=143).run)
    resumed = fit(learning, data=remembered)
    assert "indexing the memory at update 4" in resumed.err
    assert_same_run(resumed.run, learned)


def test_two_ranks_share_the_indexing_and_make_the_same_updates(
    remembered, learning, learned, tmp_path
):
    run_ranks(2, remembered, tmp_path, learning)
    assert_same_updates(tmp_path, learned, tolerance=0.01)


def test_the_gate_and_a_stop_combine_with_fuzzy_matches(fit, remembered, monkeypatch):
    settings = {"gate.enabled": True, "train.update_tokens": 600, "train.max_updates": 3}
    unbroken = fit(settings, "unbroken", remembered).run
    interrupt(monkeypatch, Executor, "learn", call=4)
    assert rows(fit(settings, data=remembered, status=143).run, None)
    assert_same_run(fit(settings, data=remembered).run, unbroken)


def test_a_card_makes_the_cpus_updates(fit, remembered, gpu):
    exact = {"model.dropout": 0, "optim.name": "adamw", "train.max_updates": 2}
    on_card = fit(exact | {"device": "cuda", "train.compile": False}, "card", remembered)
    assert "path: packed passes, CUDA graphs" in on_card.err
    assert_same_updates(on_card.run, fit(exact, data=remembered).run, tolerance=0.05)


def test_what_cannot_work_says_so(h5nmt, fit, run, trained, remembered, text, tmp_path):
    flags = "--format", "ctranslate2", "--out", tmp_path / "out"
    assert "translation memory" in h5nmt("export", run, *flags, status=2).err
    assert "prepare --memory" in h5nmt("translate", trained, "--memory", *text["dev"], status=2).err
    assert "join_pairs" in fit({"train.join_pairs": 0.5}, data=remembered, status=2).err
    assert "no retriever" in fit({"memory.retriever": str(run)}, data=remembered, status=2).err
    assert "prepared without --memory" in fit({"memory.matches": 3, "train.max_updates": 1}).err
    flags = "--out", tmp_path / "retriever", "--config", "tiny", "--set", "model.kind=retriever"
    assert "--config retriever" in h5nmt("train", remembered, *flags, status=2).err
