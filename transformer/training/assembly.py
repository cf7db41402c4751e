"""Building a trainer from its parts, new or from a state."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import registry
from ..backends import Backend
from ..backends.executor import Sample
from ..config import Config, Inheritance, TrainConfig
from ..data.dataset import DataSet
from ..data.sequences import Sequences
from ..data.stream import Stream
from ..model.file import Model, load_model
from ..model.info import ModelInfo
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
from .parent import with_parent_habits, with_parent_model
from .periodic import PeriodicRunner
from .report import Reporter
from .resume import check_same_run
from .trainer import Trainer
from .update.accumulator import Accumulator
from .update.gate import NoiseGate
from .update.passes import PackedPasses, PaddedPasses
from .update.policy import Policy
from .update.published_gate import PublishedGate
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
    """Build this rank's trainer, for a new run or from `state`. It does not talk to other ranks."""
    if state:
        setup, task, model = _resumed_model(setup, state)
    else:
        setup, task, model = _new_model(setup)
    network = model.network.to(setup.backend.device).train()
    setup = replace(setup, backend=setup.backend.suited_to(network))
    config = setup.config

    learner = _learner(setup, task, network)
    policy = _policy(config, network, setup.ranks)
    accumulator = _accumulator(setup, task, network, policy, state)
    validation_backend = replace(setup.backend, precision=config.validation.precision)
    trainer = Trainer(
        config=config,
        inheritance=setup.inheritance,
        data=setup.data,
        folder=setup.folder,
        info=model.info,
        learner=learner,
        policy=policy,
        accumulator=accumulator,
        validator=Validator(task, validation_backend, setup.ranks, setup.stop),
        periodic=PeriodicRunner(
            work=task.periodic_work(network),
            passes=accumulator.worker.passes,
            backend=validation_backend,
            ranks=setup.ranks,
            stop=setup.stop,
        ),
        limits=Limits(
            config,
            epoch_batches=accumulator.scheduler.stream.epoch_batches,
            validates_start=bool(config.train.init_from and setup.data.held_out("dev")),
        ),
        progress=Progress(),
        ranks=setup.ranks,
        reporter=Reporter(),
    )
    if state:
        trainer.restore(state)
    return trainer


def connect(trainer: Trainer, cleanup: ExitStack) -> None:
    """Have the ranks agree on the size of a pass, and on how they average their gradients."""
    accumulator = trainer.accumulator
    executor = accumulator.worker.executor
    accumulator.agree_on_passes()
    can_overlap = (
        executor.packing is not None
        # Of other kinds of model, it is not known that each weight gets a gradient in each pass.
        and trainer.config.model.kind == "transformer"
        # A policy that watches cannot tell beforehand which backward pass is the last.
        and not trainer.policy.watches
    )
    if trainer.ranks.size > 1 and all(trainer.ranks.gather(can_overlap)):
        small_pass = _sample(trainer.data, trainer.task).few().as_pass(executor.packing)
        reduction = OverlappedReduction(executor, trainer.ranks, small_pass)
        cleanup.callback(reduction.close)
        accumulator.reduction = reduction


def policy_kind(config: Config) -> type[Policy]:
    """Return the class that `train.policy` names, or refuse a name that is not registered."""
    if config.train.policy == "threshold":
        return Policy
    return registry.lookup("policy", config.train.policy, others=("threshold",))


def _new_model(setup: Setup) -> tuple[Setup, Task, Model]:
    """Draw a model, or make it from the parent. The settings come back with what they inherit."""
    config = setup.config
    inheritance = setup.inheritance
    parent = None
    if config.train.init_from:
        setup.backend.seed(torch_seed(config.seed))  # a hub model draws the weights that it lacks
        parent = load_model(config.train.init_from, setup.data.task)
        config, inheritance = with_parent_model(config, inheritance, parent, setup.data.train)
    task = make_task(config, setup.data, parent)
    setup.backend.seed(torch_seed(config.seed))
    model = task.new_model(parent)
    if parent:
        model = replace(model, info=with_parent_habits(model.info, parent.info, setup.data.train))
    config = _with_parent_shape(config, model.network)
    return replace(setup, config=config, inheritance=inheritance), task, model


def _resumed_model(setup: Setup, state: Reader) -> tuple[Setup, Task, Model]:
    """Read the model of a state, and refuse settings or data that are not those of its run."""
    network = network_of(state, setup.folder.base)
    model = Model(network, ModelInfo.model_validate(state.meta["info"]))
    task = make_task(setup.config, setup.data, model)
    config = _with_parent_shape(setup.config, network)
    check_same_run(setup.folder.path, state.meta, config, setup.data.identity())
    return replace(setup, config=config), task, model


def _with_parent_shape(config: Config, network: Network) -> Config:
    """Make `config.model` describe a fine-tuned network, whatever shape a preset or file gave.

    A pretrained network's settings are another library's, and stay out of the run's.
    """
    if not config.train.init_from or network.settings.pretrained:
        return config
    settings = network.settings.with_dropout(config.model.dropout_rates())
    return config.model_copy(update={"model": settings})


def _learner(setup: Setup, task: Task, network: Network) -> Learner:
    optim = setup.config.optim
    freeze(network, optim.freeze)
    multipliers = task.lr_multipliers(network) | optim.lr_multipliers
    optim = optim.model_copy(update={"lr_multipliers": multipliers})
    return Learner(
        network,
        Optimizer(network, optim, setup.backend.muon_dtype),
        WeightAverage(network, setup.config.train.ema_decay),
        LossScaler(enabled=setup.backend.precision == "fp16"),
    )


def _policy(config: Config, network: Network, ranks: Ranks) -> Policy:
    if config.gate.enabled:
        gate = PublishedGate if config.gate.rule == "published" else NoiseGate
        return gate(config.gate, network.layers(), ranks.sum, config.seed)
    return policy_kind(config)(network.layers(), ranks.sum, config.seed)


def _accumulator(
    setup: Setup, task: Task, network: Network, policy: Policy, state: Reader | None
) -> Accumulator:
    train = setup.config.train
    editor = task.batch_editor(network)
    stream = Stream(setup.data.train, train, setup.config.seed, network.max_positions, editor)
    executor = setup.cleanup.enter_context(
        setup.backend.training(task.loss(network), train, _sample(setup.data, task))
    )
    if executor.packing:
        collate = partial(task.collate, packing=executor.packing)
        tokens = _saved_pass_tokens(state, train) or executor.packing.tokens
        passes: PaddedPasses = PackedPasses(stream, collate, setup.stop, tokens)
    else:
        passes = PaddedPasses(stream, task.collate, setup.stop)
    selection = Selection(stream, train) if train.select_batches < 1 else None
    passes.keeps_losses = selection is not None
    return Accumulator(
        scheduler=BatchScheduler(stream, task.count, train.update_tokens, setup.ranks, selection),
        worker=Worker(executor, passes),
        policy=policy,
        reduction=Reduction(executor, setup.ranks),
        ranks=setup.ranks,
        stop=setup.stop,
    )


def _saved_pass_tokens(state: Reader | None, train: TrainConfig) -> int | None:
    """Return the size of pass that a resumed run had, unless the user now asks for another."""
    if state and state.meta["config"]["train"].get("pack_tokens") == train.pack_tokens:
        return state.meta.get("pass_tokens")
    return None


def _sample(data: DataSet, task: Task) -> Sample:
    """Take a middling batch and one example of the first, so that the lengths differ."""
    middle_batch = data.train.batch(len(data.train) // 2)
    first_example = [side.take(np.arange(1)) for side in data.train.batch(0)]
    sides = [Sequences.joined(parts) for parts in zip(middle_batch, first_example, strict=True)]
    return Sample(sides, task.collate)
