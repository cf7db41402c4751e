"""The Triton kernels against their plain twins, in Triton's interpreter.

The interpreter must be chosen before Triton is imported, so `test_kernels.py` runs this file in a
process of its own. Only FlashAttention, which takes the long sentences, is a stand-in.
"""

import numpy as np
import torch

import tests.pretend_gpu.kernels  # noqa: F401  (the import registers FlashAttention)
from transformer.backends import Backend
from transformer.backends.features import compare
from transformer.backends.packed import loss
from transformer.backends.packed.short_attention import CHECKED_LENGTHS, TILE, compare_with_twin
from transformer.data.sequences import Sequences
from transformer.model.batch import Batch

TOLERANCES = {"fp32": 2e-6, "fp16": 1e-3}


def check_attention(backend, lengths_by_side, head_shape):
    sides = [Sequences(np.zeros(sum(side), np.int32), np.array(side)) for side in lengths_by_side]
    batch = Batch.pack_in_tiles(sides, 128, TILE)
    source, target = batch.sources[0].layout, batch.target.layout
    cases = {"plain": (source, source), "causal": (target, target), "cross": (target, source)}
    for name, (queries, keys) in cases.items():
        tolerance = TOLERANCES[backend.precision]
        compare_with_twin(backend, queries, keys, name == "causal", head_shape, tolerance)
        print("attention", name, backend.precision, head_shape)


def check_loss(backend, size, smoothing, offset):
    torch.manual_seed(0)
    logits = (3 * torch.randn(5, size + -size % 128) + offset).to(backend.dtype)
    labels = torch.tensor([0, size - 1, 3, 4, size // 2])
    mask = torch.tensor([True, True, False, True, True])
    plain = logits.to(torch.float64).requires_grad_()
    expected = mask * torch.nn.functional.cross_entropy(
        plain[:, :size], labels, reduction="none", label_smoothing=smoothing
    )
    (64 * expected.sum()).backward()
    losses = loss.cross_entropy_in_place(logits, labels, mask, size, smoothing, 64)
    tolerance = max(1e-5, TOLERANCES[backend.precision])
    compare("loss", losses, expected.detach(), 1e-5)
    compare("gradient", logits, plain.grad, tolerance)
    assert not logits[2].any() and not logits[:, size:].any()
    print("loss", backend.precision, size)


if __name__ == "__main__":
    short, mixed = CHECKED_LENGTHS
    for precision in TOLERANCES:
        backend = Backend(torch.device("cpu"), precision)
        check_attention(backend, short, head_shape=(2, 64))
        check_attention(backend, mixed, head_shape=(3, 24))  # no power of two
        check_attention(backend, ([1, 2, 1, 3] * 9, [2, 1, 4, 1] * 9), head_shape=(1, 8))
        check_loss(backend, size=24, smoothing=0.0, offset=-100)
        check_loss(backend, size=9_001, smoothing=0.1, offset=100)  # several blocks
        loss.check_kernel(backend, size=300, tolerance=2e-3)
