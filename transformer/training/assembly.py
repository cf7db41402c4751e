"""Building a trainer from its parts, new or from a state."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from .. import registry
from ..backends import Backend
from ..config import Config, Inheritance
from ..data.dataset import DataSet
from ..data.stream import Stream
from ..model.file import Model, ModelInfo, load_model, read_network
from ..model.interface import Network
from ..seeds import torch_seed
from ..signals import StopRequest
from ..storage.hdf5 import Reader
from ..tasks.generation import Generation
from .accumulator import Accumulator
from .average import WeightAverage
from .folder import RunFolder
from .gate import Gate
from .learner import Learner
from .optimizer import Optimizer, freeze
from .passes import PaddedPasses
from .policy import Policy
from .progress import Limits, Progress
from .ranks import Ranks
from .reduction import Reduction
from .report import Reporter
from .resume import check_same_run
from .rounds import Dealer
from .scaler import LossScaler
from .trainer import Trainer
from .validation import Validator
from .worker import Worker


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
    task = Generation(config, data)
    if state:
        model = Model(read_network(state), ModelInfo.model_validate(state.meta["info"]))
    else:
        start = load_model(config.train.init_from) if config.train.init_from else None
        backend.seed(torch_seed(config.seed))
        model = task.new_model(start)
        del start
    if config.train.init_from and model.network.settings.kind != "huggingface":
        # It keeps its shape, whatever the preset says. A pretrained model's is not h5nmt's to tell.
        config = config.model_copy(update={"model": model.network.settings})
    if state:
        check_same_run(setup.folder.path, state.meta, config, data.identity())

    network = model.network.to(backend.device).train()
    freeze(network, config.optim.freeze)
    learner = Learner(
        network,
        Optimizer(network, config.optim, backend.muon_dtype),
        WeightAverage(network, config.train.ema_decay),
        LossScaler(enabled=backend.precision == "fp16"),
    )
    stream, policy = Stream(data.train, config.train, config.seed), _policy(config, network, ranks)
    engine = setup.cleanup.enter_context(
        backend.training(task.loss(network), network, config.train)
    )
    accumulator = Accumulator(
        Dealer(stream, task.counts(data.train), config.train.update_tokens, ranks),
        Worker(engine, PaddedPasses(stream, task.collate, setup.stop)),
        policy,
        Reduction(engine.gradients, ranks),
        ranks,
        setup.stop,
    )
    trainer = Trainer(
        config=config,
        inheritance=setup.inheritance,
        data=data,
        folder=setup.folder,
        info=model.info,
        learner=learner,
        policy=policy,
        accumulator=accumulator,
        # Without autocast, as `evaluate` is by default, so that the two give the same figures.
        validator=Validator(task, replace(backend, precision="fp32"), ranks, setup.stop),
        limits=Limits(config, stream.epoch_batches),
        progress=Progress(),
        ranks=ranks,
        reporter=Reporter(),
    )
    if state:
        trainer.restore(state)
    return trainer


def _policy(config: Config, network: Network, ranks: Ranks) -> Policy:
    parts = network.layers(), ranks.sum, config.seed
    if config.gate.enabled:
        return Gate(config.gate, *parts)
    policy: Policy = policy_kind(config)(*parts)
    return policy


def policy_kind(config: Config) -> type[Policy]:
    name = config.train.policy
    return Policy if name == "threshold" else registry.lookup("policy", name, ("threshold",))
