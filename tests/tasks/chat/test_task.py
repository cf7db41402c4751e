"""Training on chats counts the replies alone, and the model then replies to chats."""

import json

import pytest
import torch
import transformers as hf

from tests.helpers import (
    PLAIN,
    assert_same_run,
    assert_same_updates,
    interrupt,
    loss_and_gradients,
    read_lines,
    rows,
    write_lines,
)
from tests.pretend_gpu import pretend_gpu
from tests.tasks.chat.examples import CHATS, chat, stored, write_chats
from transformer import InputError, Translator, prepare, train
from transformer.backends import choose_backend
from transformer.backends.executor import Executor
from transformer.data.dataset import DataSet
from transformer.model.batch import Batch
from transformer.model.file import load_model


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    return write_chats(tmp_path_factory.mktemp("chats") / "chats.jsonl", CHATS)


@pytest.fixture(scope="module")
def data(llama, chats):
    prepare(chats, chats, chats.parent / "data", vocab_from=f"hf:{llama}")
    return chats.parent / "data"


@pytest.fixture(scope="module")
def library_loss(llama, data):
    """The library's model with the gradients of its summed loss; each chat's loss; the tokens."""
    model = hf.AutoModelForCausalLM.from_pretrained(llama)
    losses = []
    for ids, mask in stored(data):
        inputs = torch.tensor([ids])
        labels = inputs.masked_fill(~torch.tensor([mask]), -100)
        losses.append(model(input_ids=inputs, labels=labels).loss * sum(mask))
    sum(losses).backward()
    return model, [loss.item() for loss in losses], sum(sum(mask) for _, mask in stored(data))


@pytest.mark.parametrize("backend", [PLAIN, choose_backend("cpu")], ids=["plain", "accelerated"])
def test_loss_and_gradients_are_the_librarys(llama, data, library_loss, backend):
    model, losses, _ = library_loss
    network = load_model(f"hf:{llama}").network
    with DataSet(data) as opened:
        batches = [Batch.pad(opened.train.batch(index)) for index in range(len(opened.train))]
    loss, _ = loss_and_gradients(network, batches, backend, {"train.label_smoothing": 0})
    assert float(loss) == pytest.approx(sum(losses), rel=1e-5)
    for name, weight in network.model.named_parameters():
        wanted = model.get_parameter(name).grad
        assert (weight.grad - wanted).norm() <= 1e-3 * wanted.norm() + 1e-4


@pytest.mark.parametrize("more", [{}, {"train.batch_tokens": 20, "train.subword_dropout": 0.1}])
def test_updates_validation_and_scores_count_the_replies(
    h5nmt, llama, chats, data, library_loss, tmp_path, more
):
    _, losses, tokens = library_loss
    settings = {"train.init_from": f"hf:{llama}", "train.max_updates": 1, "optim.lr": 1e-12}
    settings |= {"train.update_tokens": tokens, "precision": "fp32"}
    run = tmp_path / "run"
    train(data, run, overrides=settings | more)
    (update,) = rows(run)
    assert update["tokens"] == tokens
    for row in (update, rows(run, "validation")[-1]):
        assert row["loss"] == pytest.approx(sum(losses) / tokens, abs=1e-4)
    scored = [json.loads(line) for line in h5nmt("score", run, "-i", chats, "--json").lines]
    assert [-line["logprob"] for line in scored] == pytest.approx(losses, abs=1e-3)
    assert sum(line["tokens"] for line in scored) == tokens


def test_a_model_learns_its_chats_and_writes_them_back(h5nmt, gpt2, chats, tmp_path):
    """It has no template of its own, so this also follows the plain one into the export."""
    data, run = tmp_path / "data", tmp_path / "run"
    prepare(chats, chats, data, vocab_from=f"hf:{gpt2}")
    settings = {"train.init_from": f"hf:{gpt2}", "train.max_updates": 100, "optim.lr": 0.02}
    settings |= {"train.update_tokens": 20, "train.validate_every": 100, "model.dropout": 0.0}
    settings |= {"model.attention_dropout": 0.0, "decode.beam": 1, "validation.metric": "chrf"}
    train(data, run, overrides=settings)
    replies = [messages[-1]["content"] for messages in CHATS]
    written = h5nmt("translate", run, "-i", chats, "--json").lines
    assert [json.loads(line)["text"] for line in written] == replies
    plain = h5nmt("translate", run, "--format", "chat", stdin=chats.read_text()).lines
    assert plain == read_lines(run / "dev.hyp") == [" ".join(text.split()) for text in replies]
    assert "--format chat" in h5nmt("translate", run, stdin=chats.read_text(), status=2).err
    assert h5nmt("translate", run, stdin="We will.\n").lines == ["Ja."]
    assert json.loads(h5nmt("evaluate", run, "-i", chats, "--json").out)["chrf"] == 100

    h5nmt("export", run, "--format", "huggingface", "--out", tmp_path / "out")
    assert Translator.load(f"hf:{tmp_path / 'out'}").reply(CHATS) == replies
    tokenizer = hf.AutoTokenizer.from_pretrained(tmp_path / "out")
    model = hf.AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    for *prompt, reply in CHATS:
        ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=False)
        generated = model.generate(torch.tensor([ids]))[0, len(ids) :]
        assert tokenizer.decode(generated, skip_special_tokens=True).strip() == reply["content"]


def test_a_run_with_lora_resumes_exactly(h5nmt, llama, data, tmp_path, monkeypatch):
    settings = [f"train.init_from=hf:{llama}", "lora.rank=2", "train.max_updates=4"]
    settings += ["train.update_tokens=10", "train.batch_tokens=20"]
    h5nmt("train", data, "--out", tmp_path / "unbroken", "--set", *settings)
    interrupt(monkeypatch, Executor, "run", call=2)
    h5nmt("train", data, "--out", tmp_path / "run", "--set", *settings, status=143)
    h5nmt("train", data, "--out", tmp_path / "run", "--set", *settings)
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_long_replies_to_short_requests_lift_the_length_limit(llama, tmp_path):
    path = write_chats(tmp_path / "chats.jsonl", [chat("A", "x" * 90)])
    prepare(path, out=tmp_path / "data", vocab_from=f"hf:{llama}", dev_size=0)
    settings = {"train.init_from": f"hf:{llama}", "train.max_updates": 1}
    run = train(tmp_path / "data", tmp_path / "run", overrides=settings)
    assert load_model(run).info.decode.max_length == 256
    settings["decode.max_length_ratio"] = 0.5
    run = train(tmp_path / "data", tmp_path / "limited", overrides=settings)
    assert load_model(run).info.decode.max_length is None  # which would override the user's ratio


def test_files_of_replies_are_scored_without_a_model(h5nmt, chats, tmp_path):
    replies = [" ".join(messages[-1]["content"].split()) for messages in CHATS]
    right = write_lines(tmp_path / "right", replies)
    wrong = write_lines(tmp_path / "wrong", replies[::-1])
    flags = ["-i", chats, "--systems", right, wrong, "--metrics", "accuracy", "--json"]
    systems = json.loads(h5nmt("evaluate", *flags).out)["systems"]
    assert [system["accuracy"] for system in systems] == pytest.approx([100, 100 / 3], abs=0.01)


def test_a_gpu_makes_the_same_updates_and_replies(llama, data, tmp_path):
    parent = tmp_path / "parent.h5"  # transformers loads through `meta`, where the pretend GPU is
    load_model(f"hf:{llama}").save(parent)
    settings = {"train.init_from": parent, "train.max_updates": 2, "precision": "fp32"}
    settings |= {"train.update_tokens": 10, "train.batch_tokens": 20, "lora.rank": 2}
    settings |= {"validation.metric": "chrf", "decode.max_length": 2}
    train(data, tmp_path / "cpu", overrides=settings | {"device": "cpu"})
    with pretend_gpu():
        train(data, tmp_path / "cuda", overrides=settings | {"device": "cuda"})
    assert_same_updates(tmp_path / "cuda", tmp_path / "cpu")
    assert read_lines(tmp_path / "cuda" / "dev.hyp") == read_lines(tmp_path / "cpu" / "dev.hyp")


def test_refusals(h5nmt, llama, gpt2, chats, data, tmp_path):
    assert "set train.init_from" in h5nmt("train", data, "--out", tmp_path / "run", status=2).err
    assert "no chat template" in h5nmt("translate", f"hf:{gpt2}", "-i", chats, status=2).err
    for command in ("translate", "score", "evaluate"):
        refusal = h5nmt(command, f"hf:{llama}", "-i", chats, "--prompt", "Q: {}", status=2)
        assert "--prompt does not go with chats" in refusal.err
    translator = Translator.load(f"hf:{llama}")
    with pytest.raises(InputError, match=r"line 2: the chat needs .* takes only 128"):
        translator.reply([CHATS[1], chat("x" * 150)])
    with pytest.raises(InputError, match="--tag does not go with chats"):
        translator.reply(CHATS, tag="<a>")
