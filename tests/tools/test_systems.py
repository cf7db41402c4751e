"""`evaluate` on several systems, from the command and from Python."""

import json
import re

import pytest

from tests.helpers import MICRO, read_lines, write_lines
from transformer import Corpus, InputError, Translator, evaluate, prepare, register, train


@register("metric", "copied")
def copied(hypotheses, references, sources):
    return 100 * sum(map(str.__eq__, hypotheses, sources[0])) / len(hypotheses)


@pytest.fixture(scope="module")
def tagged(text, tmp_path_factory):
    """A run whose training data has a tagged corpus beside a plain one."""
    folder = tmp_path_factory.mktemp("tagged")
    corpora = [Corpus(text["train"]), Corpus(text["train"], tag="<bt>")]
    prepare(corpora, text["dev"], folder / "data", vocab_size=500)
    train(folder / "data", folder / "run", "tiny", MICRO | {"train.max_updates": 1})
    return folder / "run"


def test_python_returns_what_the_command_prints(h5nmt, trained, text):
    source, target = text["dev"]
    printed = h5nmt("evaluate", trained, "-i", source, "--ref", target, "--beam", 1, "--json").out
    assert evaluate(trained, input=source, ref=target, beam=1) == json.loads(printed)
    with pytest.raises(InputError, match="beem"):
        evaluate(trained, input=source, ref=target, beem=1)


def test_models_and_files_make_one_table(h5nmt, trained, text, tmp_path):
    source, target = text["test"]
    written = tmp_path / "written"
    common = ["-i", source, "--ref", target, "--beam", 1, "--metrics", "bleu", "accuracy"]
    common.append("--no-protect")  # mending this model's numbers takes most of a search
    alone = json.loads(h5nmt("evaluate", trained, *common, "-o", written, "--json").out)

    names = [trained, written, target, trained / "best.h5"]
    systems = json.loads(h5nmt("evaluate", *common, "--json", "--systems", *names).out)["systems"]
    assert [system["name"] for system in systems] == list(map(str, names))
    bleu = alone["bleu"]
    assert [system["bleu"] for system in systems] == pytest.approx([bleu, bleu, 100, bleu])
    assert "p_values" not in systems[0]
    assert systems[1]["p_values"] == systems[3]["p_values"] == {"bleu": 1, "accuracy": 1}
    pair = evaluate(hyp=written, baseline_text=target, ref=target, metrics=["bleu", "accuracy"])
    assert systems[2]["p_values"] == pair["p_values"]
    assert pair["p_values"]["bleu"] < 0.05

    result = h5nmt("evaluate", "--ref", target, "--metrics", "bleu", "--systems", written, target)
    assert [re.split("  +", line)[:3] for line in result.lines] == [
        ["system", "BLEU", "p"],
        [str(written), f"{bleu:.2f}", "-"],
        [str(target), "100.00", f"{pair['p_values']['bleu']:.3f}"],
    ]
    assert "tok:13a" in result.err


@pytest.mark.parametrize("tagged_first", [True, False])
def test_a_tag_reaches_only_the_model_that_knows_it(
    trained, tagged, text, monkeypatch, tagged_first
):
    source, target = text["dev"]
    seen = {}
    search = Translator.search

    def recorded(self, lines, **options):
        seen["<bt>" in (self._vocabularies.tags or ())] = (lines[0], options["tag"])
        return search(self, lines, **options)

    monkeypatch.setattr(Translator, "search", recorded)
    first, second = (tagged, trained) if tagged_first else (trained, tagged)
    evaluate(first, baseline=second, input=source, ref=target, tag="<bt>", beam=1, metrics="chrf")
    line = (read_lines(source)[0],)
    assert seen == {True: (line, "<bt>"), False: (line, "")}


def test_a_baseline_keeps_its_own_prefix_and_search_settings(trained, tagged, text):
    source, target = text["dev"]
    common = {"input": source, "ref": target, "metrics": "chrf"}
    report = evaluate(tagged, baseline=trained, source_prefix="We must ", **common)
    assert report["baseline"] == evaluate(trained, **common)


def test_a_metric_that_names_the_sources_receives_them(h5nmt, fit, tmp_path):
    source = write_lines(tmp_path / "source", ["a", "b"])
    output = write_lines(tmp_path / "output", ["a", "x"])
    flags = ["--hyp", output, "--ref", output, "--metrics", "copied"]
    assert h5nmt("evaluate", "-i", source, *flags).lines == ["copied 50.00"]
    assert "give them with -i" in h5nmt("evaluate", *flags, status=2).err
    assert "copied 0.00" in fit({"validation.metric": "copied", "train.max_updates": 1}).err


def test_the_json_of_translate_is_not_scored_as_text(h5nmt, trained, text, tmp_path):
    source, reference = text["dev"]
    h5nmt("translate", trained, "-i", source, "--beam", 1, "--json", "-o", tmp_path / "out")
    refused = h5nmt("evaluate", "--hyp", tmp_path / "out", "--ref", reference, status=2)
    assert "translate without --json" in refused.err
