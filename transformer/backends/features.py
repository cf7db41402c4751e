"""Speed-ups that must prove themselves before a run trusts them.

Cards, drivers and compilers vary. So each feature is compared with its plain twin on first use. If
it fails or disagrees, that feature alone is left out, with one line in the log.

For benchmarks, the environment variable H5NMT_DISABLE switches features off by name:

    H5NMT_DISABLE=short_attention,loss_kernel h5nmt train ...
"""

import os
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TypeVar

import torch
from torch import Tensor

from ..errors import InputError
from ..log import log

DISABLE_VARIABLE = "H5NMT_DISABLE"
Result = TypeVar("Result")


class Feature(Enum):
    """The name, in lower case, is for `H5NMT_DISABLE`. The value is for the log."""

    CUDA_GRAPHS = "CUDA graphs"
    SHORT_ATTENTION = "short-sentence attention"
    LOSS_KERNEL = "loss kernel"
    COMPACT_ROTARY = "compact rotary"
    HALF_RESIDUAL = "bf16 residual stream"
    PINNED_BUFFER = "one upload a pass"
    DEVICE_STEP = "fused step"
    STEP_GRAPH = "step graph"
    RUN_AHEAD = "running ahead"
    SEARCH_GRAPH = "search graph"


def is_enabled(feature: Feature) -> bool:
    """Tell whether the environment leaves a feature on."""
    disabled = os.environ.get(DISABLE_VARIABLE, "").replace(",", " ").split()
    known = [member.name.lower() for member in Feature]
    for name in disabled:
        if name not in known:
            raise InputError(f"{DISABLE_VARIABLE} names {name!r}; it takes {', '.join(known)}")
    return feature.name.lower() not in disabled


def passes(feature: Feature, check: Callable[[], object]) -> bool:
    """Run a feature's own check. If that raises anything, say so in the log and return False."""
    try:
        check()
    except Exception as error:  # whatever a compiler, a driver or a kernel may raise
        _report(feature, describe(error))
        return False
    return True


def with_working_features(
    features: Sequence[Feature], attempt: Callable[[Sequence[Feature]], Result]
) -> Result:
    """Return the result of `attempt` with all the features that it works with.

    If it raises with all of them, it is tried without each in turn, and at last with none.

    Args:
        features: Those that are wanted.
        attempt: Sets up and checks a path with some features. It raises if the check fails, and
            then leaves nothing changed.

    Raises:
        Exception: Whatever `attempt` raises with no feature at all.
    """
    try:
        return attempt(features)
    except Exception as error:
        if not features:
            raise
        reason = describe(error)
    if len(features) > 1:
        for suspect in features:
            try:
                result = attempt([feature for feature in features if feature is not suspect])
            except Exception:
                continue
            _report(suspect, reason)
            return result
    result = attempt([])
    for feature in features:
        _report(feature, reason)
    return result


def compare(name: str, fast: Tensor, plain: Tensor, tolerance: float) -> None:
    """Raise ArithmeticError unless `fast` is within a relative L2 error of `plain`."""
    error = float(torch.linalg.vector_norm(fast.float() - plain.float()))
    size = float(torch.linalg.vector_norm(plain.float()))
    if not error <= tolerance * size:  # so that NaN fails too
        raise ArithmeticError(f"its {name} is off by {error / max(size, 1e-30):.0%}")


def describe(error: BaseException) -> str:
    """Put an error into one short line. A compiler's may fill pages."""
    first_line = next(filter(None, str(error).splitlines()), "")
    return f"{type(error).__name__}: {first_line[:300]}"


def _report(feature: Feature, reason: str) -> None:
    log.warning(f"going on without {feature.value}, which failed its check here ({reason})")
