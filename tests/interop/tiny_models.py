"""Tiny random models that label or continue text, and files for each task."""

import json

import torch
import transformers as hf
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

from tests.helpers import read_lines, write_lines

CHAT = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|stop|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
HEADS = {
    "classify": hf.AutoModelForSequenceClassification,
    "regress": hf.AutoModelForSequenceClassification,
    "tag": hf.AutoModelForTokenClassification,
    "extract": hf.AutoModelForQuestionAnswering,
}
LABELS = {"classify": ["long", "short"], "regress": ["LABEL_0"], "tag": ["O", "B-X", "I-X"]}
SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SHAPE |= {"intermediate_size": 32, "max_position_embeddings": 96, "initializer_range": 0.4}


def tokenizer_for(family, files):
    files = list(map(str, files))
    if family == "bert":
        learner = BertWordPieceTokenizer(lowercase=False)
        learner.train(files, vocab_size=150, show_progress=False)
        return hf.BertTokenizer(vocab=learner.get_vocab(), do_lower_case=False)
    learner = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"] if family == "roberta" else ["<|end|>"]
    learner.train(files, vocab_size=400, special_tokens=specials, show_progress=False)
    model = json.loads(learner.to_str())["model"]
    parts = {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}
    if family == "roberta":
        return hf.RobertaTokenizer(**parts)
    names = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|end|>")
    tokenizer = hf.GPT2Tokenizer(**parts, **names)
    if family == "llama":
        tokenizer.add_tokens(["<|start|>", "<|stop|>"], special_tokens=True)
        tokenizer.chat_template = CHAT
    return tokenizer


def save_model(folder, family, files, task=None):
    """Without a `task`: an encoder that has no head, or a language model."""
    tokenizer = tokenizer_for(family, files)
    options = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, **SHAPE}
    if task in LABELS:
        options["id2label"] = dict(enumerate(LABELS[task]))
    plain = hf.AutoModelForMaskedLM
    if family in ("gpt2", "llama"):
        plain, end = hf.AutoModelForCausalLM, tokenizer.eos_token_id
        options |= {"bos_token_id": end, "eos_token_id": end, "max_position_embeddings": 128}
    torch.manual_seed(0)
    model = HEADS.get(task, plain).from_config(hf.AutoConfig.for_model(family, **options))
    if family in ("gpt2", "llama") and not task:  # so that it seldom writes broken text
        rare = [
            i
            for i in range(len(tokenizer))
            if not tokenizer.decode([i]).isascii() or not tokenizer.decode([i]).isprintable()
        ]
        model.lm_head.weight.data[rare] *= 0.1
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def tags_of(line):
    """Two words from the second on are an entity."""
    return ["O", "B-X", "I-X", *["O"] * 99][: len(line.split())]


def write_task(path, task, files, count):
    """Examples made of the first pairs of some parallel files."""
    sources, targets = (read_lines(file)[:count] for file in files)
    pairs = list(zip(sources, targets, strict=True))
    if task == "tag":
        blocks = (zip(line.split(), tags_of(line), strict=True) for line in sources)
        return write_lines(path, [row for own in blocks for row in [*map("\t".join, own), ""]])
    if task == "regress":
        return write_lines(path, [f"{a}\t{b}\t{len(a) / 20 - 2}" for a, b in pairs])
    if task == "classify":
        return write_lines(path, [f"{a}\t{b}\t{LABELS[task][len(a) % 2]}" for a, b in pairs])
    paragraphs = []
    for at, (source, target) in enumerate(pairs):
        before = " ".join(targets[at - 1] for _ in range(at % 4)) + "\n"
        answers = [{"text": target.split()[0], "answer_start": len(before)}] * bool(at % 5)
        asked = {"id": str(at), "question": " ".join(source.split()[:2]), "answers": answers}
        paragraphs.append({"context": before + target, "qas": [asked]})
    path.write_text(json.dumps({"version": "2", "data": [{"paragraphs": paragraphs}]}))
    return path
