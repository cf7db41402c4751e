"""Scores that do not mislead."""

import json

import pytest
import sacrebleu

from tests.helpers import read_lines, rows, write_lines
from transformer.evaluation import metrics

OWN_CODE = """
from transformer import register

@register("metric", "same_start")
def same_start(hypotheses, references):
    return sum(h[:9] == r[:9] for h, r in zip(hypotheses, references[-1])) / len(hypotheses)

@register("rule", "no_wir")
def no_wir(log_probs, tokens, pieces):
    log_probs[:, :, pieces.index("▁Wir")] = -float("inf")
"""


@pytest.fixture
def evaluate(h5nmt, trained, text):
    def run(*flags, source=text["test"][0], status=0):
        flags = "--no-protect", *flags  # mending this model's numbers takes most of a search
        result = h5nmt("evaluate", trained, "-i", source, "--json", *flags, status=status)
        result.report = json.loads(result.out or "{}")
        result.scores = [result.report.get(name) for name in ("bleu", "chrf", "ter")]
        return result

    return run


@pytest.fixture(scope="module")
def own_code(tmp_path_factory):
    return ["--import", write_lines(tmp_path_factory.mktemp("own") / "scores.py", [OWN_CODE])]


def test_blank_references_are_absent(evaluate, text, tmp_path):
    sources, targets = map(read_lines, text["test"])
    half = write_lines(tmp_path / "half", [line * (n % 2) for n, line in enumerate(targets)])
    alone, both = evaluate("--ref", text["test"][1]), evaluate("--ref", half, text["test"][1])
    assert both.scores == alone.scores and "nrefs:var" in both.report["signature"]

    gaps = evaluate("--ref", half)
    assert "15 line(s) have a blank reference and no other (the first is line 1)" in gaps.err
    kept = [write_lines(tmp_path / n, x[1::2]) for n, x in (("en", sources), ("de", targets))]
    assert gaps.scores == evaluate("--ref", kept[1], source=kept[0]).scores
    assert "no lines with a ref" in evaluate("--ref", write_lines(half, [""] * 30), status=2).err


def test_blank_references_are_absent_in_validation(h5nmt, fit, trained, text, tmp_path):
    source, target = text["dev"]
    half = write_lines(tmp_path / "half", [x * (n % 2) for n, x in enumerate(read_lines(target))])
    start = {"train.init_from": str(trained), "model.dim": 32, "model.ffn_dim": 64}
    found = []
    for name, references in (("one", [target]), ("two", [half, target])):
        flags = ["--dev", source, *references, "--vocab-from", trained, "--out", tmp_path / name]
        h5nmt("prepare", "--train", *text["train"], *flags)
        settings = start | {"train.max_updates": 1, "validation.metric": "ter"}
        row = rows(fit(settings, f"{name}.run", tmp_path / name).run, "validation")[-1]
        found.append([row[key] for key in ("bleu", "ter", "loss")])
    assert found[0] == found[1]


def test_metrics_are_chosen(evaluate, h5nmt, trained, text, tmp_path, own_code):
    references, out = read_lines(text["test"][1]), tmp_path / "out"
    flags = ["--ref", text["test"][1], *own_code, "--metrics", "chrF++", "accuracy", "same_start"]
    report, hypotheses = evaluate(*flags, "-o", out).report, read_lines(out)
    assert set(report) == {"chrf++", "accuracy", "same_start", "length_ratio", "signatures"}
    assert report["chrf++"] == sacrebleu.corpus_chrf(hypotheses, [references], word_order=2).score
    assert report["accuracy"] == 100 * sum(map(str.__eq__, hypotheses, references)) / 30
    assert 0 < report["same_start"] <= 1

    perfect = evaluate(*flags, "--baseline-text", text["test"][1]).report
    assert perfect["baseline"]["accuracy"] == 100 and perfect["p_values"]["accuracy"] < 0.01
    assert set(evaluate(*flags, "--baseline-text", out).report["p_values"].values()) == {1}
    shown = h5nmt("evaluate", trained, "-i", text["test"][0], "--no-protect", *flags).lines
    assert [line.split()[0] for line in shown] == ["chrF++", "accuracy", "same_start"]
    assert "known: bleu, chrf, chrf++, ter, accuracy" in evaluate(*flags, "blue", status=2).err


def test_slow_ter_is_announced_and_done_once(evaluate, text, tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "SLOW_TER_WORDS", 12)
    baseline = write_lines(tmp_path / "baseline", ["Wort " * 40, *["Wort"] * 29])
    said = evaluate("--ref", text["test"][1], "--baseline-text", baseline).err
    assert said.count("line of 40 words") == 1 and "--metrics" in said


def test_korean_is_told_why_it_has_no_mecab(evaluate, tmp_path):
    korean = write_lines(tmp_path / "ko", ["오늘은 날씨가 좋아서 공원에 갑니다."] * 30)
    assert "sacrebleu[ko]" in evaluate("--ref", korean, "--target-lang", "ko").err
    assert "mecab" not in evaluate("--ref", korean, "--tokenize", "char").err


def test_a_limit_that_cuts_translations_is_named(evaluate, h5nmt, fit, text):
    said = evaluate("--ref", text["test"][1], "--max-length", 2).err
    assert "30 translation(s) stop at --max-length" in said
    limited = fit({"decode.min_length": 6, "train.max_updates": 1}).run
    assert "limit of 6 tokens" in h5nmt("translate", limited, stdin="We\n").err


def test_a_registered_rule_is_a_flag(h5nmt, trained, text, own_code):
    flags = ["translate", trained, "-i", text["test"][0], "--no-protect", *own_code]
    assert "Wir " in h5nmt(*flags).out and "Wir " not in h5nmt(*flags, "--rule", "no_wir").out
    assert "known: " in h5nmt("translate", trained, "--rule", "absent", status=2).err
