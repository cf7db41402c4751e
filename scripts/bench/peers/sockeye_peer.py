"""Train and translate with Sockeye. Imported by the commands here, under Sockeye's own python."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sockeye import arguments, constants
from sockeye.train import train as run_training
from sockeye.training import EarlyStoppingTrainer
from sockeye.translate import run_translate
from workloads import ADAM_BETAS, BEAM, LABEL_SMOOTHING, SEED, WARMUP_UPDATES, OnUpdate, Workload

CURVE_PEAK_LR = 0.005


def train(workload: Workload, pieces: Path, work: Path, on_update: OnUpdate) -> None:
    """Run Sockeye's own training loop until `on_update` raises."""
    train_step = EarlyStoppingTrainer._step
    tokens = 0

    def observed_step(trainer: EarlyStoppingTrainer, batch: Any) -> bool:
        nonlocal tokens
        tokens += int((batch.labels[constants.TARGET_LABEL_NAME] != constants.PAD_ID).sum())
        if not train_step(trainer, batch):
            return False

        def save() -> Path:
            folder = work / f"step_{trainer.state.updates}"
            folder.mkdir()
            for name in ("config", "version", "vocab.src.0.json", "vocab.trg.0.json"):
                shutil.copy(work / name, folder)
            trainer.sockeye_model.save_parameters(str(folder / constants.PARAMS_BEST_NAME))
            return folder

        on_update(tokens, save)
        tokens = 0
        return True

    parser = arguments.ConfigArgumentParser()
    arguments.add_train_cli_args(parser)
    flags = [f"--{name}={value}" for name, value in _settings(workload, pieces, work).items()]
    with patch.object(EarlyStoppingTrainer, "_step", observed_step):
        run_training(parser.parse_args([*flags, "--use-cpu", "--shared-vocab"]))


def translate(model: Path, source: Path, output: Path, batch_sentences: int) -> None:
    """Translate a file of pieces into pieces."""
    parser = arguments.ConfigArgumentParser()
    arguments.add_translate_cli_args(parser)
    files = [f"--models={model}", f"--input={source}", f"--output={output}"]
    search = [f"--beam-size={BEAM}", f"--batch-size={batch_sentences}"]
    run_translate(parser.parse_args([*files, *search, "--use-cpu"]))


def _settings(workload: Workload, pieces: Path, work: Path) -> dict[str, object]:
    vocab = _write_vocab(pieces, work.with_name("vocab.json"))  # Sockeye wants `work` empty
    return {
        "seed": SEED,
        "source": pieces / "train.en",
        "target": pieces / "train.de",
        "validation-source": pieces / "val.en",
        "validation-target": pieces / "val.de",
        "source-vocab": vocab,
        "target-vocab": vocab,
        "output": work,
        "num-layers": workload.layers,
        "transformer-model-size": workload.dim,
        "transformer-feed-forward-num-hidden": workload.ffn_dim,
        "transformer-attention-heads": workload.heads,
        "transformer-dropout-prepost": workload.dropout,  # covers the embeddings too
        "transformer-dropout-attention": 0.0,
        "transformer-dropout-act": 0.0,
        "label-smoothing": LABEL_SMOOTHING,
        "batch-type": "word",
        "batch-size": workload.batch_tokens,
        "update-interval": workload.batches_per_update,
        # The defaults, 8 and 8, suit a GPU; on a CPU they only add padding.
        "bucket-width": 2,
        "batch-sentences-multiple-of": 1,
        "optimizer-betas": ":".join(map(str, ADAM_BETAS)),
        "gradient-clipping-type": "norm",
        "gradient-clipping-threshold": 1.0,
        "learning-rate-scheduler-type": "inv-sqrt-decay",
        "learning-rate-warmup": WARMUP_UPDATES,
        # At its peak, "inv-sqrt-decay" divides the rate by sqrt(warm-up).
        "initial-learning-rate": workload.peak_lr * WARMUP_UPDATES**0.5,
        "max-updates": sys.maxsize,
        "checkpoint-interval": sys.maxsize,
        "decode-and-evaluate": 0,
    }


def _write_vocab(pieces: Path, path: Path) -> Path:
    # Left to itself Sockeye keeps only the pieces that it sees, which shrinks its output layer.
    symbols = constants.VOCAB_SYMBOLS + (pieces / "vocab.txt").read_text("utf-8").splitlines()
    path.write_text(json.dumps({symbol: i for i, symbol in enumerate(symbols)}))
    return path
