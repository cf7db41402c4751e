"""Published models under h5nmt and under `transformers` alone: losses, predictions and exports.

    python -m scripts.bench.quality.agreement WORK DATA [NAME ...]

Each takes 100 inputs from DATA (see tasks.py). The library's side runs one input at a time, on
the folder that h5nmt exports if --exported is given.
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from scripts.bench.lib.common import H5NMT, corpus_file, run
from transformer import Labeller, Translator
from transformer.corpus.options import ReadOptions
from transformer.tasks.labelling.examples import Example, ExampleWarnings
from transformer.tasks.labelling.readers import open_examples

COUNT = 100
NEW_TOKENS = 12
MODELS = {
    "gpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM"),
    "chat": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
    "classify": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
    ),
    "tag": ("dslim/bert-base-NER", "AutoModelForTokenClassification"),
    "extract": (
        "distilbert/distilbert-base-cased-distilled-squad",
        "AutoModelForQuestionAnswering",
    ),
}
CONLL_TYPES = {"person": "PER", "location": "LOC", "corporation": "ORG", "group": "ORG"}
Result = tuple[float, int, str]  # the summed loss, its terms, and the prediction


def examples_for(name: str, data: Path) -> list[Example]:
    def read(task: str, file: str, *columns: str) -> list[Example]:
        paths = [str(corpus_file(data, file))]
        return open_examples(task, paths, ReadOptions(columns), texts=1, with_answers=True).read()

    if name == "extract":
        found = read(name, "xquad/en.json")
        return [each for each in found if len(each.texts[1]) < 1200][::9][:COUNT]  # one window each
    if name == "classify":  # any labels serve to compare losses
        found = read(name, "mrpc/dev.tsv", "#1 String", "Quality")[:COUNT]
        return [e._replace(answers=(("NEGATIVE", "POSITIVE")[int(e.answers[0])],)) for e in found]
    if name == "tag":
        found = [each for each in read(name, "wnut17/dev.conll") if each.texts[0].isascii()][:COUNT]
        tags = (
            [t[:2] + CONLL_TYPES.get(t[2:], "MISC") * (t != "O") for t in e.answers[0].split()]
            for e in found
        )
        return [e._replace(answers=(" ".join(own),)) for e, own in zip(found, tags, strict=True)]
    found = read("classify", "mrpc/dev.tsv", "#1 String", "Quality")[:COUNT]
    halves = ((words[:6], words[6:]) for words in (each.texts[0].split() for each in found))
    return [Example(0, (" ".join(start),), (" ".join(rest),)) for start, rest in halves]


def generated(tokenizer: Any, model: Any, example: Example) -> Result:
    prompt = example.texts[0]
    gap = "" if tokenizer.chat_template else " "
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": example.texts[0]}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    given, whole = (
        tokenizer(text, return_tensors="pt").input_ids
        for text in (prompt, prompt + gap + example.answers[0] + tokenizer.eos_token)
    )
    labels = whole.clone()
    terms = whole.shape[1] - given.shape[1]
    labels[:, :-terms] = -100
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    written = model.generate(given, num_beams=1, do_sample=False, suppress_tokens=None, **lengths)
    text = " ".join(
        tokenizer.decode(written[0, given.shape[1] :], skip_special_tokens=True).split()
    )
    return float(model(whole, labels=labels).loss) * terms, terms, text


def labelled(name: str, tokenizer: Any, model: Any, example: Example) -> Result:
    ids = model.config.label2id
    (answer, *_) = example.answers
    if name == "classify":
        found = model(
            **tokenizer(*example.texts, return_tensors="pt"), labels=torch.tensor([ids[answer]])
        )
        return float(found.loss), 1, model.config.id2label[int(found.logits.argmax())]
    if name == "tag":
        inputs = tokenizer(example.texts[0].split(), is_split_into_words=True, return_tensors="pt")
        firsts = [inputs.word_to_tokens(at).start for at in range(len(answer.split()))]
        labels = torch.full_like(inputs.input_ids, -100)
        labels[0, firsts] = torch.tensor([ids[tag] for tag in answer.split()])
        found = model(**inputs, labels=labels)
        tags = (model.config.id2label[at] for at in found.logits[0, firsts].argmax(1).tolist())
        return float(found.loss) * len(firsts), len(firsts), " ".join(tags)
    inputs = tokenizer(*example.texts, return_tensors="pt")
    first, last = (
        torch.tensor([inputs.char_to_token(example.answer_start + at, None, 1)])
        for at in (0, len(answer) - 1)
    )
    found = model(**inputs, start_positions=first, end_positions=last)
    inside = torch.tensor([owner == 1 for owner in inputs.sequence_ids()])
    allowed = (inside[:, None] & inside).triu().tril(29)
    sums = (found.start_logits.T + found.end_logits).masked_fill(~allowed, -torch.inf)
    start, end = (inputs.token_to_chars(at) for at in divmod(int(sums.argmax()), len(inside)))
    return float(found.loss), 1, example.texts[1][start.start : end.end]


def ours(name: str, examples: list[Example]) -> tuple[float, list[str]]:
    model = f"hf:{MODELS[name][0]}"
    if name in ("gpt2", "chat"):
        translator = Translator.load(model, device="cpu")
        lines = [each.texts for each in examples]
        scored = translator.score(lines, [each.answers[0] for each in examples])
        texts = translator.translate(lines, beam=1, min_length=NEW_TOKENS, max_length=NEW_TOKENS)
        return -sum(each.logprob for each in scored), texts
    labeller = Labeller.load(model, device="cpu")
    losses = []
    with ExampleWarnings(name) as warnings:
        found = labeller.label(
            examples, warnings, lambda *batch: losses.append(float(labeller.scheme.loss(*batch)))
        )
    return sum(losses), [each.text for each in found]


@torch.no_grad()
def theirs(name: str, place: object, examples: list[Example]) -> Iterator[Result]:
    tokenizer = hf.AutoTokenizer.from_pretrained(place)
    model = getattr(hf, MODELS[name][1]).from_pretrained(place, dtype=torch.float32)
    for example in examples:
        writes = name in ("gpt2", "chat")
        yield (
            generated(tokenizer, model, example)
            if writes
            else labelled(name, tokenizer, model, example)
        )


def compare(args: argparse.Namespace, name: str) -> None:
    examples = examples_for(name, args.data)
    place = MODELS[name][0]
    if args.exported:
        shutil.rmtree(folder := args.work / name, ignore_errors=True)
        run(*H5NMT, "export", f"hf:{place}", "--format", "huggingface", "--out", folder)
        place = folder
    loss, texts = ours(name, examples)
    losses, terms, expected = zip(*theirs(name, place, examples), strict=True)
    differing = [pair for pair in zip(texts, expected, strict=True) if pair[0] != pair[1]]
    print(
        f"{MODELS[name][0]}: loss {loss / sum(terms):.6f} against {sum(losses) / sum(terms):.6f}; "
        f"{len(texts) - len(differing)} of {len(texts)} predictions are the same",
        *differing[:3],
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--exported", action="store_true")
    arguments = parser.parse_args()
    for each in arguments.names or MODELS:
        compare(arguments, each)
