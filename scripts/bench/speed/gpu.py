"""The presets as shipped, a plain PyTorch loop, decoding and the device's own matrix rate.

    python -m scripts.bench.speed.gpu WORK [--device cpu --small]

The text is generated, with WMT's lengths and 32,000 pieces. Compiling falls into the warm-up.
"""

import argparse
import json
import re
import shutil
import sys
import time
from pathlib import Path

import torch

from scripts.bench.lib.common import H5NMT, run, run_for_figures, training_speed
from scripts.bench.lib.generated import write_pairs
from transformer import Translator, prepare
from transformer.backends import choose_backend
from transformer.backends.cuda.meter import matrix_rate

UPDATES = {"tiny": (300, 300), "base": (10, 40), "big": (6, 24)}  # to warm up, then to time
PLAIN_UPDATES = 3, 12
PLAIN_BYTES_PER_TOKEN = 3 * 2**20  # room for `big`
DECODED_TOKENS = 28  # of each line, as these models have not learned to end one
SMALL = {
    "model.dim": 32,
    "model.ffn_dim": 64,
    "model.heads": 2,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "train.batch_tokens": 256,
    "train.update_tokens": 500,
    "train.pack_tokens": 512,
}


def assignments(settings: dict[str, object]) -> list[str]:
    return [f"{key}={json.dumps(value)}" for key, value in settings.items()]


def train(args: argparse.Namespace, preset: str) -> float:
    warmup, timed = (1, 2) if args.small else UPDATES[preset]
    settings: dict[str, object] = {"device": args.device, "train.max_updates": warmup + timed}
    out, flags = args.work / preset, assignments(settings | (SMALL if args.small else {}))
    shutil.rmtree(out, ignore_errors=True)
    run(*H5NMT, "train", args.work / "data", "--out", out, "--config", preset, "--set", *flags)
    speed, log = training_speed(out, warmup), (out / "train.log").read_text()
    notes = re.findall(r"path: .*|the fast path .*|out of memory.*", log)
    print(
        f"{preset}: {speed:,.0f} tokens/s", *notes, *re.findall(r"peak .* GiB", log)[-1:], sep="; "
    )
    return speed


def train_plainly(args: argparse.Namespace, preset: str, device: torch.device) -> float:
    """bf16, fused AdamW, and an update in one batch as large as the card has room for."""
    warmup, timed = (1, 2) if args.small else PLAIN_UPDATES
    settings: dict[str, object] = {"device": args.device, "train.max_updates": warmup + timed}
    if device.type == "cuda":
        tokens = torch.cuda.get_device_properties(device).total_memory // PLAIN_BYTES_PER_TOKEN
        settings |= {"train.batch_tokens": tokens, "train.update_tokens": tokens // 2}
    flags = assignments(settings | {"precision": "bf16"} | (SMALL if args.small else {}))
    command = sys.executable, "-m", "scripts.bench.lib.plain", args.work / "data", preset, warmup
    return run_for_figures(*command, *flags)["tokens_per_second"]


def decode(args: argparse.Namespace, source: Path) -> None:
    lines = source.read_text(encoding="utf-8").splitlines()[: 8 if args.small else 3000]
    translator = Translator.load(args.work / "base", device=args.device)
    lengths = {"min_length": DECODED_TOKENS, "max_length": DECODED_TOKENS}
    translator.translate(lines[:100], **lengths)
    for beam in (1, 5):
        began = time.perf_counter()
        translator.translate(lines, beam=beam, **lengths)
        print(f"base, beam {beam}: {len(lines) / (time.perf_counter() - began):,.0f} lines/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="toy sizes, to try this script")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    device = choose_backend(args.device).device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}")

    pairs, size = (300, 600) if args.small else (60_000, 32_000)
    text = write_pairs(args.work / "train", pairs, mean_words=20)
    dev = write_pairs(args.work / "dev", 1, mean_words=3, seed=1)
    prepare(text, dev, args.work / "data", vocab_size=size)
    for preset in ["base"] if args.small else UPDATES:
        speed = train(args, preset)
        if preset != "tiny":
            plain = train_plainly(args, preset, device)
            print(f"{preset}, plain loop: {plain:,.0f} tokens/s; h5nmt ÷ this: {speed / plain:.2f}")
    # Only now does this process take memory on the card.
    decode(args, text[0])
    rate = matrix_rate(device, torch.bfloat16, 256 if args.small else None)
    print(f"large products in bf16: {rate / 1e12:,.3f} TFLOP/s")


if __name__ == "__main__":
    main()
