"""Setting up a run, new or resumed, and starting its loop."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from .. import extras, signals
from ..backends import Backend, choose_backend
from ..backends.determinism import deterministic
from ..backends.memory import is_out_of_memory
from ..config import Config, read_settings
from ..data.dataset import DataSet
from ..errors import InputError, RunError
from ..log import log
from ..model.cost import operations_per_token
from ..runs.folder import RunFolder
from ..storage.atomic import write_text, writing
from ..storage.hdf5 import Reader
from ..tasks.choosing import task_class
from .assembly import Setup, assemble, connect, policy_kind
from .auto import fitted
from .pitfalls import check_shape, ignored, pitfalls
from .report import FolderReporter, logging_to
from .resume import settings_of_run
from .trainer import Trainer
from .update.ranks import join_ranks
from .update.watchdog import watching

_one_run = threading.Lock()
PathName = str | os.PathLike[str]


def train(
    data: PathName,
    out: PathName,
    config: PathName | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Path:
    """Train on the data set `data`, or resume the run in `out`. Return the best model's path.

    `config` is a preset (by default `auto`) or a YAML file; `overrides` holds settings such as
    `{"optim.lr": 0.001}`.
    """
    given, folder = read_settings(config, overrides), RunFolder(Path(out))
    settings, inheritance = settings_of_run(folder, fitted(given, Path(data)))
    policy_kind(settings)
    if settings.lora.rank and not settings.train.init_from:
        raise InputError("lora.rank is for pretrained models; set train.init_from=hf:NAME")
    if settings.train.tensorboard:
        extras.require("tensorboard", "tensorboard")
    with ExitStack() as cleanup:
        stop = signals.StopRequest()
        backend = cleanup.enter_context(_claiming_process(settings))
        ranks = cleanup.enter_context(join_ranks(backend.device))
        with ranks.together():
            data_set = cleanup.enter_context(DataSet(Path(data), settings.train.batch_tokens))
            task_class(settings, data_set).check_settings(settings)
            if ranks.leads:
                cleanup.enter_context(folder.holding())
                cleanup.enter_context(logging_to(folder))
                folder.recover()
        setup = Setup(settings, inheritance, data_set, folder, backend, ranks, stop, cleanup)
        with ranks.together(), _explaining_memory():
            newest = folder.resume_point()
            with Reader(newest, "state") if newest else nullcontext() as state:
                trainer = assemble(setup, state)
                metrics_bytes = state.meta["metrics_bytes"] if state else None
            unused = check_shape(settings, trainer.learner.network, given.own, overrides or {})
        progress = trainer.progress
        if len(set(map(str, ranks.gather([progress.position, data_set.identity()])))) > 1:
            raise InputError(f"the ranks see different files; {data} and {out} must be shared")
        with _explaining_memory():
            connect(trainer, cleanup)

        cleanup.enter_context(signals.handling(stop))  # up to here, there was nothing to save
        cleanup.enter_context(watching(ranks))
        limit = trainer.limits.reached(progress)
        finished = limit and progress.concluded_position == progress.position
        with ranks.together():
            if ranks.leads:
                if not finished or not folder.best.exists():
                    trainer.publish()
                folder.check_best(progress)
                if finished:
                    log.info(f"{out} has already finished, at {limit}; raise that limit to go on")
                else:
                    _open_reports(trainer, metrics_bytes, cleanup)
                    for warning in (*unused, *ignored(settings, given.own), *pitfalls(trainer)):
                        log.warning(warning)
        if metrics_bytes is None:
            trainer.save()
        if not finished:
            with _explaining_memory():
                trainer.run()
    return folder.best


@contextmanager
def _claiming_process(config: Config) -> Iterator[Backend]:
    """Set up what all threads of a process share, and put it back afterwards."""
    if not _one_run.acquire(blocking=False):
        raise RunError(
            "another train() is under way in this process, and the two would share torch's "
            "random numbers; wait for it, or use a process for each"
        )
    try:
        backend = choose_backend(config.device, config.precision, config.threads)
        with deterministic(config.deterministic), backend.keeping_seeds(), backend.working():
            yield backend
    finally:
        _one_run.release()


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise RunError(
            "out of memory for the model and its optimizer; choose a smaller model"
        ) from None


def _open_reports(trainer: Trainer, metrics_bytes: int | None, cleanup: ExitStack) -> None:
    config, folder, progress = trainer.config, trainer.folder, trainer.progress
    with writing(folder.path):
        folder.state(0).parent.mkdir(exist_ok=True)
    reasons = trainer.inheritance.reasons
    write_text(folder.config, "".join(f"# auto: {each}\n" for each in reasons) + config.to_yaml())
    for reason in reasons if metrics_bytes is None else ():
        log.info(f"auto: {reason}")
    worker, train, task = trainer.accumulator.worker, trainer.data.train, trainer.validator.task
    backend, tokens = worker.executor.backend, train.tokens.sum(axis=1)
    operations = operations_per_token(trainer.learner.network, tokens.tolist())
    trainer.reporter = FolderReporter(
        folder,
        config.train,
        trainer.limits,
        progress,
        metrics_bytes or 0,
        cleanup,
        backend.meter(operations / trainer.ranks.size) if task.unit == "tokens" else None,
        task.unit,
    )
    parameters = sum(weight.numel() for weight in trainer.learner.optimizer.named.values())
    log.info(
        f"training {parameters:,} parameters on {train.meta['examples']:,} examples for "
        f"{trainer.limits}; {backend.device}, {backend.precision}, "
        f"{trainer.ranks.size} rank(s) of {torch.get_num_threads()} thread(s)"
    )
    size = f"; a pass has up to {most:,} tokens" if (most := worker.passes.state()) else ""
    log.info(f"path: {', '.join(worker.executor.path)}{size}")
    if metrics_bytes is not None:
        log.info(f"resuming from update {progress.updates:,}")
