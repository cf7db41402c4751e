import re
import sys
from dataclasses import replace
from pathlib import Path

import ctranslate2
import pytest
import sacrebleu
import sentencepiece

from tests.helpers import read_lines
from transformer import Translator, prepare
from transformer.config import DecodeConfig, load_config
from transformer.model.file import load_model


@pytest.mark.parametrize(("flags", "least_chrf"), [([], 100), (["--int8"], 70)])
def test_the_export_translates_plain_pieces(h5nmt, trained, text, tmp_path, flags, least_chrf):
    h5nmt("export", trained, "--format", "ctranslate2", "--out", tmp_path / "ct2", *flags)
    (spm,) = (tmp_path / "ct2").glob("*.spm")
    pieces, lines = sentencepiece.SentencePieceProcessor(str(spm)), read_lines(text["test"][0])
    executor = ctranslate2.Translator(str(tmp_path / "ct2"))
    results = executor.translate_batch(pieces.encode(lines, out_type=str), beam_size=1)
    ours = Translator.load(trained).translate(lines, beam=1, protect=False)
    theirs = [pieces.decode(result.hypotheses[0]) for result in results]
    assert sacrebleu.corpus_chrf(theirs, [ours]).score >= least_chrf
    assert ("int8" in executor.compute_type) == bool(flags)


@pytest.mark.parametrize(
    "decode",
    [
        {},
        {"beam": 1, "no_repeat_ngram": 1, "min_length": 14},
        {"beam": 1, "max_length": 5},
        {"beam": 3, "length_penalty": 0.0},
    ],
)
def test_the_manuals_lines_decode_as_translate(h5nmt, trained, text, tmp_path, monkeypatch, decode):
    monkeypatch.chdir(tmp_path)
    model, lines = load_model(trained), read_lines(text["test"][0])
    info = model.info.model_copy(update={"decode": DecodeConfig(**decode)})
    replace(model, info=info).save(Path("model.h5"))
    h5nmt("export", "model.h5", "--format", "ctranslate2", "--out", "ct2")
    page = (Path(__file__).parents[2] / "docs" / "shipping.md").read_text(encoding="utf-8")
    (program,) = re.findall(r"```python\n(import json.*?)```", page, re.DOTALL)
    names = {}
    exec(program.replace('["A dog runs."]', repr(lines)), names)
    searched = Translator.load("model.h5").search(lines, protect=False)  # as no export protects
    pairs = zip(names["translations"], searched, strict=True)
    # The export has no limit that follows the source's length.
    whole = [
        (theirs, ours.text)
        for theirs, (ours,) in pairs
        if "max_length" in decode or not ours.truncated
    ]
    differing = [(theirs, ours) for theirs, ours in whole if theirs.strip() != ours]
    assert len(whole) > len(lines) / 2
    assert len(differing) <= (0 if info.decode.beam == 1 else 2), differing


def like(preset):
    """A preset's kind of model, at micro size."""
    model = load_config(preset).model
    return {
        f"model.{key}": getattr(model, key)
        for key in ("norm", "activation", "positions", "tie_embeddings")
    }


@pytest.mark.parametrize(
    "settings",
    [
        *map(like, ["tiny", "base", "big"]),
        {"model.norm": "post", "model.activation": "gelu", "model.tie_embeddings": "none"},
        {"model.activation": "gelu", "model.positions": "rotary", "model.qk_norm": True},
        {"model.activation": "swish", "model.positions": "sinusoidal"},
    ],
)
def test_each_kind_of_model_scores_the_same(h5nmt, fit, text, tmp_path, settings):
    prepare(text["train"], text["dev"], tmp_path / "data", tokenizer="words", separate_vocabs=True)
    run = fit(settings | {"train.max_updates": 3}, data=tmp_path / "data").run
    h5nmt("export", run, "--format", "ctranslate2", "--out", tmp_path / "ct2")
    sources, targets = map(read_lines, text["dev"])
    executor = ctranslate2.Translator(str(tmp_path / "ct2"))
    theirs = executor.score_batch([s.split() for s in sources], [t.split() for t in targets])
    ours = [each.logprob for each in Translator.load(run).score(sources, targets)]
    assert [sum(each.log_probs) for each in theirs] == pytest.approx(ours, abs=1e-3)


def test_refusals(h5nmt, fit, trained, drafted_data, tmp_path, monkeypatch):
    def refusal(model, out=tmp_path / "out", kind="ctranslate2"):
        return h5nmt("export", model, "--format", kind, "--out", out, status=2).err

    assert "one encoder" in refusal(fit(data=drafted_data).run)
    assert "model.cross_positions" in refusal(fit({"model.cross_positions": True}, "rotated").run)
    assert "already exists" in refusal(trained, out=tmp_path)
    assert "fine-tuned from hf:" in refusal(trained, kind="huggingface")
    monkeypatch.setitem(sys.modules, "ctranslate2.specs", None)
    assert "pip install '.[ctranslate2]'" in refusal(trained)
    assert not (tmp_path / "out").exists()
