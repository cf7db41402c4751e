"""translate, score, evaluate, average, inspect and demo."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import finish, read_lines, rows, spawn, weights, write_lines
from transformer import Translator


def test_help_needs_no_torch():
    prelude = "import sys; sys.modules['torch'] = None"
    process = spawn("--help", prelude=prelude)
    assert "translate" in process.stdout.read() and finish(process) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux only")
def test_a_command_that_loaded_triton_ends_quietly():
    assert finish(spawn("--version", prelude="import triton")) == (0, "")


def test_one_line_out_for_each_line_in(h5nmt, trained, text):
    first, second = read_lines(text["test"][0])[:2]
    expected = Translator.load(trained).translate([first, second])
    assert all(expected) and expected[0] != expected[1]
    odd = f"\ufeff{first}\r\n\n \u200b\t\n{second.replace(' ', chr(0x2028), 1)}\n☃"
    lines = h5nmt("translate", trained, stdin=odd).lines
    assert lines[:4] == [expected[0], "", "", expected[1]] and lines[4] and len(lines) == 5


def test_a_very_long_line_is_translated_in_pieces(h5nmt, trained, text):
    lines = read_lines(text["test"][0])
    result = h5nmt("translate", trained, "--split", "never", stdin=f"\n{' '.join(lines)}\n")
    assert result.lines == ["", " ".join(Translator.load(trained).translate(lines))]
    assert "line 2 has" in result.err and "30 pieces" in result.err


def test_nbest_json_prefixes_and_scores(h5nmt, trained, text, tmp_path):
    source = write_lines(tmp_path / "in", [*read_lines(text["test"][0])[:3], ""])
    # With protection, a log-probability may be that of a text with stand-ins.
    flags = ["translate", trained, "-i", source, "--no-protect", "--nbest", 3]
    found = [json.loads(line) for line in h5nmt(*flags, "--json").lines]
    plain = h5nmt(*flags).lines
    assert plain == ["\t".join(h["text"] for h in row["nbest"]) for row in found[:3]] + [""]
    target = write_lines(tmp_path / "out", [row["text"] for row in found])
    scored = [
        line.split("\t") for line in h5nmt("score", trained, "-i", source, "--target", target).lines
    ]
    for row, (total, tokens, mean) in zip(found[:3], scored, strict=False):
        assert [float(total), int(tokens), float(mean)] == pytest.approx(
            [row["logprob"], row["tokens"], row["score"]], abs=1e-3
        )
    prefixes = write_lines(tmp_path / "prefixes", ["Äpfel", "", "Bücher am", ""])
    forced = h5nmt(*flags[:-2], "--prefix-file", prefixes).lines
    assert (
        forced[0].startswith("Äpfel")
        and forced[1] == found[1]["text"]
        and forced[2].startswith("Bücher am")
    )


def test_translations_that_the_limit_ends_are_marked(h5nmt, trained, text):
    line = read_lines(text["test"][0])[0]
    assert "truncated" not in json.loads(h5nmt("translate", trained, "--json", stdin=line).out)
    cut = h5nmt("translate", trained, "--json", "--max-length", 2, stdin=line)
    assert json.loads(cut.out)["truncated"] is True


def test_search_flags_have_limits(h5nmt, trained):
    for flag in ("--length-penalty", "--beam", "--nbest", "--min-length", "--threads"):
        assert "cannot be" in h5nmt("translate", trained, flag, 10**30, status=2).err
    assert "the most is 50" in h5nmt("translate", trained, "--length-penalty", 1000, status=2).err
    for flags in (["--length-penalty", 50], ["--max-length-ratio", 1e308]):
        assert h5nmt("translate", trained, *flags, stdin="We will.\n").lines[0]


def test_the_output_file_is_whole_or_untouched(h5nmt, trained, tmp_path):
    source, out = write_lines(tmp_path / "in", []), tmp_path / "out"
    h5nmt("translate", trained, "-i", source, "-o", out)
    assert out.read_bytes() == b""
    out.write_text("earlier")
    h5nmt("translate", trained, "-o", out, stdin=b"fine\n\xff\n", status=2)
    (tmp_path / "link").symlink_to(out)
    for clash in (out, tmp_path / "link", trained / "best.h5"):
        assert "also an input" in h5nmt("translate", trained, "-i", out, "-o", clash, status=2).err
    assert out.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 3
    assert "cannot write" in h5nmt("translate", trained, "-o", tmp_path / "no" / "x", status=2).err


def test_a_slow_pipe_gets_each_answer_at_once_and_a_closed_one_ends_quietly(trained):
    process = spawn("translate", trained, stdin=subprocess.PIPE, bufsize=1)
    for _ in range(2):
        process.stdin.write("I will buy two books on May 3.\n")
        assert process.stdout.readline().startswith("Ich")
    process.stdout.close()
    process.stdin.write("I will buy two books on May 3.\n")
    assert process.wait(60) == 141 and process.stderr.read() == ""


def test_several_sources(h5nmt, fit, drafted_data, drafted_text, tmp_path):
    run, (source, draft, target) = fit(data=drafted_data).run, drafted_text["dev"]
    lines = h5nmt("translate", run, "-i", source, draft, "--beam", 1).lines
    assert lines == read_lines(run / "dev.hyp")
    table = write_lines(
        tmp_path / "t", map("\t".join, zip(*map(read_lines, (draft, source, target)), strict=True))
    )
    from_table = h5nmt("evaluate", run, "-i", table, "--columns", "2,1,3").out
    assert from_table == h5nmt("evaluate", run, "-i", source, draft, "--ref", target).out
    assert "takes 2 source(s)" in h5nmt("translate", run, "-i", source, status=2).err


def test_evaluate_agrees_with_the_sacrebleu_command(h5nmt, trained, text, tmp_path):
    source, reference = text["test"]
    other = write_lines(
        tmp_path / "other", [line.replace("am", "an") for line in read_lines(reference)]
    )
    flags = ["-i", source, "--ref", reference, other, "-o", tmp_path / "out", "--json"]
    report = json.loads(h5nmt("evaluate", trained, "--no-protect", *flags).out)
    command = [sys.executable, "-m", "sacrebleu", reference, other, "-i", tmp_path / "out"]
    theirs = json.loads(subprocess.check_output([*command, "-m", "bleu", "chrf", "ter", "-w", "4"]))
    assert [report[key] for key in ("bleu", "chrf", "ter")] == pytest.approx(
        [m["score"] for m in theirs], abs=1e-4
    )
    assert report["signature"] == theirs[0]["signature"]


def test_paired_bootstrap(h5nmt, trained, text):
    flags = ["evaluate", trained, "-i", text["test"][0], "--ref", text["test"][1], "--json"]
    flags.append("--no-protect")  # mending this model's numbers takes most of a search
    same = json.loads(h5nmt(*flags, "--baseline", trained).out)
    assert same["baseline"]["bleu"] == same["bleu"] and same["p_values"]["bleu"] == 1
    copied = json.loads(h5nmt(*flags, "--baseline-text", text["test"][0]).out)
    assert copied["baseline"]["bleu"] < 5 and max(copied["p_values"].values()) < 0.01
    assert "lines but" in h5nmt(*flags, "--ref", text["dev"][1], status=2).err


def test_averaging(h5nmt, trained, fit, tmp_path):
    models = [fit({"seed": seed, "train.max_updates": 1}, f"run{seed}").run for seed in range(3)]
    h5nmt("average", *models, "--out", tmp_path / "a.h5")
    h5nmt("average", *models[::-1], "--out", tmp_path / "b.h5")
    assert (tmp_path / "a.h5").read_bytes() == (tmp_path / "b.h5").read_bytes()
    each = [weights(run / "best.h5") for run in models]
    for name, mean in weights(tmp_path / "a.h5").items():
        np.testing.assert_allclose(mean, sum(one[name] for one in each) / 3, atol=1e-6)
    heads = fit({"model.heads": 4, "train.max_updates": 1}, "heads").run
    assert "(heads)" in h5nmt("average", models[0], heads, "--out", tmp_path / "c.h5", status=2).err
    assert len(h5nmt("translate", trained, heads, stdin="We will.\n").lines) == 1


def test_averaging_what_a_run_kept(h5nmt, trained, tmp_path):
    ranked = sorted(rows(trained, "validation"), key=lambda row: -row["bleu"])
    for flag, updates in (
        ("--last", [150, 200]),
        ("--best", [row["update"] for row in ranked[:2]]),
    ):
        message = h5nmt("average", trained, flag, 2, "--out", tmp_path / "a.h5").err
        assert all(f"{update:09d}.h5" in message for update in updates)
    assert (
        "keep_last=4"
        in h5nmt("average", trained, "--last", 4, "--out", tmp_path / "b", status=2).err
    )


def test_models_that_were_not_kept_are_not_replaced_by_others(h5nmt, fit):
    run = fit({"train.validate_every": 3, "train.keep_best": 2, "optim.lr": 1e-12}).run
    flags = ["average", run, "--out", run / "mean.h5"]
    assert "kept 0 of its 2 last" in h5nmt(*flags, "--last", 2, status=2).err
    for _ in range(2):
        assert "update-000000006.h5" in h5nmt(*flags, "--best", 2).err


def test_other_vocabularies_do_not_mix(h5nmt, trained, fit, drafted_data, tmp_path):
    other = fit({"train.max_updates": 1}, data=drafted_data).run
    assert "vocabularies" in h5nmt("translate", trained, other, status=2).err
    assert "vocabularies" in h5nmt("average", trained, other, "--out", tmp_path / "a", status=2).err


def test_inspect_and_wrong_paths(h5nmt, trained, data, text, tmp_path):
    facts = json.loads(h5nmt("inspect", trained, "--json").out)
    assert facts["best.h5"]["parameters"] == sum(
        w.size for w in weights(trained / "best.h5").values()
    )
    assert "kind: data" in h5nmt("inspect", data / "dev.h5").out
    for path in (tmp_path, tmp_path / "absent", data / "train.h5", text["dev"][0]):
        assert str(path) in h5nmt("translate", path, status=2).err
    assert "it has train, dev" in h5nmt("inspect", data, "--text", "test", status=2).err


def test_the_demo_learns(h5nmt, tmp_path):
    word, score = h5nmt("demo", "--out", tmp_path).lines[-1].split()
    assert word == "BLEU" and float(score) >= 90
    train, test = (
        set(read_lines(tmp_path / "text" / f"{split}.en")) for split in ("train", "test")
    )
    assert not train & test
