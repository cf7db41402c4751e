"""The consistency loss and its gradient for a chunk of logits, which all fused losses share.

`ConsistentCrossEntropy` is its plain twin.
"""

import torch
from torch import Tensor


def consistency_loss(
    logits: Tensor, labels: Tensor, factors: Tensor, smoothing: float, consistency: float
) -> tuple[Tensor, Tensor]:
    """Return each token's loss (tokens,), and the gradient for `logits` of `factors` times that.

    Args:
        logits: (2, tokens, vocabulary): those of both passes, in fp32.
        labels: (tokens,).
        factors: (tokens,).
        smoothing: The label smoothing.
        consistency: The weight of the divergence, above 0.
    """
    label_index = labels.expand(2, -1)[:, :, None]
    log_probs = logits.log_softmax(2)
    uniform = log_probs.mean(2, keepdim=True)
    cross_entropies = -torch.lerp(log_probs.gather(2, label_index), uniform, smoothing)
    log_ratios = log_probs[0] - log_probs[1]
    probs = log_probs.exp_()
    terms = probs * log_ratios
    terms[1].neg_()
    divergences = terms.sum(2, keepdim=True)  # of each pass from the other
    losses = (cross_entropies + consistency * divergences).mean(0)[:, 0]

    # If a pass has the distribution p, the other has q and the smoothed label is t, then twice
    # its gradient is p - t + consistency * (p * log(p / q) - p * KL(p || q) + p - q).
    gradient = terms.addcmul_(probs, 1 / consistency + 1 - divergences)
    gradient[0].sub_(probs[1])
    gradient[1].sub_(probs[0])
    gradient.sub_(smoothing / logits.shape[2] / consistency)
    gradient.scatter_add_(2, label_index, torch.full_like(uniform, (smoothing - 1) / consistency))
    return losses, gradient.mul_(factors[:, None] * (consistency / 2))
