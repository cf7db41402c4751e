"""The baseline: `torch.nn.Transformer` in an ordinary loop, on the same batches.

python -m scripts.bench.lib.plain DATA CONFIG WARMUP_UPDATES [KEY=VALUE ...]
"""

import json
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn

from transformer.backends import choose_backend
from transformer.config import Config, ModelConfig, load_config, parse_assignments
from transformer.data.dataset import DataSet
from transformer.data.sequences import Sequences
from transformer.data.stream import Stream
from transformer.hardware import default_threads
from transformer.model.batch import Batch, Side
from transformer.model.positions import sinusoids

DECODED_TOGETHER = 1000  # lines


class Plain(nn.Module):
    def __init__(self, config: ModelConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, config.dim)
        nn.init.normal_(self.embedding.weight, std=config.dim**-0.5)
        self.dropout = nn.Dropout(config.dropout)
        self.core = nn.Transformer(
            *(config.dim, config.heads, config.encoder_layers, config.decoder_layers),
            *(config.ffn_dim, config.dropout),
            batch_first=True,
            norm_first=True,
            bias=False,
        )
        for layer in [*self.core.encoder.layers, *self.core.decoder.layers]:
            layer.dropout.p = 0.0  # the workloads drop out residuals and embeddings only
        for module in self.core.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
        self.register_buffer("positions", sinusoids(torch.arange(1024), config.dim))

    def embed(self, ids: Tensor) -> Tensor:
        words = self.embedding(ids) * self.embedding.embedding_dim**0.5
        return self.dropout(words + self.positions[: ids.shape[1]])

    def forward(self, batch: Batch) -> Tensor:
        source = batch.sources[0]
        previous = batch.decoder_input(start=1)
        hidden = self.core(
            self.embed(source.ids),
            self.embed(previous),
            tgt_mask=self.core.generate_square_subsequent_mask(previous.shape[1], previous.device),
            src_key_padding_mask=~source.mask,
            memory_key_padding_mask=~source.mask,
            tgt_is_causal=True,
        )
        logits = nn.functional.linear(hidden, self.embedding.weight).flatten(0, 1)
        return nn.functional.cross_entropy(
            logits, batch.target.ids.flatten(), ignore_index=0, reduction="sum", label_smoothing=0.1
        )

    def greedy(self, source: Side, steps: int) -> Tensor:
        """Write `steps` tokens. There is no cache, so each step decodes all earlier ones again."""
        padding = ~source.mask
        memory = self.core.encoder(self.embed(source.ids), src_key_padding_mask=padding)
        tokens = torch.ones_like(source.ids[:, :1])
        for length in range(1, steps + 1):
            hidden = self.core.decoder(
                self.embed(tokens),
                memory,
                tgt_mask=self.core.generate_square_subsequent_mask(length, tokens.device),
                memory_key_padding_mask=padding,
                tgt_is_causal=True,
            )
            logits = nn.functional.linear(hidden[:, -1:], self.embedding.weight)
            tokens = torch.cat([tokens, logits.argmax(2)], dim=1)
        return tokens


def time_training(folder: Path, config: Config, warmup: int) -> dict[str, float]:
    """Train on a data set for `train.max_updates`, and time the updates after `warmup`."""
    torch.set_num_threads(config.threads or default_threads())
    backend = choose_backend(config.device, config.precision)
    data = DataSet(folder, config.train.batch_tokens)
    stream = Stream(data.train, config.train, config.seed)
    model = Plain(config.model, len(data.vocabularies.target)).to(backend.device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, (0.9, 0.98), fused=True)
    # It plans for each new shape, which would make this rival too easy to beat.
    torch.backends.cuda.enable_cudnn_sdp(False)
    position = 0
    marks = [(time.perf_counter(), 0)]
    for _ in range(config.train.max_updates or 0):
        tokens = 0
        while tokens < config.train.update_tokens:
            with backend.autocast():
                loss = model(backend.send(Batch.pad(stream.batch(position))))
            (loss / config.train.update_tokens).backward()
            tokens += int(data.train.target_tokens[stream.index(position)])
            position += 1
        float(nn.utils.clip_grad_norm_(model.parameters(), 1.0))  # waits for a GPU
        optimizer.step()
        optimizer.zero_grad()
        marks.append((time.perf_counter(), marks[-1][1] + tokens))
    speed = (marks[-1][1] - marks[warmup][1]) / (marks[-1][0] - marks[warmup][0])
    epoch_seconds = int(data.train.target_tokens.sum()) / speed
    return {"tokens_per_second": speed, "epoch_seconds": epoch_seconds}


@torch.inference_mode()
def time_decoding(folder: Path, config: Config, lines: list[str], steps: int) -> float:
    """Return the lines per second of an untrained model that writes `steps` tokens for each."""
    backend = choose_backend(config.device, config.precision)
    with DataSet(folder) as data:
        vocabulary = data.vocabularies.target
    model = Plain(config.model, len(vocabulary)).to(backend.device).eval()
    torch.backends.cuda.enable_cudnn_sdp(False)
    # The fused inference path of torch's layers needs biases.
    torch.backends.mha.set_fastpath_enabled(False)

    def decode(batch: list[str]) -> None:
        source = backend.send(Side.pad(Sequences.from_lists(vocabulary.encode(batch))))
        with backend.autocast():
            model.greedy(source, steps).tolist()

    lines = sorted(lines, key=len)
    decode(lines[:DECODED_TOGETHER])
    began = time.perf_counter()
    for start in range(0, len(lines), DECODED_TOGETHER):
        decode(lines[start : start + DECODED_TOGETHER])
    return len(lines) / (time.perf_counter() - began)


def main() -> None:
    config = load_config(sys.argv[2], parse_assignments(sys.argv[4:]))
    print(json.dumps(time_training(Path(sys.argv[1]), config, warmup=int(sys.argv[3]))))


if __name__ == "__main__":
    main()
