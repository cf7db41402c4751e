"""An export is a model."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import contents, read_lines, write_lines
from transformer import Translator, prepare
from transformer.interop import ctranslate2
from transformer.interop.export import export
from transformer.interop.int8 import quantized
from transformer.model.exported import Export, token_names
from transformer.search.ctranslate2.text_check import TextCheck
from transformer.vocabulary.words import WordVocabulary


@pytest.fixture(scope="module")
def exact(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("exact") / "ct2"
    export(trained, "ctranslate2", out)
    return out


@pytest.fixture(scope="module")
def small(trained, tmp_path_factory):
    """In int8, with a shortlist. What `export` said lies beside it."""
    out = tmp_path_factory.mktemp("small") / "ct2"
    said = export(trained, "ctranslate2", out, int8=True, shortlist=trained.parent / "data")
    write_lines(out.parent / "said", said)
    return out


@pytest.fixture(scope="module")
def both(trained, exact):
    return Translator.load(trained), Translator.load(exact, threads=2)


@pytest.fixture(scope="module")
def lines(text):
    return read_lines(text["test"][0])[:8]


@pytest.mark.parametrize(
    "options",
    [{}, {"max_length": 3}, {"min_length": 15}, {"no_repeat_ngram": 1}, {"batch_tokens": 1}],
)
def test_greedy_search_is_the_models(both, lines, options):
    given = [*lines, "", " ".join(lines[:3]), "  7 "]
    # Lost numbers are not mended here, as each engine does that in its own way.
    options = {"beam": 1, "protect": False, **options}
    ours, theirs = (translator.translate(given, **options) for translator in both)
    assert theirs == ours


@pytest.mark.parametrize("options", [{}, {"length_penalty": 0.3}, {"max_length": 3}, "prefix"])
def test_a_beams_scores_are_the_forced_scores(both, lines, options):
    if options == "prefix":
        options = {"prefixes": [f"{line.split()[0]} " for line in both[0].translate(lines)]}
    found = both[1].search(lines, nbest=3, detail=True, protect=False, **options)
    for ranked in found:
        assert [each.score for each in ranked] == sorted((t.score for t in ranked), reverse=True)
        for translation in ranked:
            forced = sum(logprob for _, logprob in translation.token_logprobs)
            assert translation.logprob == pytest.approx(forced, abs=0.01)
    for (best, *_), prefix in zip(found, options.get("prefixes", ()), strict=False):
        assert best.text.startswith(prefix.strip())


def test_scores_are_the_models(both, lines):
    pairs = [*lines, "", lines[0]], [*lines, "a", ""]
    ours, theirs = ([each.logprob for each in translator.score(*pairs)] for translator in both)
    assert theirs == pytest.approx(ours, abs=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"beam": 1, "min_length": 20}, {"nbest": 2, "max_length": 4}]
)
def test_placeholders_terms_and_numbers_survive_a_shortlist(small, lines, options):
    first, second, *rest = lines[0].split()
    cases = {
        f"%s {lines[0]}": ["%s"],
        f"{first} <b>{second}</b> {{name}} {' '.join(rest)}": ["<b>", "</b>", "{name}"],
        f"{first} https://example.org/a?b=1 {second} 4711": ["https://example.org/a?b=1", "4711"],
        f"{first} Zyx {second}": ["Qüérty"],
    }
    found = Translator.load(small).search(list(cases), glossary={"Zyx": "Qüérty"}, **options)
    for ranked, required in zip(found, cases.values(), strict=True):
        for translation in ranked:
            assert [translation.text.count(item) for item in required] == [1] * len(required)
            assert translation.tokens  # the model wrote it: it is no bare list of the items


def test_a_shortlist_has_each_pieces_translations_and_its_copy(small, trained, lines):
    target = Export.read(small).vocabularies.target
    entries = dict(line.split("\t") for line in read_lines(small / "vmap.txt"))
    listed = {piece: set(targets.split(" ")) for piece, targets in entries.items()}
    always = listed.pop("")
    assert all(piece in always | listed.get(piece, set()) for piece in target.pieces)
    ours = Translator.load(trained).translate(lines)
    theirs = Translator.load(small).translate(lines, batch_tokens=1)
    assert sum(map(str.__eq__, ours, theirs)) >= len(lines) - 2


def test_directions_and_two_vocabularies_carry_over(h5nmt, fit, text, lines, tmp_path):
    data, ct2 = tmp_path / "data", tmp_path / "ct2"
    there = "--train", *text["test"], "--langs", "en:de", "--dev", *text["dev"], "--langs", "en:de"
    back = "--train", *text["test"][::-1], "--langs", "de:en"
    h5nmt("prepare", *there, *back, "--separate-vocabs", "--vocab-size", 400, "--out", data)
    run = fit({"train.max_updates": 30, "optim.lr": 0.02}, data=data).run
    said = h5nmt("export", run, "--format", "ctranslate2", "--shortlist", data, "--out", ct2).err
    assert "to get en" in said
    for language in ("de", "en"):
        ours, theirs = (
            Translator.load(model, target_lang=language).score(lines[:1], lines[:1])[0].logprob
            for model in (run, ct2)
        )
        assert theirs == pytest.approx(ours, abs=1e-3)
    source, target = Export.read(ct2).vocabularies.sides
    entries = dict(line.split("\t") for line in read_lines(ct2 / "vmap.txt"))
    (name,) = source.encode(["Zoë"])
    listed = " ".join(entries.get(piece, "") for piece in ["", *(source.pieces[i] for i in name)])
    assert {target.pieces[i] for i in target.encode(["Zoë"])[0]} <= set(listed.split(" "))


def test_export_reports_agreement_size_and_speed(small):
    agreement, model, exported, _ = read_lines(small.parent / "said")
    assert "12 dev lines" in agreement
    assert all(word in model and word in exported for word in ("BLEU", "MB", "lines/s", "ms"))


def test_an_export_that_computes_something_else_is_not_kept(h5nmt, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(ctranslate2, "LAYER_NORM_EPSILON", 1e3)
    flags = "--format", "ctranslate2", "--out", tmp_path / "ct2"
    assert "was not kept" in h5nmt("export", trained, *flags, status=1).err
    assert list(tmp_path.iterdir()) == []


def test_a_shortlist_from_the_wrong_data_is_not_kept(h5nmt, trained, text, tmp_path):
    def refusal(name, train, dev):
        prepare(train, dev, tmp_path / name, vocab_from=trained)
        flags = "--format", "ctranslate2", "--shortlist", tmp_path / name
        error = h5nmt("export", trained, *flags, "--out", tmp_path / "ct2", status=2).err
        assert not (tmp_path / "ct2").exists()
        return error

    few = [write_lines(tmp_path / path.name, read_lines(path)[:1]) for path in text["train"]]
    assert "chrF of single dev lines falls" in refusal("few", few, text["dev"])
    assert "other direction" in refusal("reversed", few[::-1], text["dev"][::-1])


def test_no_run_takes_an_exports_place(h5nmt, exact, trained, data, tmp_path):
    folder = shutil.copytree(exact, tmp_path / "ct2")
    before = contents(folder)
    assert "holds an export" in h5nmt("train", data, "--out", folder, status=2).err
    flags = "--data", data, "--out", folder
    assert "another --out" in h5nmt("distill", trained, *flags, status=2).err
    assert contents(folder) == before


def test_int8_products_never_overflow_16_bits():
    weight = np.random.default_rng(0).normal(size=(500, 7)).astype(np.float32)
    weight[0] = 0
    weight[1] = 3
    rounded, scales = quantized(weight)
    assert np.abs(rounded / scales[:, None] - weight).max() < 0.03
    assert 255 * np.abs(rounded[:, :6].reshape(-1, 2).sum(1)).max() < 2**15


def test_only_whole_visible_text_is_accepted(exact):
    target = Export.read(exact).vocabularies.target
    check = TextCheck(target)

    def missing(*pieces):
        return check.missing_tokens(tuple(map(target.pieces.index, pieces)))

    assert [missing("a"), missing("<0xC3>", "<0xA4>")] == [0, 0]
    assert [missing(), missing("▁"), missing("a", "<0xE2>"), missing("<0xC3>")] == [1, 1, 2, 1]
    for wrong in (["<0x0A>"], ["<0xA4>"], ["<0xC3>", "a"], ["<0xC2>", "<0x85>"], ["<pad>"]):
        assert missing("a", *wrong) is None


def test_a_word_that_is_spelled_like_a_special_token_stays_a_word():
    names = token_names(WordVocabulary.from_words(["a", "</s>"]))
    assert len(set(names)) == len(names) and names[2:5] == ["</s>", "<unk>", "a"]


def test_what_an_export_cannot_do_is_refused_by_name(h5nmt, exact, trained, tmp_path):
    def refusal(*arguments):
        return h5nmt(*arguments, status=2, stdin="a\n").err

    assert "does not support --sample" in refusal("translate", exact, "--sample")
    assert "does not support --precision" in refusal("translate", exact, "--precision", "bf16")
    assert "does not support ensembles" in refusal("translate", trained, exact)
    assert "unknown device" in refusal("translate", exact, "--device", "tpu")
    assert "also an input" in refusal("translate", exact, "-o", exact / "config.json")
    assert "give its folder" in refusal("translate", exact / "h5nmt.h5")
    flags = "--format", "ctranslate2", "--out", tmp_path / "ct2"
    assert "has no train.h5" in refusal("export", trained, *flags, "--shortlist", tmp_path)
    assert "give its folder" in refusal("translate", exact / "model.bin")
    assert "made from" in refusal("average", exact, exact, "--out", tmp_path / "average.h5")


def test_a_damaged_or_foreign_folder_is_refused(h5nmt, small, tmp_path):
    folder = shutil.copytree(small, tmp_path / "ct2")

    def refusal():
        return h5nmt("translate", folder, status=2, stdin="a\n").err

    (folder / "vmap.txt").unlink()
    assert "vmap.txt: No such file" in refusal()
    weights = (folder / "model.bin").read_bytes()
    (folder / "model.bin").write_bytes(weights[:9_000] + bytes(100) + weights[9_100:])
    assert "model.bin is not the file that was exported" in refusal()
    (folder / "h5nmt.h5").unlink()  # as an earlier version left it
    assert "export it again" in refusal()


WITHOUT_TORCH = """
import json, sys
import transformer.serving.server
from transformer.tools.main import main

for command in json.loads(sys.argv[1]):
    assert main(command) == 0, command
assert not {"torch", "transformers"} & sys.modules.keys()
sys.modules["torch"] = None
assert main(["translate", "model.h5"]) == 2
"""


def test_the_commands_leave_torch_alone(small, text, lines, tmp_path):
    source, target = map(str, text["dev"])
    write_lines(tmp_path / "in.po", [f'msgid "%d {lines[0]}"', 'msgstr ""'])
    commands = [
        ["translate", str(small), "-i", "in.po", "-o", "out.po"],
        ["evaluate", str(small), "-i", source, "--ref", target],
        ["score", str(small), "-i", source, "--target", target],
    ]
    program = [sys.executable, "-c", WITHOUT_TORCH, json.dumps(commands)]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "BLEU" in done.stdout and "this needs torch" in done.stderr
    assert "%d" in (tmp_path / "out.po").read_text(encoding="utf-8").rpartition("msgstr")[2]
