"""What the peers train, and the hook through which a benchmark follows a peer's own loop."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ADAM_BETAS = (0.9, 0.98)
BEAM = 5
LABEL_SMOOTHING = 0.1
SEED = 1
WARMUP_UPDATES = 200


@dataclass(frozen=True)
class Workload:
    """A pre-norm Transformer with tied embeddings. Token counts are non-pad target tokens."""

    layers: int  # in the encoder, and again in the decoder
    dim: int
    ffn_dim: int
    heads: int
    dropout: float  # on residuals and embeddings only
    update_tokens: int
    batch_tokens: int
    peak_lr: float

    @property
    def batches_per_update(self) -> int:
        return self.update_tokens // self.batch_tokens


WORKLOADS = {
    "tiny": Workload(4, 128, 256, 4, 0.3, update_tokens=4096, batch_tokens=512, peak_lr=0.002),
    "base": Workload(6, 512, 2048, 8, 0.1, update_tokens=4096, batch_tokens=512, peak_lr=0.0005),
}

# Saves the model as it stands, and returns a folder from which the peer can translate.
Save = Callable[[], Path]
# Called after each optimizer step with that update's tokens. Raises `Finished` to end training.
OnUpdate = Callable[[int, Save], None]


class Finished(Exception):
    """The benchmark has seen enough updates."""
