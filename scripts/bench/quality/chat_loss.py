"""Compare h5nmt's loss on a chat with that of transformers, for a model with a ChatML template.

    python -m scripts.bench.quality.chat_loss [HuggingFaceTB/SmolLM2-135M-Instruct]

h5nmt prepares the chat and trains on it for one update, at a rate of nearly zero. transformers
gets the ids of its own `apply_chat_template`, and a mask that is worked out here without h5nmt.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from transformer import prepare, train

TOLERANCE = 1e-4
IGNORED_LABEL = -100
CHAT = [
    {"role": "system", "content": "You answer briefly."},
    {"role": "user", "content": "Which river flows through Dresden?"},
    {"role": "assistant", "content": "The Elbe."},
    {"role": "user", "content": "List two more cities on it."},
    {"role": "assistant", "content": "- Magdeburg\n- Hamburg"},
]


def library_loss(name: str) -> tuple[float, int]:
    """Return the mean loss of transformers on the replies and their ends, and their tokens."""
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    ids = tokenizer.apply_chat_template(CHAT, return_dict=False)
    labels = [IGNORED_LABEL] * len(ids)
    for index, message in enumerate(CHAT):
        if message["role"] == "assistant":
            prompt = tokenizer.apply_chat_template(
                CHAT[:index], add_generation_prompt=True, return_dict=False
            )
            stop = ids.index(tokenizer.eos_token_id, len(prompt)) + 1
            labels[len(prompt) : stop] = ids[len(prompt) : stop]
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        loss = model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss
    return float(loss), len(labels) - labels.count(IGNORED_LABEL)


def h5nmt_losses(name: str, folder: Path) -> dict[str, Any]:
    """Return h5nmt's loss in validation and in its first update, and that update's tokens."""
    chats = folder / "chat.jsonl"
    chats.write_text(json.dumps({"messages": CHAT}) + "\n")
    prepare(chats, chats, folder / "data", vocab_from=f"hf:{name}")
    settings = {
        "train.init_from": f"hf:{name}",
        "train.max_updates": 1,
        "train.update_tokens": 1,
        "lora.rank": 1,  # which starts at zero, and keeps the run's files small
        "optim.lr": 1e-12,
        "device": "cpu",
    }
    train(folder / "data", folder / "run", overrides=settings)
    rows = map(json.loads, (folder / "run" / "metrics.jsonl").read_text().splitlines())
    first_rows = {row["event"]: row for row in reversed(list(rows))}
    return {
        "validation": first_rows["validation"]["loss"],
        "update": first_rows["update"]["loss"],
        "tokens": first_rows["update"]["tokens"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    name = parser.parse_args().model
    expected, tokens = library_loss(name)
    with tempfile.TemporaryDirectory() as folder:
        ours = h5nmt_losses(name, Path(folder))
    difference = max(abs(ours[key] - expected) for key in ("validation", "update"))
    print(f"transformers       {expected:.6f} on {tokens} tokens")
    print(f"h5nmt, validation  {ours['validation']:.6f}")
    print(f"h5nmt, an update   {ours['update']:.6f} on {ours['tokens']} tokens")
    print(f"largest difference {difference:.1e}")
    sys.exit(int(difference > TOLERANCE or tokens != ours["tokens"]))


if __name__ == "__main__":
    main()
