import sys

import ctranslate2
import pytest
import sentencepiece

from tests.helpers import read_lines
from transformer import Translator, prepare
from transformer.config import load_config
from transformer.metrics import Scorer


@pytest.mark.parametrize(("flags", "least_chrf"), [([], 100), (["--int8"], 70)])
def test_the_export_translates_plain_pieces(h5nmt, trained, text, tmp_path, flags, least_chrf):
    h5nmt("export", trained, "--format", "ctranslate2", "--out", tmp_path / "ct2", *flags)
    (spm,) = (tmp_path / "ct2").glob("*.spm")
    pieces, lines = sentencepiece.SentencePieceProcessor(str(spm)), read_lines(text["test"][0])
    engine = ctranslate2.Translator(str(tmp_path / "ct2"))
    results = engine.translate_batch(pieces.encode(lines, out_type=str), beam_size=1)
    ours = Translator.load(trained).translate(lines, beam=1)
    theirs = [pieces.decode(result.hypotheses[0]) for result in results]
    assert Scorer("13a").score(theirs, [ours])["chrf"] >= least_chrf
    assert ("int8" in engine.compute_type) == bool(flags)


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
        {"model.activation": "gelu", "model.positions": "rotary"},
        {"model.activation": "swish", "model.positions": "sinusoidal"},
    ],
)
def test_each_kind_of_model_scores_the_same(h5nmt, fit, text, tmp_path, settings):
    prepare(text["train"], text["dev"], tmp_path / "data", tokenizer="words", separate_vocabs=True)
    run = fit(settings | {"train.max_updates": 3}, data=tmp_path / "data").run
    h5nmt("export", run, "--format", "ctranslate2", "--out", tmp_path / "ct2")
    sources, targets = map(read_lines, text["dev"])
    engine = ctranslate2.Translator(str(tmp_path / "ct2"))
    theirs = engine.score_batch([s.split() for s in sources], [t.split() for t in targets])
    ours = [each.logprob for each in Translator.load(run).score(sources, targets)]
    assert [sum(each.log_probs) for each in theirs] == pytest.approx(ours, abs=1e-3)


def test_refusals(h5nmt, fit, trained, drafted_data, tmp_path, monkeypatch):
    def refusal(model, out=tmp_path / "out", kind="ctranslate2"):
        return h5nmt("export", model, "--format", kind, "--out", out, status=2).err

    assert "one encoder" in refusal(fit(data=drafted_data).run)
    assert "already exists" in refusal(trained, out=tmp_path)
    assert "fine-tuned from hf:" in refusal(trained, kind="huggingface")
    monkeypatch.setitem(sys.modules, "ctranslate2.specs", None)
    assert "pip install '.[ctranslate2]'" in refusal(trained)
    assert not (tmp_path / "out").exists()
