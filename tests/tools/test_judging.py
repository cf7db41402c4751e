"""Scoring text without a model, and comparing and drawing runs."""

import json
import re
import shutil
import statistics
import unicodedata
from pathlib import Path

import pytest
import sacrebleu
from matplotlib.figure import Figure

from tests.helpers import MICRO, read_lines, rows, write_lines
from transformer import Translator, train

RELEASED_RUN = Path(__file__).parents[1] / "fixtures" / "v1" / "run"


@pytest.fixture
def score(h5nmt, tmp_path, monkeypatch):
    """Write the files that are given by name, and evaluate the file `hyp`."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, status=0, **files):
        for name, lines in files.items():
            write_lines(tmp_path / name, lines)
        result = h5nmt("evaluate", "--hyp", "hyp", "--json", *arguments.split(), status=status)
        result.report = json.loads(result.out or "{}")
        return result

    return run


@pytest.fixture(scope="module")
def runs(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    common = MICRO | {"train.max_updates": 4, "train.validate_every": 2}
    settings = {
        "one": {"seed": 1, "validation.metric": "chrf++"},
        "other": {"seed": 1, "validation.metric": "accuracy"},
        "_two$^$": {"seed": 2, "validation.metric": "chrf++"},
    }
    for name, own in settings.items():
        train(data, folder / name, "tiny", common | own)
    return [folder / name for name in settings]


def test_text_scores_as_the_model_that_wrote_it(h5nmt, trained, text, tmp_path):
    (source, target), out = text["test"], tmp_path / "out"
    common = ["--ref", target, "--baseline-text", source, "--metrics", "bleu", "chrF++", "accuracy"]
    by_model = h5nmt(
        "evaluate", "--beam", 1, "--no-protect", trained, "-i", source, "-o", out, *common
    )
    by_text = h5nmt("evaluate", "--hyp", "-", *common, stdin=out.read_text())
    assert by_text.lines == by_model.lines and len(by_text.lines) == 3
    bleu = sacrebleu.corpus_bleu(read_lines(out), [read_lines(target)]).score
    assert by_text.lines[0].startswith(f"BLEU {bleu:.2f}")
    assert by_text.err.startswith("length ratio") and by_text.err in by_model.err


def test_the_length_ratio_counts_characters_of_scored_lines(score):
    result = score("--ref a b", hyp=["x x x", "yyy", "z"], a=["aa", "b", ""], b=["aaaa", "", ""])
    assert result.report["length_ratio"] == (3 + 3) / (3 + 1)
    assert "1 line(s) have a blank reference" in result.err


@pytest.mark.parametrize(
    "arguments",
    ["-i table", "-i table --columns 1,2", "--ref table --columns 2", "-i a --ref b", "--ref b"],
)
def test_references_come_from_tables_too(score, arguments):
    files = {"table": ["a\tx", "b\ty"], "a": ["a", "b"], "b": ["x", "y"], "hyp": ["x", ""]}
    arguments += " --format table=tsv" * ("table" in arguments)
    assert score(f"{arguments} --metrics accuracy", **files).report["accuracy"] == 50


def test_a_second_source_is_no_reference(score):
    files = {"table": ["go\twent\tPST", "go\tgone\tPTCP", "go\tgoed\tPST"], "hyp": ["goed", "PTCP"]}
    result = score("-i table --columns 1,3,2 --merge-references --metrics accuracy", **files)
    assert result.report["accuracy"] == 50 and "the last of --columns" in result.err


def test_normalised_translations_are_announced(score):
    result = score("--ref a --metrics accuracy", hyp=[unicodedata.normalize("NFD", "é")], a=["é"])
    assert result.report["accuracy"] == 100 and "1 translation(s) were normalised" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give the references"),
        ("--ref longer", "has 2 lines"),
        ("run --ref a", "either a MODEL"),
        ("--ref a --min-length 0", "--min-length has no effect"),
        ("--ref a -o out", "--output keeps the output of the MODEL"),
        ("--ref a --baseline run", "cannot read run"),
        ("--ref a --merge-references", "give them with -i"),
        ("-i a --ref a --columns 1,2", "which of --columns are sources"),
    ],
)
def test_what_cannot_be_scored_is_refused(score, arguments, message):
    assert message in score(arguments, status=2, hyp=["x"], a=["x"], longer=["x", "y"]).err


def test_compare_gives_the_best_scores_and_means_over_seeds(h5nmt, runs):
    result = h5nmt("compare", *runs, "--json")
    report, seeded = json.loads(result.out), [runs[0], runs[2]]
    best = [max(row["chrf++"] for row in rows(run, "validation")) for run in seeded]
    assert [each["scores"]["dev"]["chrf++"] for each in report["runs"][:2]] == best
    assert report["runs"][2]["settings"] == {"seed": 1, "validation.metric": "accuracy"}
    assert report["runs"][0]["minutes"] == pytest.approx(rows(runs[0])[-1]["seconds"] / 60, 0.01)
    (mean,) = report["means"]
    assert mean["runs"] == list(map(str, seeded)) and not result.err
    assert mean["deviation"]["scores"]["dev"]["chrf++"] == statistics.stdev(best)

    header, *lines = (re.split("  +", line) for line in h5nmt("compare", *runs).lines)
    table = [dict(zip(header, line, strict=True)) for line in lines]
    assert header[:5] == ["run", "seed", "validation.metric", "dev chrF++", "dev accuracy"]
    assert (table[2]["run"], table[2]["dev accuracy"]) == ("mean of 2", "-")
    assert table[2]["dev chrF++"] == f"{statistics.mean(best):.2f} ± {statistics.stdev(best):.2f}"


def test_unfinished_and_repeated_runs_are_in_no_mean(h5nmt, runs, tmp_path):
    stopped = shutil.copytree(runs[2], tmp_path / "stopped")
    max((stopped / "states").iterdir()).unlink()
    result = h5nmt("compare", runs[0], stopped, runs[0])
    assert "stopped (unfinished)" in result.out and "mean of" not in result.out
    assert "has not finished" in result.err and "repeats a run's settings and seed" in result.err


def test_compare_tells_data_apart_and_opens_released_runs(h5nmt, trained, tmp_path):
    report = json.loads(h5nmt("compare", trained, RELEASED_RUN, "--json").out)
    ours, released = report["runs"]
    assert ours["settings"]["data"] != released["settings"]["data"]
    assert ours["settings"].keys() == released["settings"].keys()
    assert ours["scores"]["test"]["bleu"] == rows(trained, "test")[-1]["bleu"]
    assert "has no state" in h5nmt("compare", tmp_path, status=2).err
    assert "named 'blue'" in h5nmt("compare", trained, "--metrics", "blue", status=2).err


def test_plot_draws_the_chosen_metric(h5nmt, runs, tmp_path, monkeypatch):
    figures, out = [], ["--out", tmp_path / "plot.png"]
    monkeypatch.setattr(Figure, "savefig", lambda f, path, **_: figures.append(f) or path.touch())
    monkeypatch.chdir(runs[0].parent)
    names = [run.name for run in runs]
    assert "no validation of other has" in h5nmt("plot", *names, *out).err
    h5nmt("plot", *names, *out, "--metric", "chrF")
    for figure, title, curves in zip(figures, ("chrF++", "chrF"), (2, 3), strict=True):
        panel, expected = figure.axes[1], [r[title.lower()] for r in rows("one", "validation")]
        assert (panel.get_title(), len(panel.lines)) == (f"dev {title}", curves)
        assert panel.lines[0].get_ydata().tolist() == expected
    labels = figures[0].legends[0].get_texts()
    assert [label.get_text() for label in labels] == names and labels[2].get_window_extent().width
    assert "named 'set'" in h5nmt("plot", *names, *out, "--metric", "set", status=2).err


def test_warnings_name_the_first_line_and_count_the_rest(h5nmt, fit, capsys):
    run = fit({"train.max_updates": 1, "decode.min_length": 6}).run
    lines = ["We", "We sleep . " * 60] * 7
    said = h5nmt(
        "translate", run, "--beam", 1, "--split", "never", stdin="\n".join(lines) + "\n"
    ).err
    assert re.findall(r"line (\d+): the translation stops", said) == ["1"]
    assert re.findall(r"line (\d+) has", said) == ["2"]
    assert re.findall(r"(\d+) more line", said) == ["6", "13"]

    Translator.load(run, device="cpu").translate(lines, beam=1, split="never")
    assert re.findall(r"(\d+) more line", capsys.readouterr().err) == ["6", "13"]
