"""Building a trainer from its parts, new or from a state."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import registry
from ..backends import Backend
from ..backends.executor import Sample
from ..config import Config, Inheritance
from ..data.dataset import DataSet
from ..data.sequences import Sequences
from ..data.stream import Stream
from ..model.file import Model, ModelInfo, load_model
from ..model.interface import Network
from ..runs.folder import RunFolder
from ..runs.progress import Limits, Progress
from ..seeds import torch_seed
from ..signals import StopRequest
from ..storage.hdf5 import Reader
from ..tasks.base import Task
from ..tasks.choosing import make_task
from .base_weights import network_of
from .optim.groups import freeze
from .optim.learner import Learner
from .optim.loss_scaler import LossScaler
from .optim.moving_average import WeightAverage
from .optim.optimizer import Optimizer
from .periodic import PeriodicRunner
from .report import Reporter
from .resume import check_same_run
from .trainer import Trainer
from .update.accumulator import Accumulator
from .update.gate import Gate
from .update.passes import PackedPasses, PaddedPasses
from .update.policy import Policy
from .update.ranks import Ranks
from .update.reduction import OverlappedReduction, Reduction
from .update.rounds import BatchScheduler
from .update.selection import Selection
from .update.worker import Worker
from .validation import Validator


@dataclass
class Setup:
    """What a run has before it has a model. `cleanup` ends with the run."""

    config: Config
    inheritance: Inheritance
    data: DataSet
    folder: RunFolder
    backend: Backend
    ranks: Ranks
    stop: StopRequest
    cleanup: ExitStack


def assemble(setup: Setup, state: Reader | None) -> Trainer:
    config, data, backend, ranks = setup.config, setup.data, setup.backend, setup.ranks
    if state:
        model = Model(
            network_of(state, setup.folder.base), ModelInfo.model_validate(state.meta["info"])
        )
        task = make_task(config, data, model)
    else:
        backend.seed(torch_seed(config.seed))  # a hub model draws the weights that it lacks
        start = load_model(config.train.init_from, data.task) if config.train.init_from else None
        task = make_task(config, data, start)
        backend.seed(torch_seed(config.seed))
        model = task.new_model(start)
        del start
    if config.train.init_from and not model.network.settings.pretrained:
        # It keeps its shape, whatever the preset says. A pretrained model's is not h5nmt's to tell.
        config = config.model_copy(update={"model": model.network.settings})
    if state:
        check_same_run(setup.folder.path, state.meta, config, data.identity())

    network = model.network.to(backend.device).train()
    backend = backend.suited_to(network)
    freeze(network, config.optim.freeze)
    multipliers = task.lr_multipliers(network) | config.optim.lr_multipliers
    optim = config.optim.model_copy(update={"lr_multipliers": multipliers})
    learner = Learner(
        network,
        Optimizer(network, optim, backend.muon_dtype),
        WeightAverage(network, config.train.ema_decay),
        LossScaler(enabled=backend.precision == "fp16"),
    )
    policy = _policy(config, network, ranks)
    accumulator = _accumulator(setup, config, backend, task, network, policy, state)
    validation_backend = replace(backend, precision=config.validation.precision)
    trainer = Trainer(
        config=config,
        inheritance=setup.inheritance,
        data=data,
        folder=setup.folder,
        info=model.info,
        learner=learner,
        policy=policy,
        accumulator=accumulator,
        validator=Validator(task, validation_backend, ranks, setup.stop),
        periodic=PeriodicRunner(
            work=task.periodic_work(network),
            passes=accumulator.worker.passes,
            backend=validation_backend,
            ranks=ranks,
            stop=setup.stop,
        ),
        limits=Limits(config, accumulator.scheduler.stream.epoch_batches),
        progress=Progress(),
        ranks=ranks,
        reporter=Reporter(),
    )
    if state:
        trainer.restore(state)
    return trainer


def _accumulator(
    setup: Setup,
    config: Config,
    backend: Backend,
    task: Task,
    network: Network,
    policy: Policy,
    state: Reader | None,
) -> Accumulator:
    split, ranks, stop = setup.data.train, setup.ranks, setup.stop
    editor = task.batch_editor(network)
    stream = Stream(split, config.train, config.seed, network.max_positions, editor)
    executor = setup.cleanup.enter_context(
        backend.training(task.loss(network), config.train, _sample(setup.data, task))
    )
    passes = PaddedPasses(stream, task.collate, stop)
    if packing := executor.packing:
        tokens = packing.tokens
        if state and state.meta["config"]["train"].get("pack_tokens") == config.train.pack_tokens:
            tokens = state.meta.get("pass_tokens") or tokens
        passes = PackedPasses(stream, partial(task.collate, packing=packing), stop, tokens)
    selection = Selection(stream, config.train) if config.train.select_batches < 1 else None
    passes.keeps_losses = selection is not None
    scheduler = BatchScheduler(stream, task.count, config.train.update_tokens, ranks, selection)
    worker = Worker(executor, passes)
    return Accumulator(scheduler, worker, policy, Reduction(executor, ranks), ranks, stop)


def _sample(data: DataSet, task: Task) -> Sample:
    """From two stored batches, so that the lengths differ."""
    sides = zip(data.train.batch(len(data.train) // 2), data.train.batch(0), strict=True)
    return Sample([Sequences.joined([a, b.take(np.arange(1))]) for a, b in sides], task.collate)


def connect(trainer: Trainer, cleanup: ExitStack) -> None:
    """What the ranks must do together, once each has assembled its trainer."""
    accumulator, ranks = trainer.accumulator, trainer.ranks
    executor = accumulator.worker.executor
    accumulator.agree_on_passes()
    # Of other kinds of model, it is not known that each weight gets a gradient in each pass.
    overlaps = executor.packing and trainer.config.model.kind == "transformer"
    if ranks.size > 1 and all(ranks.gather(bool(overlaps) and not trainer.policy.watches)):
        small_pass = _sample(trainer.data, trainer.validator.task).few().as_pass(executor.packing)
        accumulator.reduction = reduction = OverlappedReduction(executor, ranks, small_pass)
        cleanup.callback(reduction.close)


def _policy(config: Config, network: Network, ranks: Ranks) -> Policy:
    parts = network.layers(), ranks.sum, config.seed
    if config.gate.enabled:
        return Gate(config.gate, *parts)
    policy: Policy = policy_kind(config)(*parts)
    return policy


def policy_kind(config: Config) -> type[Policy]:
    name = config.train.policy
    return Policy if name == "threshold" else registry.lookup("policy", name, ("threshold",))
