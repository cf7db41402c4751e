"""The k largest values of long rows, several times faster than `Tensor.topk`."""

import torch
from torch import Tensor

GROUP_SIZE = 32


def grouped_top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor] | None:
    """Return the k largest values of each row and their indices, or None if the rows are short.

    Those values lie in the k groups with the largest maxima, and maxima are cheap.
    """
    rows, size = values.shape
    groups = size // GROUP_SIZE
    if groups < 4 * k:
        return None
    grouped_size = groups * GROUP_SIZE
    # Group g is every `groups`-th value from g on, which lets the maximum vectorise across groups.
    maxima = values[:, :grouped_size].unflatten(1, (GROUP_SIZE, groups)).amax(1)
    best_groups = maxima.topk(k, sorted=False).indices
    members = best_groups[:, :, None] + torch.arange(GROUP_SIZE) * groups
    ungrouped = torch.arange(grouped_size, size).expand(rows, -1)
    candidates = torch.cat([members.flatten(1), ungrouped], dim=1)
    best, indices = values.gather(1, candidates).topk(k)
    return best, candidates.gather(1, indices)
