import json
import signal
from functools import partial

import pytest
from sacrebleu import sentence_chrf

from tests.helpers import (
    assert_same_run,
    contents,
    interrupt,
    read_lines,
    same_weights,
    write_lines,
)
from transformer import Corpus, Translator, prepare
from transformer.config import load_config
from transformer.data.dataset import DataSet, StoredCorpus
from transformer.distillation import sources, student_data
from transformer.distillation.teacher import Teacher
from transformer.model.file import Model, load_model
from transformer.tasks.auto import best
from transformer.training.trainer import Trainer
from transformer.translation import timing

QUICK = ["--set", "train.max_updates=2", "decode.max_length=4", "device=cpu", "precision=fp32"]


@pytest.fixture(scope="module")
def pairs(text, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    return [write_lines(folder / path.name, read_lines(path)[:20]) for path in text["train"]]


@pytest.fixture(scope="module")
def few(text, pairs, tmp_path_factory):
    """Data with another vocabulary than the teacher's."""
    out = tmp_path_factory.mktemp("few")
    prepare(pairs, text["dev"], out, vocab_size=400, batch_tokens=32)
    return out


@pytest.fixture
def distill(h5nmt, trained, few, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PART_LINES", 5)
    monkeypatch.setattr(timing, "SINGLE_LINES", 1)

    def run(*flags, teachers=(trained,), data=few, out="student", status=0):
        arguments = [*teachers, "--data", data, "--out", tmp_path / out, *QUICK, *flags]
        return h5nmt("distill", *arguments, status=status)

    return run


def student_pairs(run):
    with DataSet(run / "distilled" / "data") as data:
        return [pair for block in data.train.decoded() for pair in zip(*block, strict=True)]


def changed_teacher(trained, path, **info):
    model = load_model(trained)
    Model(model.network, model.info.model_copy(update=info)).save(path)
    return path


def test_the_student_learns_the_closest_candidates_and_is_compared(
    distill, h5nmt, trained, text, pairs, tmp_path
):
    first, second, third = read_lines(text["test"][0])[:3]
    in_dev = read_lines(text["dev"][0])[0]
    mono = write_lines(tmp_path / "mono", [first, " ", in_dev, f"{second} {third}", "word " * 300])
    result = distill("--mono", mono, "--json")
    run = tmp_path / "student"

    teacher = Translator.load(trained)
    lines, references = map(read_lines, pairs)
    closest = [
        max((each.text for each in n_best), key=lambda text: sentence_chrf(text, [reference]).score)
        for n_best, reference in zip(teacher.search(lines, nbest=5), references, strict=True)
    ]
    assert closest != teacher.translate(lines) and closest != references
    lines += [first, second, third]
    assert student_pairs(run) == list(
        zip(lines, closest + teacher.translate(lines[-3:]), strict=True)
    )
    assert (
        "1 line with a source of a dev or test set left out (the first is at line 3)" in result.err
    )
    assert "1 line with a source of over 256 tokens left out" in result.err

    figures = json.loads(result.out)
    evaluated = h5nmt("evaluate", trained, "-i", text["dev"][0], "--ref", text["dev"][1], "--json")
    assert figures["teacher"]["bleu"] == {"dev": pytest.approx(json.loads(evaluated.out)["bleu"])}
    assert figures["student"]["megabytes"] == (run / "best.h5").stat().st_size / 1e6
    assert [side["beam"] for side in figures.values()] == [5, 1]
    assert load_config(run / "config.yaml").model.dim == 32  # no wider than the teacher
    assert sorted(path.name for path in (run / "distilled").iterdir()) == ["data", "inputs.json"]


def test_a_stopped_distillation_goes_on_to_the_same_result(
    distill, trained, text, pairs, tmp_path, monkeypatch
):
    prepare(pairs, text["dev"], tmp_path / "data", vocab_from=trained, batch_tokens=32)
    quick = changed_teacher(trained, tmp_path / "teacher.h5", keeps_numbers=False)
    distill = partial(distill, teachers=[quick], data=tmp_path / "data")
    distill(out="straight")
    with monkeypatch.context() as patch:
        interrupt(patch, student_data, "_store_targets", call=3)
        distill(status=128 + signal.SIGTERM)
    damaged, kept = sorted((tmp_path / "student" / "distilled" / "parts").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:100])

    stored = []
    store = student_data._store_targets
    monkeypatch.setattr(
        student_data, "_store_targets", lambda path, ids: stored.append(path) or store(path, ids)
    )
    with monkeypatch.context() as patch:
        interrupt(patch, Trainer, "save", call=1)
        distill(status=128 + signal.SIGTERM)
    assert damaged in stored and kept not in stored
    # With the teacher's vocabulary and width, a student starts from the teacher's weights.
    assert same_weights(
        tmp_path / "student" / "states" / "update-000000000.h5", trained / "best.h5"
    )

    stored.clear()
    title, teacher, student = distill().lines
    assert not stored
    assert title.split()[:4] == ["model", "beam", "dev", "BLEU"]
    assert teacher.startswith("teacher") and student.startswith("student")
    assert student_pairs(tmp_path / "student") == student_pairs(tmp_path / "straight")
    assert_same_run(tmp_path / "student", tmp_path / "straight")


def test_changed_inputs_are_refused_and_nothing_is_lost(
    distill, trained, data, text, tmp_path, monkeypatch
):
    mono = write_lines(tmp_path / "mono", read_lines(text["test"][0])[:2])
    with monkeypatch.context() as patch:
        interrupt(patch, student_data, "_store_targets", call=2)
        distill("--mono", mono, status=128 + signal.SIGTERM)
    before = contents(tmp_path / "student")

    earlier = min((trained / "models").iterdir())
    assert "another teacher" in distill("--mono", mono, teachers=[earlier], status=2).err
    assert "another teacher" in distill("--mono", mono, teachers=[trained, earlier], status=2).err
    assert "other --data" in distill("--mono", mono, data=data, status=2).err
    assert "other --mono text" in distill(status=2).err
    write_lines(mono, read_lines(text["test"][0])[:3])
    assert "other --mono text" in distill("--mono", mono, status=2).err
    assert contents(tmp_path / "student") == before


def test_the_preset_best_leaves_a_students_width(distill, h5nmt, tmp_path, monkeypatch):
    monkeypatch.setattr(best, "SMALL", 0)
    monkeypatch.setattr(best, "SHORTEST_RUN", 0)
    distill(out="auto")
    data = tmp_path / "auto" / "distilled" / "data"
    h5nmt("train", data, "--out", tmp_path / "best", "--config", "best", *QUICK)
    usual, better = (load_config(tmp_path / run / "config.yaml").model for run in ("auto", "best"))
    assert better.cross_positions
    assert (better.dim, better.ffn_dim) == (usual.dim, usual.ffn_dim)


def test_the_student_handles_text_as_its_teacher_does_and_is_exported(
    distill, h5nmt, trained, text, pairs, tmp_path
):
    pytest.importorskip("ctranslate2")
    facts = {"source_lang": "en", "target_lang": "fr", "keeps_numbers": False, "tokenize": "intl"}
    teacher = changed_teacher(trained, tmp_path / "teacher.h5", **facts)
    tagged = tmp_path / "tagged"
    corpora = [Corpus(pairs), Corpus(pairs, "<bt>")]
    prepare(corpora, text["dev"], tagged, vocab_size=400, source_prefix="say: ")
    distill(teachers=[teacher, teacher], data=tagged)

    learned = student_pairs(tmp_path / "student")
    assert learned[20][0] == f"say: <bt> {read_lines(pairs[0])[0]}"
    # The teacher knows neither the prefix nor the tag, and was given neither.
    assert [target for _, target in learned[:20]] == [target for _, target in learned[20:]]
    info = load_model(tmp_path / "student").info
    assert {key: getattr(info, key) for key in facts} == facts
    h5nmt("export", tmp_path / "student", "--format", "ctranslate2", "--out", tmp_path / "export")


def test_each_direction_is_taught_in_that_direction(distill, fit, trained, pairs, tmp_path):
    few_pairs = [write_lines(tmp_path / path.name, read_lines(path)[:4]) for path in pairs]
    corpus = Corpus(few_pairs, langs="en:de")
    noisy = Corpus(few_pairs[1:], langs="de")
    data = tmp_path / "both"
    dev = [write_lines(tmp_path / f"dev{path.suffix}", read_lines(path)[-2:]) for path in pairs]
    prepare(
        corpus, Corpus(dev, langs="en:de"), data, mono=noisy, both_ways=True, vocab_from=trained
    )
    assert "not trained with --langs" in distill(data=data, status=2).err
    settings = {"train.init_from": str(trained), "train.max_updates": 1, "optim.lr": 1e-6}
    settings |= {"model.dim": 32, "model.ffn_dim": 64, "decode.beam": 1, "decode.max_length": 40}
    teacher = fit(settings, data=data).run
    refusal = distill("--mono", pairs[0], teachers=[teacher], data=data, status=2)
    assert "several directions" in refusal.err

    figures = json.loads(distill("--json", teachers=[teacher], data=data).out)
    assert list(figures["student"]["bleu"]) == ["dev.en-de", "dev.de-en"]
    assert Translator.load(tmp_path / "student").directions == [("en", "de"), ("de", "en")]
    translator = Translator.load(teacher)
    expected = [
        (f"<2{target}> {line}", translator.translate([line], target_lang=target)[0])
        for path, target in zip(few_pairs, ("de", "en"), strict=True)
        for line in read_lines(path)
    ]
    assert student_pairs(tmp_path / "student") == expected


def test_a_cut_off_translation_is_not_taught(trained, few, pairs, tmp_path, distill):
    decode = load_model(trained).info.decode
    short = changed_teacher(
        trained, tmp_path / "short.h5", decode=decode.model_copy(update={"max_length": 1})
    )
    assert "nothing to teach" in distill(teachers=[short], status=2).err

    with DataSet(few) as data:
        teacher = Teacher([short], data, load_config())
        assert teacher.targets(read_lines(pairs[0])[:2], None, StoredCorpus()) == [None, None]


def test_what_cannot_be_distilled_is_refused_before_any_work(
    distill, fit, trained, few, text, pairs, drafted_data, tmp_path
):
    def refusal(*flags, **options):
        error = distill(*flags, **options, status=2).err
        assert not list((tmp_path / "student").rglob("*.h5"))
        return error

    def prepared(name, corpus=pairs, dev=text["dev"], **options):
        prepare(corpus, dev, tmp_path / name, vocab_size=400, **options)
        return tmp_path / name

    assert "did you mean 'model.dim'" in refusal("--set", "model.dimm=8")
    assert "model.kind" in refusal("--set", "model.kind=decoder-only")
    assert "several sources" in refusal(data=drafted_data)
    assert "no dev set" in refusal(data=prepared("devless", dev=None, dev_size=0))
    assert "task language" in refusal(data=prepared("lm", pairs[1], pairs[1], task="language"))
    cut = [pairs[0], write_lines(tmp_path / "cut", ["a@@ b c"] * 20)]
    assert "cut into subwords" in refusal(data=prepared("bpe", cut, cut, tokenizer="words"))
    assert "no line to translate" in refusal("--mono", write_lines(tmp_path / "blank", [" "]))
    assert "its direction" in refusal(data=prepared("reversed", pairs[::-1], text["dev"][::-1]))

    french = changed_teacher(trained, tmp_path / "french.h5", target_lang="fr")
    german = prepared("german", target_lang="de")
    assert "target language fr" in refusal(teachers=[french], data=german)
    with_memory = fit({"train.max_updates": 1}, data=prepared("memory", memory=True)).run
    assert "translation memory" in refusal(teachers=[with_memory])

    before = contents(with_memory)
    assert "not from 'h5nmt distill'" in refusal(out="run")
    assert contents(with_memory) == before
