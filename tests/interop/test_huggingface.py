"""Tiny random models of each family, made here with no download."""

import hashlib
import json
import os
import re
import shutil
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ctranslate2
import pytest
import sentencepiece
import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer, SentencePieceBPETokenizer

from tests.helpers import (
    PLAIN,
    assert_same_run,
    finish,
    interrupt,
    loss_and_gradients,
    read_lines,
    rows,
    spawn,
    to_batch,
    write_lines,
)
from transformer import Translator, prepare, train
from transformer.backends import choose_backend
from transformer.backends.executor import Executor
from transformer.model.file import load_model
from transformer.text.whitespace import on_one_line

LANGUAGES = {"source_lang": "eng_Latn", "target_lang": "deu_Latn"}
LANGUAGE_FLAGS = ["--source-lang", "eng_Latn", "--target-lang", "deu_Latn"]


def make_tokenizer(family, folder, files):
    if family in ("bart", "nllb"):
        learner = ByteLevelBPETokenizer() if family == "bart" else SentencePieceBPETokenizer()
        specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        learner.train(files, vocab_size=400, special_tokens=specials, show_progress=False)
        model = json.loads(learner.to_str())["model"]
        kind = hf.BartTokenizer if family == "bart" else hf.NllbTokenizer
        return kind(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        input=files, model_prefix=folder / "sp", vocab_size=150, **ids
    )
    spm = str(folder / "sp.model")
    model = sentencepiece.SentencePieceProcessor(spm)
    pieces = [(model.id_to_piece(index), model.get_score(index)) for index in range(150)]
    if family == "t5":
        return hf.T5Tokenizer(vocab=pieces, extra_ids=0)
    (folder / "v.json").write_text(json.dumps({piece: i for i, (piece, _) in enumerate(pieces)}))
    return hf.MarianTokenizer(spm, spm, str(folder / "v.json"))


def make_config(family, tokenizer):
    pad, end = tokenizer.pad_token_id, tokenizer.eos_token_id
    common = {"d_model": 16, "pad_token_id": pad, "eos_token_id": end}
    if family == "t5":  # with spare rows in its table, as the real one has
        # Smaller weights give most lines the same output; larger ones magnify rounding errors.
        shape = {"d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, "initializer_factor": 1.5}
        return hf.T5Config(vocab_size=160, decoder_start_token_id=pad, **common, **shape)
    for stack in ("encoder", "decoder"):
        common |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 32}
    kind = {"marian": hf.MarianConfig, "bart": hf.BartConfig, "nllb": hf.M2M100Config}[family]
    start = pad if family == "marian" else end
    return kind(
        vocab_size=len(tokenizer),
        decoder_start_token_id=start,
        init_std=0.5,
        max_position_embeddings=128,
        **common,
    )


@pytest.fixture(scope="module", params=["t5", "marian", "bart", "nllb"])
def folder(request, text, tmp_path_factory):
    scratch, folder = (tmp_path_factory.mktemp(request.param) for _ in range(2))
    tokenizer = make_tokenizer(request.param, scratch, [str(path) for path in text["train"]])
    torch.manual_seed(0)
    model = hf.AutoModelForSeq2SeqLM.from_config(make_config(request.param, tokenizer))
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


def plain(folder):
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    if hasattr(tokenizer, "src_lang"):
        tokenizer.src_lang, tokenizer.tgt_lang = LANGUAGES.values()
    return tokenizer, hf.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()


def generate(folder, lines, **options):
    tokenizer, model = plain(folder)
    inputs = tokenizer(lines, return_tensors="pt", padding=True)
    ids = model.generate(**inputs, max_new_tokens=8, forced_eos_token_id=None, **options)
    return [
        " ".join(line.split()) for line in tokenizer.batch_decode(ids, skip_special_tokens=True)
    ]


def is_text(line):
    return line and line.isprintable() and "\ufffd" not in line


@pytest.mark.parametrize("backend", [PLAIN, choose_backend("cpu")], ids=["plain", "accelerated"])
def test_loss_and_gradients_match_the_librarys(folder, text, backend):
    sources, targets = map(read_lines, text["dev"])
    tokenizer, model = plain(folder)
    inputs = tokenizer(sources, text_target=targets, return_tensors="pt", padding=True)
    real = inputs["labels"] != tokenizer.pad_token_id
    inputs["labels"][~real] = -100
    expected = model(**inputs).loss
    expected.backward()

    network = load_model(f"hf:{folder}").network
    network.train()
    network.model.eval()  # no dropout
    sides = network.vocabularies.adapted(None, *LANGUAGES.values()).encode([sources, targets])
    unsmoothed = {"train.label_smoothing": 0}
    loss, _ = loss_and_gradients(network, [to_batch(sides)], backend, unsmoothed)
    assert float(loss / real.sum()) == pytest.approx(expected.item(), abs=1e-4)
    for name, weight in ((k, w) for k, w in network.named_parameters() if w.requires_grad):
        wanted = model.get_parameter(name.removeprefix("model.")).grad
        assert (weight.grad / real.sum() - wanted).norm() <= 1e-3 * wanted.norm() + 1e-5


def test_recomputed_layers_draw_the_same_dropout(folder, text):
    network, results = load_model(f"hf:{folder}").network.train(), []
    lines = list(map(read_lines, text["dev"]))
    batch = to_batch(network.vocabularies.adapted(None, *LANGUAGES.values()).encode(lines))
    for recomputes in (False, True):
        settings = {"train.checkpoint_activations": recomputes}
        results.append(loss_and_gradients(network, [batch], choose_backend("cpu"), settings))
    torch.testing.assert_close(*results)


def test_greedy_search_matches_generate_and_beams_score_as_forced(folder, text):
    lines, translator = read_lines(text["dev"][0]), Translator.load(f"hf:{folder}", **LANGUAGES)
    target = translator._vocabularies.target
    lead = target.encode([""])[0][:-1]
    options = {
        "forced_bos_token_id": lead[0] if lead else None,
        "suppress_tokens": list(target.unwritable),
    }
    # h5nmt never writes a blank line or broken text, which a random model under `generate` may.
    pairs = zip(
        translator.translate(lines, beam=1, max_length=8),
        generate(folder, lines, **options),
        strict=True,
    )
    compared = [(on_one_line(ours), theirs) for ours, theirs in pairs if is_text(theirs)]
    assert len(compared) > 6 and all(ours == theirs for ours, theirs in compared)

    network = load_model(f"hf:{folder}").network
    sources, _ = translator._vocabularies.encode([lines[:3], lines[:3]])
    with torch.no_grad():
        decoding = network.begin(to_batch([sources, sources]).sources, 2)
        decoding.step(torch.full((3, 1), target.start))
        for kept, parents, tokens in [
            (None, [[0, 0]] * 3, [[7, 8]] * 3),
            (None, [[1, 0]] * 3, [[9, 10]] * 3),
            (torch.tensor([2]), [[1, 1]], [[11, 12]]),
        ]:
            decoding.reorder(kept, torch.tensor(parents))
            cached = decoding.step(torch.tensor(tokens))
        full = network.predict(network(to_batch([sources[2:], [[7, 10, 12, target.end]]])))
    torch.testing.assert_close(cached[0, 1], full[0, -1], atol=1e-3, rtol=1e-4)


def test_gated_fine_tuning_resumes_exactly_stands_alone_and_exports(
    folder, h5nmt, text, tmp_path, monkeypatch
):
    start = shutil.copytree(folder, tmp_path / "start")
    flags = [
        "--vocab-from",
        f"hf:{start}",
        "--source-prefix",
        "We: ",
        *LANGUAGE_FLAGS,
        "--batch-tokens",
        100,
    ]
    h5nmt(
        "prepare",
        "--train",
        *text["train"],
        "--dev",
        *text["dev"],
        "--out",
        tmp_path / "data",
        *flags,
    )
    settings = [
        f"train.init_from=hf:{start}",
        "gate.enabled=true",
        "gate.max_angle=180",
        "optim.lr=0.01",
    ]
    settings += ["train.max_updates=3", "train.update_tokens=300", "device=cpu"]
    settings += ["decode.max_length=8", "decode.beam=1"]

    def train(name, status=0):
        h5nmt(
            "train",
            tmp_path / "data",
            "--out",
            tmp_path / name,
            "--config",
            "finetune",
            "--set",
            *settings,
            status=status,
        )

    train("unbroken")
    interrupt(monkeypatch, Executor, "run", call=6)
    train("run", status=143)
    assert rows(tmp_path / "run")
    shutil.rmtree(start)
    train("run")
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")
    assert all(row["angles"] for row in rows(tmp_path / "run"))

    ours = h5nmt("translate", tmp_path / "run", "-i", text["dev"][0]).lines
    assert ours == read_lines(tmp_path / "run" / "dev.hyp")
    h5nmt("export", tmp_path / "run", "--format", "huggingface", "--out", tmp_path / "out")
    theirs = generate(tmp_path / "out", [f"We: {line}" for line in read_lines(text["dev"][0])])
    assert any(theirs) and all(a == b for a, b in zip(ours, theirs, strict=True) if b)
    again = h5nmt(
        "translate", f"hf:{tmp_path / 'out'}", "-i", text["dev"][0], "--beam", 1, "--max-length", 8
    )
    assert again.lines == ours


@pytest.mark.parametrize("folder", ["marian"], indirect=True)
def test_a_fine_tuned_marian_still_starts_from_zero(folder, h5nmt, text, tmp_path):
    # As in the published models, padding is the last token, and never likely.
    start, tokenizer = shutil.copytree(folder, tmp_path / "start"), plain(folder)[0]
    pieces = [*tokenizer.convert_ids_to_tokens(range(1, len(tokenizer))), "<pad>"]
    (start / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    tokenizer = hf.MarianTokenizer(*[str(start / "source.spm")] * 2, str(start / "vocab.json"))
    model = hf.MarianMTModel(make_config("marian", tokenizer))
    model.final_logits_bias[0, -1] = -20
    tokenizer.save_pretrained(start)
    model.save_pretrained(start)

    data, run, out = (tmp_path / name for name in ("data", "run", "out"))
    # It grows by characters and by added tokens, after which padding is no longer the last.
    more = write_lines(tmp_path / "more.csv", ['"We Ł","Wir\n  Ł"'])
    prepare([text["train"], [more]], text["dev"], data, vocab_from=f"hf:{start}")
    settings = {"train.init_from": f"hf:{start}", "train.max_updates": 6, "optim.lr": 0.1}
    settings |= {"train.update_tokens": 300, "decode.max_length": 8, "decode.beam": 3}
    train(data, run, "finetune", settings | {"optim.warmup": 1, "decode.length_penalty": 0.6})
    assert load_model(run).network.start_embedding().norm() > 0.1
    assert "warning" not in h5nmt("export", run, "--format", "huggingface", "--out", out).err

    sources, targets = map(read_lines, text["dev"])
    sources, targets = [*sources, "We Ł"], [*targets, "Wir\n" + " " * 32 + "Ł"]
    tokenizer = hf.AutoTokenizer.from_pretrained(out)
    assert tokenizer.pad_token_id == len(tokenizer) - 1 > len(pieces)
    ctranslate2.converters.TransformersConverter(str(out)).convert(str(tmp_path / "ct2"))
    as_pieces = [
        [tokenizer.convert_ids_to_tokens(ids[:end]) for ids in tokenizer(lines)["input_ids"]]
        for lines, end in ((sources, None), (targets, -1))
    ]
    theirs = ctranslate2.Translator(str(tmp_path / "ct2")).score_batch(*as_pieces)
    ours = [each.logprob for each in Translator.load(run).score(sources, targets)]
    assert [sum(each.log_probs) for each in theirs] == pytest.approx(ours, abs=0.01)
    shipped = hf.GenerationConfig.from_pretrained(out)
    assert (shipped.num_beams, shipped.length_penalty, shipped.max_length) == (3, 0.6, 9)

    model.get_input_embeddings().weight.data[-1] = 1
    model.save_pretrained(start)
    flags = ["--format", "huggingface", "--out", tmp_path / "drifted"]
    assert "start embedding is not zero" in h5nmt("export", f"hf:{start}", *flags).err


class Maker:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def pickled(folder, tmp_path):
    """The model as older ones are published, with only `pytorch_model.bin`."""
    copy = shutil.copytree(folder, tmp_path / "old", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(plain(folder)[1].state_dict(), copy / "pytorch_model.bin")
    return copy


@contextmanager
def serving_as_hub(folder):
    """Give the address of a hub whose every model is `folder`, and the paths asked of it."""
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            file = folder / self.path.partition("/resolve/")[2].partition("/")[2]
            body = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if body else 404)
            self.send_header("X-Error-Code", "" if body else "EntryNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.mark.parametrize("folder", ["marian"], indirect=True)
def test_pickled_weights_load_from_a_folder_and_by_name(folder, pickled, h5nmt, text, tmp_path):
    flags = ["-i", text["dev"][0], "--max-length", 4, "--json"]
    expected = h5nmt("translate", f"hf:{folder}", *flags).out
    assert h5nmt("translate", f"hf:{pickled}", *flags).out == expected

    no_service = (
        "import os, transformers.modeling_utils as loading\n"
        "loading.auto_conversion = lambda *_, **__: os._exit(9)"
    )
    with serving_as_hub(pickled) as (address, asked):
        env = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path / "hub")}
        env |= {"DISABLE_SAFETENSORS_CONVERSION": "0", "no_proxy": "127.0.0.1"}
        flags += ["-o", tmp_path / "out"]
        status, said = finish(
            spawn("translate", "hf:some/model", *flags, prelude=no_service, env=env)
        )
    assert status == 0 and (tmp_path / "out").read_text() == expected, said
    assert any(path.endswith("pytorch_model.bin") for path in asked)


@pytest.mark.parametrize("folder", ["marian"], indirect=True)
def test_missing_weights_are_named_and_a_folder_is_an_input(pickled, h5nmt):
    weights = torch.load(pickled / "pytorch_model.bin")
    del weights["model.encoder.layers.0.fc1.weight"]
    torch.save(weights, pickled / "pytorch_model.bin")
    said = h5nmt("translate", f"hf:{pickled}", "-o", pickled / "vocab.json", status=2).err
    assert "lacks 1 of its weights (the first is model.encoder" in said and "also an input" in said


@pytest.mark.parametrize("folder", ["t5"], indirect=True)
def test_messages(folder, h5nmt, tmp_path, monkeypatch):
    def refusal(name):
        return h5nmt("translate", f"hf:{name}", stdin="We\n", status=2).err

    table = write_lines(tmp_path / "t.tsv", ["We will.\t我们 会"])
    flags = ["--train", table, "--dev", table, "--out", tmp_path / "data", "--no-grow-vocab"]
    assert (
        "target tokens are unknown" in h5nmt("prepare", *flags, "--vocab-from", f"hf:{folder}").err
    )
    assert "cannot load hf:" in refusal(tmp_path / "absent")
    hf.BertConfig().save_pretrained(tmp_path / "bert")
    assert "neither writes nor labels" in refusal(tmp_path / "bert")
    hf.GPT2Config().save_pretrained(tmp_path / "gpt")
    assert "its tokenizer is empty" in refusal(tmp_path / "gpt")

    pickled = shutil.copytree(folder, tmp_path / "pickled")
    torch.save({"shared.weight": Maker(tmp_path / "ran")}, pickled / "pytorch_model.bin")
    (pickled / "model.safetensors").unlink()
    assert "holds more than weights" in refusal(pickled)
    custom = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (pickled / "config.json").write_text(json.dumps(custom))
    (pickled / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "no code of its own" in refusal(pickled) and not (tmp_path / "ran").exists()
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "pip install '.[transformers]'" in refusal(folder)


@pytest.mark.parametrize("folder", ["nllb"], indirect=True)
def test_languages_must_be_named_and_known(folder, h5nmt):
    flags = ["translate", f"hf:{folder}"]
    assert "--source-lang and --target-lang" in h5nmt(*flags, stdin="We\n", status=2).err
    assert "no language code 'de'" in h5nmt(*flags, "--target-lang", "de", status=2).err
    assert "en" in plain(folder)[0].get_vocab()
    said = h5nmt(*flags, "--source-lang", "en", "--target-lang", "deu_Latn", status=2).err
    assert "no language code 'en'" in said and "'eng_Latn'" in said


@pytest.mark.parametrize("folder", ["bart"], indirect=True)
def test_a_table_of_positions_is_never_overrun(folder, h5nmt):
    result = h5nmt("translate", f"hf:{folder}", "--beam", 1, stdin="We will " * 90 + "\n")
    assert len(result.lines) == 1 and "pieces" in result.err
    network = load_model(f"hf:{folder}").network
    assert network.settings.with_dropout({"dropout": 0.25}).dropout == 0.25


@pytest.mark.parametrize("folder", ["bart"], indirect=True)
def test_byte_level_pieces_spell_only_text(folder, h5nmt):
    flags = ["--sample", "--temperature", 50, "--max-length", 9]
    lines = h5nmt("translate", f"hf:{folder}", *flags, stdin="We\n" * 100).lines
    assert not re.search("[\0-\x1f\x7f-\x9f\ufffd]", "".join(lines))
    assert not "".join(lines).isascii()


@pytest.mark.parametrize("folder", ["t5", "marian", "nllb"], indirect=True)
def test_characters_that_vanish_are_named(folder, h5nmt):
    flags = ["translate", f"hf:{folder}", *LANGUAGE_FLAGS, "--max-length", 3, "--no-protect"]
    assert h5nmt(*flags, stdin="We will.\n").err == ""
    said = h5nmt(*flags, "--prefix", "ź", stdin="We will.\nWe {will}.\nWe Ł.\n").err
    assert (
        "lacks '{', '}', 'Ł', so 2 line(s) lose some of their source (the first is line 2)" in said
    )
    assert "lacks 'ź', so 3 line(s) lose some of their prefix" in said
