"""Train and translate with Eole. Imported by the commands here, under Eole's own python."""

import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from eole.bin.run.train import train as run_training
from eole.config.run import PredictConfig, TrainConfig
from eole.inference_engine import InferenceEnginePY
from eole.modules.transformer_mlp import MLP
from eole.trainer import Trainer
from workloads import ADAM_BETAS, BEAM, LABEL_SMOOTHING, SEED, WARMUP_UPDATES, OnUpdate, Workload

CURVE_PEAK_LR = 0.002
# Eole's batch size counts the padded slots of the longer side. On Multi30k this share of them
# are target tokens.
TARGET_SHARE = 0.89


def train(workload: Workload, pieces: Path, work: Path, on_update: OnUpdate) -> None:
    """Run Eole's own training loop until `on_update` raises."""
    train_step = Trainer._train_step

    def observed_step(trainer: Trainer, batches: list[Any], *args: Any, step: int) -> None:
        if step == 1:
            _remove_activation_dropout(trainer.model)
        train_step(trainer, batches, *args, step=step)

        def save() -> Path:
            trainer.model_saver.save(step)
            return work / f"step_{step}"

        pad = trainer.train_loss.padding_idx
        # The first column is the start symbol, which is not predicted.
        on_update(sum(int((batch["tgt"][:, 1:] != pad).sum()) for batch in batches), save)

    with patch.object(Trainer, "_train_step", observed_step):
        run_training(_config(workload, pieces, work))


def translate(model: Path, source: Path, output: Path, batch_sentences: int) -> float:
    """Translate a file of pieces into pieces. Returns the seconds taken after loading."""
    config = PredictConfig(
        model_path=str(model),
        src=str(source),
        output=str(output),
        beam_size=BEAM,
        batch_type="sents",
        batch_size=batch_sentences,
        self_attn_backend="pytorch",
    )
    engine = InferenceEnginePY(config)
    start = time.perf_counter()
    engine.infer_file()
    seconds = time.perf_counter() - start
    engine.terminate()
    return seconds


def _remove_activation_dropout(model: torch.nn.Module) -> None:
    # Eole has one setting for residual and activation dropout; the workloads have only the first.
    for module in model.modules():
        if isinstance(module, MLP):
            module.dropout_1 = torch.nn.Identity()


def _config(workload: Workload, pieces: Path, work: Path) -> TrainConfig:
    source = pieces / "train.en"
    target = pieces / "train.de"
    return TrainConfig(
        seed=SEED,
        data={"corpus": {"path_src": str(source), "path_tgt": str(target)}},
        src_vocab=str(pieces / "vocab.txt"),
        share_vocab=True,
        model={
            "architecture": "transformer",
            "layers": workload.layers,
            "hidden_size": workload.dim,
            "transformer_ff": workload.ffn_dim,
            "heads": workload.heads,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {
                "word_vec_size": workload.dim,
                "position_encoding_type": "SinusoidalInterleaved",
            },
        },
        training={
            "model_path": str(work),
            "train_steps": sys.maxsize,
            "valid_steps": sys.maxsize,
            "save_checkpoint_steps": 0,
            "num_workers": 0,
            "bucket_size": source.read_bytes().count(b"\n"),  # sort one epoch at a time
            "batch_type": "tokens",
            "batch_size": round(workload.batch_tokens / TARGET_SHARE),
            "accum_count": [workload.batches_per_update],
            "normalization": "tokens",
            "optim": "adam",
            "adam_beta1": ADAM_BETAS[0],
            "adam_beta2": ADAM_BETAS[1],
            "decay_method": "noam",
            "warmup_steps": WARMUP_UPDATES,
            # At its peak, "noam" divides the rate by sqrt(width * warm-up).
            "learning_rate": workload.peak_lr * (workload.dim * WARMUP_UPDATES) ** 0.5,
            "max_grad_norm": 1.0,
            "param_init_method": "xavier_uniform",
            "dropout": [workload.dropout],
            "attention_dropout": [0.0],
            "label_smoothing": LABEL_SMOOTHING,
            "self_attn_backend": "pytorch",
            "log_attention_entropy": False,  # a diagnostic that would cost Eole time
        },
    )
