"""Moving a run's step onto the GPU and letting the host run ahead, where each passes its check."""

from collections.abc import Callable
from functools import partial

from ..backends.features import Feature, is_enabled, passes
from ..backends.replay import Recorder
from ..backends.transfers import check_reading
from .optim.device_check import check_device_step
from .optim.device_step import DeviceStep, has_kernels
from .trainer import Trainer
from .update.ahead import RunAhead
from .update.policy import Policy


def accelerate(trainer: Trainer) -> None:
    """Give a trainer the features that suit its run and work on all ranks, which all must call."""
    learner = trainer.learner
    executor = trainer.accumulator.worker.executor
    backend = executor.backend

    def use(feature: Feature, suits: bool, check: Callable[[], None]) -> bool:
        # Ranks that stepped in different ways would drift apart, or wait for each other for good.
        works = suits and is_enabled(feature) and passes(feature, check)
        if not all(trainer.ranks.gather(works)):
            return False
        executor.path.append(feature.value)
        return True

    check_step = partial(check_device_step, learner.network, learner.optimizer, backend)
    can_step = backend.runs_ahead and _only_steps_change_the_network(trainer)
    if not use(Feature.DEVICE_STEP, can_step, partial(check_step, recorder=None)):
        return

    def check_graph() -> None:
        check_step(recorder=Recorder(Feature.STEP_GRAPH, forgiving=False))

    has_graph = use(Feature.STEP_GRAPH, backend.device.type == "cuda", check_graph)
    learner.device_step = DeviceStep(
        optimizer=learner.optimizer,
        average=learner.average,
        gradients=executor.gradients,
        loss_sums=executor.loss_sums,
        backend=backend,
        recorder=Recorder(Feature.STEP_GRAPH) if has_graph else None,
    )
    if use(Feature.RUN_AHEAD, _next_update_is_known(trainer), partial(check_reading, backend)):
        trainer.ahead = RunAhead(
            trainer.accumulator, learner.device_step, trainer.config.optim, trainer.limits
        )


def _only_steps_change_the_network(trainer: Trainer) -> bool:
    """Tell whether the fused kernels can make all changes. Passes change running statistics."""
    network = trainer.learner.network
    has_stored_buffers = len(network.weights()) > len(list(network.parameters()))
    return has_kernels(trainer.learner.optimizer) and not has_stored_buffers


def _next_update_is_known(trainer: Trainer) -> bool:
    """Tell whether an update's batches, and what becomes of it, depend on no earlier figures."""
    selects_batches = trainer.accumulator.scheduler.selection is not None
    return type(trainer.policy) is Policy and not selects_batches and not trainer.periodic.work
