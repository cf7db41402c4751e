"""The k largest values of long rows, several times faster than `Tensor.topk`."""

import numpy as np
import torch
from torch import Tensor

GROUP_SIZE = 128
FEWEST_VALUES = 2**16  # below which one operation is quicker than the several here
_LOWEST = np.finfo(np.float32).min


def grouped_top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor] | None:
    """Return the k largest values of each row and their indices, or None if there are few.

    Those values lie in the k groups with the largest maxima, and maxima are cheap.
    """
    count, size = values.shape
    groups = size // GROUP_SIZE
    if groups < 2 * k or count * size < FEWEST_VALUES or values.dtype != torch.float32:
        return None
    grouped_size = groups * GROUP_SIZE
    grouped = values[:, :grouped_size].unflatten(1, (groups, GROUP_SIZE))
    rows = np.arange(count)

    # The first id of each of the best groups, and then that of the values left over.
    starts = np.full((count, k + 1), grouped_size)
    best_groups = np.argpartition(grouped.amax(2).numpy(), -k)[:, -k:]
    starts[:, :k] = best_groups * GROUP_SIZE
    members = grouped.numpy()[rows[:, None], best_groups].reshape(count, -1)
    candidates = np.concatenate([members, values.numpy()[:, grouped_size:]], axis=1)

    np.maximum(candidates, _LOWEST, out=candidates)  # so that -inf can mark the taken ones
    places = np.empty((count, k), np.int64)
    for rank in range(k):
        places[:, rank] = best = candidates.argmax(1)
        candidates[rows, best] = -np.inf
    group, offset = np.divmod(places, GROUP_SIZE)
    indices = torch.from_numpy(starts[rows[:, None], group] + offset)
    return values.gather(1, indices), indices
