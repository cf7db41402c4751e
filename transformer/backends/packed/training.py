"""Choosing the fast path, and proving it on this card before a run trusts it.

A CPU runs the same code if `train.pack_tokens` is set, but for the attention kernel and the graphs.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from ...config import ModelConfig, TrainConfig
from ...log import log
from ...model.interface import Network
from ...model.objective import Objective
from ..base import Backend
from ..executor import Executor, Packing, PassTooLarge, Sample
from .attention import BLOCK
from .executor import PackedExecutor

# A fault shows as an error near 1. Rounding in bf16 stays below a quarter of this.
TOLERANCE = 0.2
FEWEST_TOKENS, MOST_TOKENS = 512, 65_536  # of a pass whose size the user left open
LOSS_BYTES = 2 * 2**30
Result = tuple[Tensor, Tensor]  # the loss and the gradient


def can_pack(network: Network, config: TrainConfig, problem: str | None = None) -> bool:
    """`problem` is the hardware's. If the user asked for packed passes in vain, say why."""
    if not isinstance(network.settings, ModelConfig):
        problem = "only h5nmt's own Transformer takes packed passes"
    elif not network.takes_packed:
        problem = "a decoder-only model takes none, nor does one with a retriever"
    elif network.settings.attention_dropout:
        problem = "its attention has no dropout, and model.attention_dropout is set"
    if problem and config.pack_tokens:
        log.warning(f"train.pack_tokens has no effect, and passes are padded: {problem}")
    return not problem


@contextmanager
def fast_training(
    backend: Backend,
    objective: Objective,
    config: TrainConfig,
    sample: Sample | None,
    packs: bool,
) -> Iterator[Executor]:
    network = objective.network
    packing = None
    if packs:
        length_step = BLOCK if backend.device.type == "cuda" else 4
        packing = Packing(config.pack_tokens or _tokens_that_fit(backend, network), length_step)
    with ExitStack() as changes:
        try:
            executor = PackedExecutor(backend, objective, packing)
            with executor.without_dropout():
                # The larger first, as the compiler tunes for what it meets first.
                trials = [sample, sample.few()] if sample else []
                expected = [_result(executor, trial, None) for trial in trials]
                executor.change(network, config, changes)
                for trial, plain in zip(trials, expected, strict=True):
                    _compare(_result(executor, trial, packing), plain)
            del expected
        except Exception as error:  # whatever a compiler, a driver or a kernel may raise
            reason = next(filter(None, str(error).splitlines()), "")[:300]
            log.warning(
                f"the fast path does not work here ({type(error).__name__}: {reason}); "
                "training on the plain path, which is slower"
            )
        else:
            yield executor
            return
    plain_config = config.model_copy(update={"compile": False})
    with backend.plain_training(objective, plain_config) as plain_engine:
        plain_engine.path = ["plain", "padded passes"]
        yield plain_engine


def _result(executor: Executor, trial: Sample, packing: Packing | None) -> Result | None:
    """None if memory runs out. The run deals with that when it happens there."""
    try:
        (loss,) = executor.accumulate(iter([[trial.as_pass(packing)]]), scale=1)
    except PassTooLarge:
        return None
    return loss.cpu(), executor.gradients.flat.to("cpu", copy=True)


def _compare(fast: Result | None, plain: Result | None) -> None:
    if not fast or not plain or not all(part.isfinite().all() for part in plain):
        return  # an overflow is the loss scaler's business
    for name, ours, theirs in zip(("loss", "gradient"), fast, plain, strict=True):
        error, size = (float(torch.linalg.vector_norm(x)) for x in (ours - theirs, theirs))
        if not error <= TOLERANCE * size:
            raise ArithmeticError(f"its {name} is off by {error / max(size, 1e-30):.0%}")


def _tokens_that_fit(backend: Backend, network: Network) -> int:
    """From a generous count of the bytes that each layer keeps for the backward pass."""
    settings = network.settings
    assert isinstance(settings, ModelConfig)
    per_token = len(network.layers()) * (40 * settings.dim + 6 * settings.ffn_dim)
    per_token += 128 * settings.dim  # attention's backward pads each sequence, however short
    # Gradients, the optimizer's state and its temporaries, and the copies are yet to come.
    to_come = 24 * sum(weight.numel() for weight in network.parameters()) + LOSS_BYTES
    tokens = int(0.8 * ((backend.free_memory() or 0) - to_come) / per_token)
    return min(max(tokens, FEWEST_TOKENS), MOST_TOKENS)
