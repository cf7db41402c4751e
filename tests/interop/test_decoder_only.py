"""Pretrained decoder-only models against the library's own results, and language models."""

import json
import math

import h5py
import peft
import pytest
import torch
import transformers as hf

from tests.helpers import PLAIN, loss_and_gradients, micro, read_lines, rows, to_batch, write_lines
from tests.interop.tiny_models import save_model
from transformer import Translator, prepare, train
from transformer.backends import choose_backend
from transformer.model.file import load_model


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def folder(request, text, tmp_path_factory):
    return save_model(tmp_path_factory.mktemp(request.param), request.param, text["train"])


def plain(folder):
    return hf.AutoTokenizer.from_pretrained(folder), hf.AutoModelForCausalLM.from_pretrained(folder)


def prompt_of(tokenizer, turns):
    """The text, and the token that ends a reply."""
    if not tokenizer.chat_template:
        return "".join(f"{turn}\n" for turn in turns), tokenizer.eos_token
    roles = ["user", "assistant", "user"][-len(turns) :]
    chat = [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=True)]
    return tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, tokenize=False
    ), "<|stop|>"


def generate(tokenizer, model, turns, **options):
    prompt, end = prompt_of(tokenizer, turns)
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    end = tokenizer.convert_tokens_to_ids(end)
    found = model.generate(input_ids=ids, eos_token_id=end, pad_token_id=end, **options)
    return " ".join(tokenizer.decode(found[0, ids.shape[1] :], skip_special_tokens=True).split())


def dialogues(text, turns):
    sources, targets = map(read_lines, text["dev"])
    sides = [[line[: 9 + 2 * at] for at, line in enumerate(side)] for side in (targets, sources)]
    return [[line.strip() for line in side] for side in [*sides * 2][-turns:]], targets


@pytest.mark.parametrize(("turns", "backend"), [(1, PLAIN), (3, choose_backend("cpu"))])
def test_the_loss_is_the_librarys_on_the_target_alone(folder, text, turns, backend):
    (tokenizer, model), (sources, targets), expected = plain(folder), dialogues(text, turns), 0
    for *row, target in zip(*sources, targets, strict=True):
        prompt, end = prompt_of(tokenizer, row)
        ids = tokenizer(prompt + target + end, return_tensors="pt").input_ids
        labels, given = ids.clone(), len(tokenizer(prompt).input_ids)
        labels[:, :given] = -100
        expected += model(input_ids=ids, labels=labels).loss * (ids.shape[1] - given)
    expected.backward()

    network = load_model(f"hf:{folder}").network
    batch = to_batch(network.vocabularies.prompted(None, turns).encode([*sources, targets]))
    loss, _ = loss_and_gradients(network, [batch], backend, {"train.label_smoothing": 0})
    assert float(loss) == pytest.approx(expected.item(), rel=1e-5)
    for name, weight in network.model.named_parameters():
        wanted = model.get_parameter(name).grad
        assert (weight.grad - wanted).norm() <= 1e-3 * wanted.norm() + 1e-4


@pytest.mark.parametrize("turns", [1, 2])
def test_search_matches_generate_and_beams_score_as_forced(folder, text, turns):
    (tokenizer, model), lines = plain(folder), list(zip(*dialogues(text, turns)[0], strict=True))
    translator = Translator.load(f"hf:{folder}", turns=turns)
    theirs = [generate(tokenizer, model, row, max_new_tokens=3) for row in lines]
    pairs = zip(translator.translate(lines, beam=1, max_length=3), theirs, strict=True)
    # h5nmt never writes a blank line or broken text, which a random model under `generate` may.
    compared = [(a, b) for a, b in pairs if b and b.isprintable() and "\ufffd" not in b]
    assert len(compared) > 1 and all(ours == theirs for ours, theirs in compared)
    for best, *_ in translator.search(lines[:5], beam=3, max_length=6, detail=True):
        assert best.logprob == pytest.approx(sum(p for _, p in best.token_logprobs), abs=1e-3)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_lora_trains_and_stores_only_adapters_and_exports_both_ways(
    h5nmt, folder, text, tmp_path, precision
):
    data, run, start = tmp_path / "data", tmp_path / "run", f"hf:{folder}"
    prepare(text["test"], text["dev"], data, vocab_from=start)
    settings = {"train.init_from": start, "lora.rank": 2, "lora.base_precision": precision}
    settings |= {"train.max_updates": 3, "optim.lr": 0.01, "decode.max_length": 4, "decode.beam": 1}
    train(data, run, overrides=settings | {"train.ema_decay": 0.5, "validation.metric": "loss"})
    with h5py.File(sorted(run.glob("states/update*"))[-1]) as state:
        for group in ("weights", "average", "optimizer"):
            assert state[group] and all(".lora_" in name for name in state[group])
    network = load_model(run).network
    kinds = {w.dtype for name, w in network.named_parameters() if "base_layer.weight" in name}
    assert kinds == {torch.bfloat16 if precision == "bf16" else torch.float32}

    sources, targets = map(read_lines, text["dev"])
    for kind in ("huggingface", "adapter"):
        assert "in the form" in h5nmt("export", run, "--format", kind, "--out", tmp_path / kind).err
    scores = [
        [each.logprob for each in Translator.load(name, turns=1).score(sources, targets)]
        for name in (run, f"hf:{tmp_path / 'huggingface'}", start)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-2) and sum(scores[0]) > sum(scores[2]) + 1
    tokenizer, merged = plain(tmp_path / "huggingface")
    assert tokenizer.chat_template == plain(folder)[0].chat_template
    if precision == "fp32":
        adapted, ids = (
            peft.PeftModel.from_pretrained(plain(folder)[1], tmp_path / "adapter"),
            torch.arange(9)[None],
        )
        torch.testing.assert_close(adapted(ids).logits, merged(ids).logits, atol=1e-3, rtol=1e-3)

    (run / "states" / "base.h5").unlink()
    assert h5nmt("translate", run, "-i", text["dev"][0]).lines == read_lines(run / "dev.hyp")
    flags = ["--out", run, "--config", run / "config.yaml", "--set", "train.max_updates=4"]
    assert "base.h5 is missing" in h5nmt("train", data, *flags, status=2).err


def test_a_prompts_form_is_stored_and_a_special_tokens_name_stays_text(
    h5nmt, folder, text, tmp_path
):
    flags = ["--train", *text["dev"], "--dev", *text["dev"], "--vocab-from", f"hf:{folder}"]
    h5nmt("prepare", *flags, "--out", tmp_path / "data", "--prompt", "Say: {}\\nSo: ")
    assert h5nmt("inspect", tmp_path / "data", "--text", "train").lines == [
        "\t".join(pair) for pair in zip(*map(read_lines, text["dev"]), strict=True)
    ]
    settings = {"train.init_from": f"hf:{folder}", "train.max_updates": 1, "decode.max_length": 2}
    vocabularies = load_model(
        train(tmp_path / "data", tmp_path / "run", overrides=settings)
    ).network.vocabularies
    (source,), (target,) = vocabularies.encode([["We go"], ["Wir"]])
    tokenizer = plain(folder)[0]
    assert source[:-1] + target == tokenizer("Say: We go\nSo: Wir<|end|>").input_ids
    assert tokenizer.eos_token_id not in vocabularies.encode([["a <|end|> b"]])[0][0][:-1]
    said = h5nmt("prepare", *flags, "--out", tmp_path / "other", "--prompt", "{} {}", status=2).err
    assert "one {} for each of the 1 source(s)" in said


@pytest.mark.parametrize("folder", ["gpt2"], indirect=True)
def test_a_plain_model_continues_its_source_as_it_is(folder):
    (source,), (target,) = load_model(f"hf:{folder}").network.vocabularies.encode([["We"], ["go"]])
    assert source[:-1] + target == plain(folder)[0]("We go<|end|>").input_ids


@pytest.mark.parametrize("folder", ["gpt2"], indirect=True)
def test_prompt_and_target_share_the_table_of_positions(h5nmt, folder, tmp_path):
    line, flags = "x" * 120, [f"hf:{folder}", "--json"]
    found = h5nmt("translate", *flags, "--min-length", 30, "--beam", 2, stdin=f"{line}\nx\n").lines
    assert [json.loads(each)["tokens"] > 30 for each in found] == [False, True]
    table = write_lines(tmp_path / "t.tsv", [f"{line}\t{line}"])
    assert "has 242 tokens" in h5nmt("score", *flags, "-i", table, status=2).err


@pytest.mark.parametrize("folder", ["gpt2"], indirect=True)
@pytest.mark.parametrize("pretrained", [False, True])
def test_plain_text_trains_a_language_model(h5nmt, folder, text, tmp_path, pretrained):
    data, run, dev = tmp_path / "data", tmp_path / "run", text["dev"][0]
    vocabulary = ["--vocab-from", f"hf:{folder}"] * pretrained
    said = h5nmt(
        "prepare", "--train", text["train"][0], "--dev", dev, "--out", data, *vocabulary
    ).err
    assert "data for a language model" in said
    tuning = ["--set", f"train.init_from=hf:{folder}", "train.max_updates=2"]
    h5nmt("train", data, "--out", run, *(tuning if pretrained else micro(preset=None)))
    assert load_model(run).network.settings.kind == (
        "huggingface-causal" if pretrained else "decoder-only"
    )
    perplexity = rows(run, "validation")[-1]["perplexity"]
    assert json.loads(h5nmt("evaluate", run, "-i", dev, "--json").out)[
        "perplexity"
    ] == pytest.approx(perplexity, rel=1e-3)
    scored = [line.split("\t") for line in h5nmt("score", run, "-i", dev).lines]
    mean = sum(float(row[0]) for row in scored) / sum(int(row[1]) for row in scored)
    assert math.exp(-mean) == pytest.approx(perplexity, rel=1e-3)
    begun, free = h5nmt("translate", run, "--max-length", 5, stdin="We will\n\n").lines
    assert begun.startswith("We will") and free
