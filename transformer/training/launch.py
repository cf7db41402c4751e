"""Setting up a run, new or resumed, and starting its loop."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any

import torch

from .. import signals
from ..backends import Backend, choose_backend
from ..backends.determinism import deterministic
from ..backends.memory import is_out_of_memory
from ..config import Config, Inheritance, read_settings
from ..data.dataset import DataSet
from ..errors import InputError, RunError
from ..log import log
from ..model.cost import operations_per_token
from ..runs.folder import RunFolder
from ..runs.log_file import logging_to
from ..storage.hdf5 import Reader
from ..tasks.choosing import task_class
from .acceleration import accelerate
from .assembly import Setup, assemble, connect, policy_kind
from .fork import adapted_header, copy_origin
from .loggers import MetricsFile, check_loggers, start_loggers
from .pitfalls import check_shape, ineffective_settings, outlived_settings, pitfalls
from .report import LeadingReporter, Throughput
from .settings import settings_of_run
from .trainer import Trainer
from .update.ranks import join_ranks
from .update.watchdog import watching

PathName = str | os.PathLike[str]
_process_in_use = threading.Lock()


class _Start(Enum):
    """What a command finds in the run's folder, and so what it starts from."""

    NEW = auto()
    FORKED = auto()
    RESUMED = auto()


def train(
    data: PathName,
    out: PathName,
    config: PathName | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Path:
    """Train a model, or resume the run that `out` holds.

    Args:
        data: A folder written by `prepare`.
        out: The run's folder.
        config: A preset or a YAML file. By default `auto`, which fits the settings to the data.
        overrides: Settings that win over `config`, such as `{"optim.lr": 0.001}`.

    Returns:
        The path of the best model.

    Raises:
        InputError: If the data or the settings are wrong, or are not those of the run in `out`.
        RunError: If training fails, as when it diverges or the disk is full.
        Stopped: After a signal. The same call resumes the run.
    """
    given = read_settings(config, overrides)
    folder = RunFolder(Path(out))
    settings, inheritance = settings_of_run(given, Path(data), folder)
    check_settings(settings)
    with ExitStack() as cleanup:
        setup = _open_run(settings, inheritance, Path(data), folder, cleanup)
        start = _prepare_start(setup)
        with setup.ranks.together(), _explaining_memory():
            trainer, metrics_bytes = _build_trainer(setup, start)
            warnings = check_shape(settings, trainer.learner.network, given, overrides or {})
        warnings += ineffective_settings(trainer, given)
        if start is _Start.FORKED:
            warnings += outlived_settings(trainer, given)
        _check_shared_files(trainer)
        with _explaining_memory():
            connect(trainer, cleanup)
            accelerate(trainer)

        cleanup.enter_context(signals.handling(setup.stop))  # so far, there was nothing to save
        cleanup.enter_context(watching(setup.ranks))
        if start is not _Start.RESUMED or not trainer.finished:
            _begin(trainer, start, metrics_bytes, warnings, cleanup)
        if trainer.finished:
            _report_finished(trainer)
        else:
            with _explaining_memory():
                trainer.run()
    return folder.best


def check_settings(config: Config) -> None:
    """Refuse, before anything is written, what is wrong whatever the data."""
    policy_kind(config)
    check_loggers(config)
    if config.lora.rank and not config.train.init_from:
        raise InputError("lora.rank is for pretrained models; set train.init_from=hf:NAME")


def _open_run(
    config: Config, inheritance: Inheritance, data: Path, folder: RunFolder, cleanup: ExitStack
) -> Setup:
    """Take hold of the device, the other ranks, the data and the run's folder."""
    backend = cleanup.enter_context(_claiming_process(config))
    ranks = cleanup.enter_context(join_ranks(backend.device))
    with ranks.together():
        data_set = cleanup.enter_context(DataSet(data, config.train.batch_tokens))
        task_class(config, data_set).check_settings(config)
        if ranks.leads:
            cleanup.enter_context(folder.holding())
            cleanup.enter_context(logging_to(folder))
            folder.recover()
    stop = signals.StopRequest()
    return Setup(config, inheritance, data_set, folder, backend, ranks, stop, cleanup)


def _prepare_start(setup: Setup) -> _Start:
    """Find out how the run starts. For a new fork, fetch its origin's files."""
    folder = setup.folder
    start = _Start.FORKED if setup.config.train.fork_from else _Start.NEW
    with setup.ranks.together():  # all look before the leading rank changes anything
        if folder.resume_point():
            start = _Start.RESUMED
    with setup.ranks.together():
        if start is _Start.FORKED and setup.ranks.leads:
            folder.start_over()
            setup.cleanup.callback(folder.end_forking)
            copy_origin(folder, setup.config, setup.data.identity())
    return start


def _build_trainer(setup: Setup, start: _Start) -> tuple[Trainer, int]:
    """Return the trainer, and the size that the metrics had at the state it starts from."""
    if start is _Start.NEW:
        return assemble(setup, None), 0
    folder = setup.folder
    path = folder.origin_state if start is _Start.FORKED else folder.states()[-1]
    with Reader(path, "state") as state:
        if start is _Start.FORKED:
            state.meta = adapted_header(state.meta, setup.config)
        return assemble(setup, state), state.meta["metrics_bytes"]


def _check_shared_files(trainer: Trainer) -> None:
    """Refuse ranks that have not all read the same state and the same data."""
    views = trainer.ranks.gather([trainer.progress.position, trainer.data.identity()])
    if any(view != views[0] for view in views):
        raise InputError(
            f"the ranks see different files; {trainer.data.folder} and {trainer.folder.path} "
            "must be shared"
        )


def _begin(
    trainer: Trainer, start: _Start, metrics_bytes: int, warnings: Sequence[str], cleanup: ExitStack
) -> None:
    """Put the folder in order, open the reports, and give a new run or fork its first state."""
    folder = trainer.folder
    with trainer.ranks.together():
        if trainer.ranks.leads:
            if start is _Start.NEW:
                folder.start_over()
            trainer.publish()
            folder.check_best(trainer.progress)
            folder.write_config(trainer.config, trainer.inheritance.reasons)
            trainer.reporter = _open_reporter(trainer, metrics_bytes, cleanup)
            _announce(trainer, start, warnings)
    if start is not _Start.RESUMED:
        trainer.save()
        if trainer.ranks.leads:
            folder.end_forking()


def _report_finished(trainer: Trainer) -> None:
    """Say that there is nothing to train, after making sure of the best model."""
    folder = trainer.folder
    with trainer.ranks.together():
        if trainer.ranks.leads:
            if not folder.best.exists():
                trainer.publish()
            folder.check_best(trainer.progress)
            limit = trainer.limits.reached(trainer.progress)
            log.info(f"{folder.path} has already finished, at {limit}; raise that limit to go on")


def _open_reporter(trainer: Trainer, metrics_bytes: int, cleanup: ExitStack) -> LeadingReporter:
    started = start_loggers(trainer.config, trainer.folder.path, trainer.progress.updates + 1)
    loggers = [cleanup.enter_context(closing(logger)) for logger in started]
    reporter = LeadingReporter(
        metrics=MetricsFile(trainer.folder, metrics_bytes),
        loggers=loggers,
        limits=trainer.limits,
        progress=trainer.progress,
        log_every=trainer.config.train.log_every,
        throughput=_throughput(trainer),
    )
    return cleanup.enter_context(closing(reporter))


def _throughput(trainer: Trainer) -> Throughput:
    unit = trainer.task.unit
    if unit != "tokens":  # the operations are known per token only
        return Throughput(unit)
    tokens_by_side = trainer.data.train.tokens.sum(axis=1).tolist()
    executor = trainer.accumulator.worker.executor
    operations = operations_per_token(trainer.learner.network, tokens_by_side)
    operations *= executor.objective.passes
    return Throughput(unit, executor.backend.meter(operations / trainer.ranks.size))


def _announce(trainer: Trainer, start: _Start, warnings: Sequence[str]) -> None:
    """Say what will be trained, on what, how, and what about it looks like a mistake."""
    if start is _Start.NEW:
        for reason in trainer.inheritance.reasons:
            log.info(f"auto: {reason}")
    worker = trainer.accumulator.worker
    backend = worker.executor.backend
    parameters = sum(weight.numel() for weight in trainer.learner.optimizer.named.values())
    log.info(
        f"training {parameters:,} parameters on {trainer.data.train.meta['examples']:,} examples "
        f"for {trainer.limits}; {backend.device}, {backend.precision}, "
        f"{trainer.ranks.size} rank(s) of {torch.get_num_threads()} thread(s)"
    )
    path = ", ".join(worker.executor.path)
    if pass_tokens := worker.passes.state():
        path += f"; a pass has up to {pass_tokens:,} tokens"
    log.info(f"path: {path}")
    if start is _Start.RESUMED:
        log.info(f"resuming from update {trainer.progress.updates:,}")
    elif start is _Start.FORKED:
        log.info(f"forking {trainer.config.train.fork_from} at update {trainer.progress.updates:,}")
    for warning in (*warnings, *pitfalls(trainer)):
        log.warning(warning)


@contextmanager
def _claiming_process(config: Config) -> Iterator[Backend]:
    """Set up what all threads of a process share, and put it back afterwards."""
    if not _process_in_use.acquire(blocking=False):
        raise RunError(
            "another train() is under way in this process, and the two would share torch's "
            "random numbers; wait for it, or use a process for each"
        )
    try:
        backend = choose_backend(config.device, config.precision, config.threads)
        with deterministic(config.deterministic), backend.keeping_seeds(), backend.working():
            yield backend
    finally:
        _process_in_use.release()


@contextmanager
def _explaining_memory() -> Iterator[None]:
    """Explain a shortage of memory outside the passes, which cannot be met by splitting them."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise RunError(
            "out of memory for the model and its optimizer; choose a smaller model, or train "
            "fewer of its weights with optim.freeze or, if it is a pretrained one, lora.rank"
        ) from None
