"""Fine-tuning speed and memory beside `transformers`' `Trainer` with length grouping.

    python -m scripts.bench.speed.tasks WORK DATA mrpc|e2e [--against Trainer whole bf16]

Both sides have the same model, adapters, dropout rates, fused AdamW with clipping, fp32, and 16
examples an update on average. Speeds are non-pad tokens that the model reads, per second.
`whole` is h5nmt without LoRA, and `bf16` with its base weights in bf16.
"""

import argparse
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from scripts.bench.lib.common import THIS_COMMAND, Figures, alternate, run_for_figures
from scripts.bench.lib.their_trainer import Clock, time_trainer
from scripts.bench.quality.tasks import TASKS, prepared
from transformer.data.dataset import DataSet

EXAMPLES = 16
RANK = 8
SETTINGS = {
    "h5nmt": {},
    "whole": {"lora.rank": 0},
    "bf16": {"lora.base_precision": "bf16"},
}


def h5nmt(args: argparse.Namespace) -> None:
    from transformer import train
    from transformer.training.trainer import Trainer

    clock = Clock(args.updates)
    step = Trainer.step
    out = args.work / args.name / "timed"
    ends = 2 * (args.name == "e2e")  # of the source and the target, which the model does not read

    def timed_step(trainer: Trainer, update: Any) -> None:
        step(trainer, update)
        stream = trainer.accumulator.scheduler.stream
        tokens = (
            stream.tokens(at)[: ends or 1].sum() - ends * stream.examples(at)
            for at in range(update.after)
        )
        clock.mark(int(sum(tokens)))

    Trainer.step = timed_step
    settings = {"train.init_from": f"hf:{TASKS[args.name].model}", "model.attention_dropout": 0.1}
    settings |= {"device": "cpu", "precision": "fp32"}
    # An update ends with the batch that reaches the threshold, so that lies below the mean.
    if args.name == "e2e":
        settings |= {"lora.rank": RANK, "train.batch_tokens": 240, "train.update_tokens": 340}
    else:
        settings |= {"train.update_tokens": 12}
    shutil.rmtree(out, ignore_errors=True)
    train(args.work / args.name / "data", out, None, settings | SETTINGS[args.run])


def library(args: argparse.Namespace) -> None:
    import peft
    import transformers as hf

    name = TASKS[args.name].model
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    with DataSet(args.work / args.name / "data") as data:
        batches = (data.train.batch(at) for at in range(len(data.train)))
        rows = [
            row for sides in batches for row in zip(*(s.to_lists() for s in sides), strict=True)
        ]
    if args.name == "mrpc":
        model = hf.AutoModelForSequenceClassification.from_pretrained(name)
        collator = hf.DataCollatorWithPadding(tokenizer)
        examples = [
            {"input_ids": ids, "token_type_ids": [m // 2 for m in marks], "label": label}
            for ids, marks, (label,) in rows
        ]
    else:
        adapters = peft.LoraConfig(
            task_type="CAUSAL_LM", r=RANK, target_modules="all-linear", fan_in_fan_out=True
        )
        model = peft.get_peft_model(hf.AutoModelForCausalLM.from_pretrained(name), adapters)
        tokenizer.pad_token, collator = tokenizer.eos_token, hf.DataCollatorForSeq2Seq(tokenizer)
        examples = [{"input_ids": a[:-1] + b, "labels": [-100] * (len(a) - 1) + b} for a, b in rows]

    def count(batch: Any) -> Any:
        return batch["attention_mask"].sum()

    parts = model, collator, examples
    time_trainer("", parts, count, Clock(args.updates), args.work / "trainer", EXAMPLES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=["mrpc", "e2e"])
    parser.add_argument(
        "--against", nargs="+", choices=["Trainer", "whole", "bf16"], default=["Trainer"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=10)
    parser.add_argument("--run", choices=[*SETTINGS, "Trainer"], help="time one, in this process")
    args = parser.parse_args()
    if args.run:
        return library(args) if args.run == "Trainer" else h5nmt(args)
    prepared(args.work, args.data, args.name)

    def measure(name: str) -> Figures:
        return run_for_figures(*THIS_COMMAND, "--run", name)

    contenders = {name: partial(measure, name) for name in ["h5nmt", *args.against]}
    alternate(contenders, args.rounds, "tokens_per_second")


if __name__ == "__main__":
    main()
