"""Timing `transformers`' trainers with length grouping, in fp32 with fused AdamW."""

import json
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

WARMUP = 2


class Clock:
    """Prints the speed and ends the process, once `updates` have followed the warm-up."""

    def __init__(self, updates: int) -> None:
        self.updates = updates
        self.marks = list[tuple[float, int]]()

    def mark(self, tokens_so_far: int) -> None:
        self.marks.append((time.perf_counter(), tokens_so_far))
        if len(self.marks) == WARMUP + self.updates:
            (began, before) = self.marks[WARMUP - 1]
            (ended, after) = self.marks[-1]
            print(json.dumps({"tokens_per_second": (after - before) / (ended - began)}))
            sys.exit()


def time_trainer(
    kind: str,
    parts: tuple[Any, Any, list[dict[str, Any]]],  # the model, the collator and the examples
    count: Callable[[Any], Any],  # a batch's tokens
    clock: Clock,
    folder: Path,
    size: int,
    **settings: Any,
) -> None:
    import transformers as hf

    tokens = [0]

    class Timed(getattr(hf, f"{kind}Trainer")):
        def _get_train_sampler(self, *given: Any) -> list[int]:
            """Its own batches, shuffled. It starts with the longest, which are not typical."""
            order = list(super()._get_train_sampler(*given))
            batches = [order[at : at + size] for at in range(0, len(order) - size + 1, size)]
            random.Random(0).shuffle(batches)
            return [index for batch in batches for index in batch]

        def training_step(self, model: Any, inputs: Any, *more: Any, **named: Any) -> Any:
            tokens[0] += int(count(inputs))
            return super().training_step(model, inputs, *more, **named)

    class Marking(hf.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            clock.mark(tokens[0])

    arguments = getattr(hf, f"{kind}TrainingArguments")(
        str(folder),
        per_device_train_batch_size=size,
        train_sampling_strategy="group_by_length",
        optim="adamw_torch_fused",
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
        **settings,
    )
    model, collator, examples = parts
    Timed(model, arguments, collator, examples, callbacks=[Marking()]).train()
