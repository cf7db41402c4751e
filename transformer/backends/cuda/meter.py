"""How much of a card a run uses."""

import time

import torch

TIMED_PRODUCTS = 10
WIDTH_PER_PROCESSOR = 64  # of a matrix that keeps the whole card busy


def matrix_rate(device: torch.device, dtype: torch.dtype, width: int | None = None) -> float:
    """Measure the operations per second of large matrix products on a device."""
    if width is None:
        width = WIDTH_PER_PROCESSOR * torch.cuda.get_device_properties(device).multi_processor_count
    synchronize = torch.get_device_module(device).synchronize
    # Not constants, which a card multiplies faster, as they draw less power.
    matrix = torch.arange(width**2, device=device).sin().view(width, width).to(dtype)
    for _ in range(2):  # the first round warms up
        synchronize(device)
        start = time.perf_counter()
        for _ in range(TIMED_PRODUCTS):
            matrix @ matrix
        synchronize(device)
    return float(TIMED_PRODUCTS * 2 * width**3 / (time.perf_counter() - start))


class Meter:
    """Turns tokens per second into a remark on the share of the card that they use."""

    def __init__(
        self, device: torch.device, dtype: torch.dtype, operations_per_token: float
    ) -> None:
        self.device = device
        self.operations_per_token = operations_per_token
        self.rate = matrix_rate(device, dtype)

    def __call__(self, tokens_per_second: float) -> str:
        share = tokens_per_second * self.operations_per_token / self.rate
        peak = torch.cuda.max_memory_allocated(self.device) / 2**30
        return f"{share:.0%} of the card's {self.rate / 1e12:,.0f} TFLOP/s, peak {peak:.1f} GiB"
