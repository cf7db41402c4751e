"""Chats become the ids of the tokenizer's own template, with the loss on the replies."""

import json
import shutil

import pyarrow
import pyarrow.parquet
import pytest
import transformers as hf

from tests.helpers import read_lines
from tests.interop.tiny_models import CHAT
from tests.tasks.chat.examples import CHATS, chat, learned, stored, write_chats
from transformer import InputError, prepare
from transformer.corpus.chats import Chat, read_chats
from transformer.corpus.options import ReadOptions
from transformer.interop.huggingface.loading import load_vocabularies

# Like Qwen3's, it puts an empty block before the last reply only, and not after its own prompt.
THINKING = CHAT.replace(
    "{{ m.content }}", "{% if loop.last and m.role == 'assistant' %}(.)\n{% endif %}{{ m.content }}"
)
WITH_TOOLS = "{{ tools | tojson if tools }}" + CHAT.replace(
    "{{ m.content }}",
    "{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}",
)
CALL = {"name": "add", "arguments": {"a": 1}}
TOOL_CHAT = [
    {"role": "user", "content": "Add."},
    {"role": "assistant", "content": None, "tool_calls": [CALL | {"arguments": '{"a": 1}'}]},
    {"role": "tool", "content": "2"},
    {"role": "assistant", "content": "Two."},
]


def with_template(model, template, folder):
    shutil.copytree(model, folder)
    (folder / "chat_template.jinja").write_text(template)
    return folder


def prepared(model, chats, folder, **options):
    """The tokenizer, and what is stored of `chats`."""
    path = write_chats(folder / "chats.jsonl", chats)
    prepare(path, out=folder / "data", vocab_from=f"hf:{model}", dev_size=0, force=True, **options)
    return hf.AutoTokenizer.from_pretrained(model), stored(folder / "data")


@pytest.mark.parametrize("template", [CHAT, THINKING], ids=["plain", "thinking"])
def test_the_ids_are_the_templates_and_the_loss_is_on_each_reply(llama, tmp_path, template):
    model = with_template(llama, template, tmp_path / "model")
    tokenizer, rows = prepared(model, CHATS, tmp_path)
    vocabularies = load_vocabularies(f"hf:{model}")
    for messages, (ids, mask) in zip(CHATS, rows, strict=True):
        assert ids == tokenizer.apply_chat_template(messages, return_dict=False)
        replies = [turn["content"] for turn in messages if turn["role"] == "assistant"]
        assert learned(tokenizer, ids, mask) == [f"{reply}<|stop|>" for reply in replies]
        # To write the last reply, the model is given just what stood before it in training.
        prompt = vocabularies.target.chat_encoder().encode_prompt(Chat(messages).prompt())
        assert prompt == ids[: len(prompt)] and mask[len(prompt) - 1 : len(prompt) + 1] == [0, 1]
    # So it is when a line of text is the user's turn.
    ((source,),) = vocabularies.encode([["We will."]])
    assert source[:-1] == rows[1][0][: rows[1][1].index(True)]


def test_each_published_form_gives_the_same_chats(tmp_path):
    expected = [chat("Shout.\n\ngo", "GO", system="Be."), chat("A?", "B.", "Name one.", "Elbe")]
    speakers = {"system": "system", "user": "human", "assistant": "gpt"}
    forms = {
        "messages": [{"messages": messages} for messages in expected],
        "sharegpt": [
            {"conversations": [{"from": speakers[m["role"]], "value": m["content"]} for m in turns]}
            for turns in expected
        ],
        "alpaca": [
            {
                "instruction": "Shout.",
                "input": "go",
                "output": "GO",
                "system": "Be.",
                "history": [],
            },
            {"instruction": "Name one.", "input": "", "output": "Elbe", "history": [["A?", "B."]]},
        ],
    }
    for name, records in forms.items():
        paths = [write_chats(tmp_path / f"{name}.jsonl", records), tmp_path / f"{name}.json"]
        paths[1].write_text(json.dumps(records, indent=1), encoding="utf-8-sig", newline="\r\n")
        paths.append(tmp_path / f"{name}.parquet")
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), paths[2])
        for path in paths:
            chats = read_chats(str(path), ReadOptions())
            assert [parsed.messages for _, parsed in chats] == expected, path


def test_a_special_tokens_name_stays_text_and_a_weight_of_0_is_not_learned(llama, tmp_path):
    messages = chat("a<|stop|>b", "Bad.", "Again.", "c<|stop|>d")
    messages[1]["weight"] = 0
    tokenizer, ((ids, mask),) = prepared(llama, [messages], tmp_path)
    assert tokenizer.decode(ids) == tokenizer.apply_chat_template(messages, tokenize=False)
    assert ids.count(tokenizer.convert_tokens_to_ids("<|stop|>")) == len(messages)
    assert learned(tokenizer, ids, mask) == ["c<|stop|>d<|stop|>"]


def test_a_tokenizer_without_a_template_gets_a_plain_one(gpt2, tmp_path):
    tokenizer, ((ids, mask),) = prepared(gpt2, [chat("A", "B", "C", "D", system="S")], tmp_path)
    assert tokenizer.decode(ids).startswith("<|end|>System: S\n\nUser: A\n\nAssistant: B<|end|>")
    assert learned(tokenizer, ids, mask) == [" B<|end|>", " D<|end|>"]


def test_tool_calls_are_learned_where_the_template_has_them(llama, tmp_path):
    record = {"messages": TOOL_CHAT, "tools": [{"type": "function", "function": {"name": "add"}}]}
    model = with_template(llama, WITH_TOOLS, tmp_path / "model")
    tokenizer, ((ids, mask),) = prepared(model, [record], tmp_path)
    assert tokenizer.decode(ids).startswith(json.dumps(record["tools"]))
    assert learned(tokenizer, ids, mask) == [json.dumps(CALL) + "<|stop|>", "Two.<|stop|>"]


def test_what_cannot_be_trained_on_is_counted_and_listed(h5nmt, llama, tmp_path):
    long = "x" * 150
    chats = [CHATS[1], TOOL_CHAT, chat("No reply."), chat("A", long), chat("A", "B", "C", long)]
    path = write_chats(tmp_path / "chats.jsonl", chats)
    flags = ["--train", path, "--vocab-from", f"hf:{llama}", "--out", tmp_path / "data"]
    said = h5nmt("prepare", *flags, "--dev-size", 0).err
    assert (
        "no place for tool calls" in said and "1 chat cut after the last reply within 128" in said
    )
    dropped = read_lines(tmp_path / "data" / "dropped.tsv")[1:]
    assert dropped == ["1\t2\ttemplate", "1\t3\tempty", "1\t4\ttoo-long"]
    tokenizer = hf.AutoTokenizer.from_pretrained(llama)
    kept = [learned(tokenizer, *row) for row in stored(tmp_path / "data")]
    assert kept == [["Ja.<|stop|>"], ["B<|stop|>"]]
    assert "up to date" in h5nmt("prepare", *flags, "--dev-size", 0).err

    dev = write_chats(tmp_path / "dev.jsonl", [CHATS[1], chats[-1]])
    said = h5nmt("prepare", *flags, "--dev", dev, "--force", status=2).err
    assert "dev.jsonl, line 2" in said and "takes only 128" in said


def test_chats_that_begin_alike_are_held_out_together(llama, tmp_path):
    chats = [chat(f"Q{number % 3}", f"A{number}") for number in range(6)]
    path = write_chats(tmp_path / "chats.jsonl", chats)
    splits = prepare(path, out=tmp_path / "data", vocab_from=f"hf:{llama}")["splits"]
    assert (splits["train"]["examples"], splits["dev"]["examples"]) == (4, 2)


def test_refusals(llama, tmp_path):
    path = write_chats(tmp_path / "chats.jsonl", CHATS)
    with pytest.raises(InputError, match=r"--vocab-from hf:NAME, or choose .* --columns"):
        prepare(path, out=tmp_path / "data")
    with pytest.raises(InputError, match="--source-prefix does not go with chats"):
        prepare(path, out=tmp_path / "data", vocab_from=f"hf:{llama}", source_prefix="a")
    image = [{"role": "user", "content": [{"type": "image"}]}]
    with pytest.raises(InputError, match="line 2: a turn holds more than text"):
        prepared(llama, [CHATS[0], image], tmp_path)
    with pytest.raises(InputError, match="line 1: a turn is a list of texts"):
        prepared(llama, [[{"role": "user", "content": ["a", "b"]}]], tmp_path)
    without_system = CHAT.replace("in messages", "in messages if m.role != 'system'")
    with pytest.raises(InputError, match="leaves out its system turn"):
        prepared(with_template(llama, without_system, tmp_path / "model"), CHATS[:1], tmp_path)
