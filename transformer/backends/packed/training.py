"""Choosing the fast path, and proving it on this card before a run trusts it.

A CPU runs the same code if `train.pack_tokens` is set, without the kernels and the other features.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ...config import ModelConfig, TrainConfig
from ...log import log
from ...model.interface import Network
from ...model.objective import Objective
from ..base import Backend
from ..executor import Executor, Packing, PassTooLarge, Sample
from ..features import Feature, compare, describe, is_enabled, passes, with_working_features
from ..replay import check_random_numbers
from ..transfers import check_sending
from . import short_attention
from .attention import BLOCK
from .executor import PackedExecutor, can_fuse_loss, compiles_layers
from .loss import check_kernel
from .traffic import has_plain_layers

# A fault shows as an error near 1. Rounding in bf16 gives about a quarter of this.
TOLERANCE = 0.2
# The limits for the tokens of a pass whose size the user left open
FEWEST_TOKENS = 512
MOST_TOKENS = 65_536
LOSS_BYTES = 2 * 2**30


class _Result(NamedTuple):
    """What one pass gave, on the host."""

    loss: Tensor
    gradient: Tensor


def can_pack(network: Network, config: TrainConfig, hardware_problem: str | None = None) -> bool:
    """Tell whether passes can be packed. If the user asked for that in vain, say why in the log."""
    problem = hardware_problem
    if not isinstance(network.settings, ModelConfig):
        problem = "only h5nmt's own Transformer takes packed passes"
    elif not network.takes_packed:
        problem = f"this model of the kind {network.settings.kind} takes no packed passes"
    elif network.settings.attention_dropout:
        problem = "its attention has no dropout, and model.attention_dropout is set"
    if problem and config.pack_tokens:
        log.warning(f"train.pack_tokens has no effect, and passes are padded: {problem}")
    return not problem


@contextmanager
def fast_training(
    backend: Backend, objective: Objective, config: TrainConfig, sample: Sample | None, packs: bool
) -> Iterator[Executor]:
    """Give the executor with all speed-ups that work here, or the plain one if the base fails.

    Args:
        backend: The device and the precision.
        objective: The network with its losses.
        config: The run's settings.
        sample: Examples on which the whole path is compared with the plain one.
        packs: Whether passes are packed.
    """
    packing = None
    features = []
    if packs:
        tokens = config.pack_tokens or _tokens_that_fit(backend, objective)
        on_gpu = backend.device.type == "cuda"
        packing = Packing(tokens, length_step=BLOCK if on_gpu else 4)
        if on_gpu:
            features = _choose_features(backend, objective, config)

    try:
        # The larger sample first, as the compiler tunes for what it meets first.
        samples = [sample, sample.few()] if sample else []
        trials = _plain_results(backend, objective, samples)
        attempt = partial(_checked_executor, backend, objective, config, packing, trials)
        executor, changes = with_working_features(features, attempt)
        trials.clear()  # or the copies of the gradient would last as long as the run
    except Exception as error:  # whatever a compiler, a driver or a kernel may raise
        log.warning(
            f"the fast path does not work here ({describe(error)}); "
            "training on the plain path, which is slower"
        )
    else:
        with changes:
            yield executor
        return
    with backend.plain_training(objective, config.model_copy(update={"compile": False})) as plain:
        plain.path = ["plain", "padded passes"]
        yield plain


def _choose_features(backend: Backend, objective: Objective, config: TrainConfig) -> list[Feature]:
    """Return the features that suit packed passes of this run, are on, and pass their own check."""
    network = objective.network
    settings = network.settings
    assert isinstance(settings, ModelConfig)
    head_dim = settings.dim // settings.heads
    projection = network.projection()
    # Without the compiler, casts and slices are kernels of their own, and would add traffic.
    fuses_layers = compiles_layers(backend, config, packs=True) and has_plain_layers(network)
    capturable = all(loss.capturable for loss in objective.losses)
    fuses_single_pass = can_fuse_loss(objective) and objective.passes == 1
    suits = {
        # Recomputing a layer sets the generator's state, which no graph can hold.
        Feature.CUDA_GRAPHS: capturable and not config.checkpoint_activations,
        Feature.SHORT_ATTENTION: head_dim <= short_attention.WIDEST_HEAD,
        Feature.LOSS_KERNEL: projection and projection[1] is None and fuses_single_pass,
        Feature.COMPACT_ROTARY: fuses_layers and settings.positions == "rotary",
        # In fp16 the stream could overflow.
        Feature.HALF_RESIDUAL: fuses_layers and backend.dtype == torch.bfloat16,
        Feature.PINNED_BUFFER: True,
    }
    # Some are also checked alone: more strictly, and on cases that the sample may lack.
    checks: dict[Feature, Callable[[], None]] = {
        Feature.CUDA_GRAPHS: partial(check_random_numbers, backend),
        Feature.PINNED_BUFFER: partial(check_sending, backend),
        Feature.SHORT_ATTENTION: partial(short_attention.check, backend, settings.heads, head_dim),
        Feature.LOSS_KERNEL: partial(check_kernel, backend, len(network.vocabularies.target)),
    }
    wanted = [feature for feature in suits if is_enabled(feature) and suits[feature]]
    return [
        feature for feature in wanted if feature not in checks or passes(feature, checks[feature])
    ]


def _plain_results(
    backend: Backend, objective: Objective, samples: Sequence[Sample]
) -> list[tuple[Sample, _Result | None]]:
    """Run each sample as a plain padded pass, without dropout."""
    executor = PackedExecutor(backend, objective, packing=None)
    with executor.without_dropout():
        return [(sample, _run(executor, sample)) for sample in samples]


def _checked_executor(
    backend: Backend,
    objective: Objective,
    config: TrainConfig,
    packing: Packing | None,
    trials: Sequence[tuple[Sample, _Result | None]],
    features: Sequence[Feature],
) -> tuple[PackedExecutor, ExitStack]:
    """Set up an executor, and return it with the stack that undoes its changes.

    If it fails on the trials or disagrees with them, undo the changes and raise.
    """
    executor = PackedExecutor(backend, objective, packing, features)
    with ExitStack() as changes:
        with ExitStack() as on_failure:
            if compiles_layers(backend, config, packs=packing is not None):
                # Each attempt compiles anew, and the compiler gives up after a few versions.
                on_failure.callback(torch.compiler.reset)
            executor.speed_up(config, changes)
            with executor.without_dropout():
                for sample, plain in trials:
                    _compare(_run(executor, sample), plain)
            on_failure.pop_all()
        return executor, changes.pop_all()


def _run(executor: Executor, sample: Sample) -> _Result | None:
    """Run one pass. Return None if memory runs out: the run deals with that when it happens."""
    try:
        (loss,) = executor.accumulate(iter([[sample.as_pass(executor.packing)]]), scale=1)
    except PassTooLarge:
        return None
    return _Result(loss.cpu(), executor.gradients.flat.to("cpu", copy=True))


def _compare(fast: _Result | None, plain: _Result | None) -> None:
    if fast is None or plain is None:
        return
    if not all(tensor.isfinite().all() for tensor in plain):
        return  # an overflow is the loss scaler's business
    compare("loss", fast.loss, plain.loss, TOLERANCE)
    compare("gradient", fast.gradient, plain.gradient, TOLERANCE)


def _tokens_that_fit(backend: Backend, objective: Objective) -> int:
    """Size a pass by a generous count of the bytes that each layer keeps for the backward pass."""
    network = objective.network
    settings = network.settings
    assert isinstance(settings, ModelConfig)
    bytes_per_token = len(network.layers()) * (40 * settings.dim + 6 * settings.ffn_dim)
    bytes_per_token += 128 * settings.dim  # attention's backward pads each sequence, however short
    bytes_per_token *= objective.passes
    # Gradients, the optimizer's state and its temporaries, and the copies are yet to come.
    reserved = 24 * sum(weight.numel() for weight in network.parameters()) + LOSS_BYTES
    tokens = int(0.8 * ((backend.free_memory() or 0) - reserved) / bytes_per_token)
    return min(max(tokens, FEWEST_TOKENS), MOST_TOKENS)
