"""Rounding weights to int8, so that the result is the same on any processor.

CTranslate2 multiplies activations from 0 to 255 by weights from -127 to 127. An x86 processor
without VNNI adds each two neighbouring products in 16 bits, and clips the sum. So its own rounding,
which lets each weight reach 127, is right only on the newer ones.
"""

import numpy as np

MAX_STEPS = 127  # each of two weights may round up by a half, and 255 * 128 still fits into 16 bits
_SMALLEST_PEAK = 1e-30  # keeps the scale of a row of zeros finite


def quantized(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix in int8, and for each row the scale that it was multiplied by."""
    pair_sums = np.add.reduceat(weight, np.arange(0, weight.shape[1], 2), axis=1)
    peaks = np.maximum(np.abs(weight).max(1), np.abs(pair_sums).max(1))
    scales = (MAX_STEPS / np.maximum(peaks, _SMALLEST_PEAK)).astype(np.float32)
    return np.rint(weight * scales[:, None]).astype(np.int8), scales
