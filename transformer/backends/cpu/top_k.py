"""The k largest values of long rows, several times faster than `Tensor.topk`."""

import torch
from torch import Tensor

GROUP = 32


def grouped_top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor] | None:
    """They lie in the k groups with the largest maxima, which are cheap. None for short rows."""
    rows, size = values.shape
    groups = size // GROUP
    if groups < 4 * k:
        return None
    # Group g is every `groups`-th value from g on, which lets the maximum vectorise across groups.
    maxima = values[:, : groups * GROUP].unflatten(1, (GROUP, groups)).amax(1)
    members = maxima.topk(k, sorted=False).indices[:, :, None] + torch.arange(GROUP) * groups
    leftover = torch.arange(groups * GROUP, size).expand(rows, -1)
    shortlist = torch.cat([members.flatten(1), leftover], dim=1)
    best, places = values.gather(1, shortlist).topk(k)
    return best, shortlist.gather(1, places)
