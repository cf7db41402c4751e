"""Fine-tuning speed beside `Seq2SeqTrainer` with length grouping, and agreement with the library.

    python -m scripts.bench.speed.finetuning WORK MULTI30K_RAW [--model google-t5/t5-small]

Needs the `transformers` extra and `accelerate`. Both train all weights with fused AdamW, dropout
0.1, no label smoothing and about 1,000 target tokens an update.
"""

import argparse
import shutil
from functools import partial
from pathlib import Path

from scripts.bench.lib.common import (
    H5NMT,
    THIS_COMMAND,
    Figures,
    alternate,
    corpus_file,
    run,
    run_for_figures,
    training_speed,
)
from scripts.bench.lib.generated import write_pairs
from scripts.bench.lib.their_trainer import WARMUP, Clock, time_trainer
from transformer.corpus.parallel import collect, read_parallel

PREFIX = "translate English to German: "


def read(args: argparse.Namespace, split: str) -> list[list[str]]:
    paths = [str(corpus_file(args.corpus, f"{split}.{side}")) for side in ("en", "de")]
    return collect(read_parallel(paths))


def h5nmt(args: argparse.Namespace) -> Figures:
    out = args.work / "run"
    settings = [f"train.init_from=hf:{args.model}", "train.label_smoothing=0"]
    shutil.rmtree(out, ignore_errors=True)
    settings += [
        f"train.max_updates={WARMUP + args.updates}",
        "train.update_tokens=900",
        "device=cpu",
    ]
    flags = ["--out", out, "--config", "finetune", "--set", *settings]
    _, peak = run(*H5NMT, "train", args.work / "data", *flags)
    return {"tokens_per_second": training_speed(out, WARMUP), "peak_mb": peak}


def library_trainer(args: argparse.Namespace) -> None:
    import transformers as hf

    tokenizer = hf.AutoTokenizer.from_pretrained(args.model)
    sources, targets = read(args, "train")
    encoded = tokenizer([PREFIX + line for line in sources], text_target=targets)
    examples = [dict(zip(encoded, row, strict=True)) for row in zip(*encoded.values(), strict=True)]
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(args.model)
    time_trainer(
        "Seq2Seq",
        (model, hf.DataCollatorForSeq2Seq(tokenizer, model), examples),
        lambda batch: (batch["labels"] != -100).sum(),
        Clock(args.updates),
        args.work / "trainer",
        args.sentences,
        gradient_accumulation_steps=max(1, 56 // args.sentences),
    )


def agreement(args: argparse.Namespace) -> None:
    """Compare h5nmt on `--compare` with plain `transformers` on `--model`."""
    import torch
    import transformers as hf

    from transformer import Translator

    sources, targets = (side[:100] for side in read(args, "val"))
    translator = Translator.load(args.compare, device="cpu", source_prefix=PREFIX)
    tokenizer = hf.AutoTokenizer.from_pretrained(args.model)
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(args.model).eval()
    texts = [PREFIX + line for line in sources]
    inputs = tokenizer(texts, text_target=targets, padding=True, return_tensors="pt")
    labels = inputs.pop("labels")
    with torch.no_grad():
        loss = model(
            **inputs, labels=labels.masked_fill(labels == tokenizer.pad_token_id, -100)
        ).loss
    scored = translator.score(sources, targets)
    ours = -sum(each.logprob for each in scored) / sum(each.tokens for each in scored)
    print(f"loss: h5nmt {ours:.6f}, transformers {loss:.6f}")
    ids = model.generate(**inputs, num_beams=1, max_new_tokens=128)
    theirs = tokenizer.batch_decode(ids, skip_special_tokens=True)
    same = sum(map(str.__eq__, translator.translate(sources, beam=1), theirs))
    print(f"greedy: {same} of {len(sources)} lines are the same")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--updates", type=int, default=12)
    parser.add_argument("--sentences", type=int, default=28, help="in a batch of the library's")
    parser.add_argument("--compare", metavar="MODEL", help="check agreement instead of speed")
    parser.add_argument("--library", action="store_true", help="time the library in this process")
    args = parser.parse_args()
    if args.compare or args.library:
        return agreement(args) if args.compare else library_trainer(args)
    args.work.mkdir(parents=True, exist_ok=True)
    train = [corpus_file(args.corpus, f"train.{side}") for side in ("en", "de")]
    dev = write_pairs(args.work / "dev", 1, mean_words=3)
    flags = ["--vocab-from", f"hf:{args.model}", "--source-prefix", PREFIX]
    run(*H5NMT, "prepare", "--train", *train, "--dev", *dev, *flags, "--out", args.work / "data")
    theirs = partial(run_for_figures, *THIS_COMMAND, "--library")
    contenders = {"h5nmt": partial(h5nmt, args), "Seq2SeqTrainer": theirs}
    alternate(contenders, args.rounds, "tokens_per_second")


if __name__ == "__main__":
    main()
