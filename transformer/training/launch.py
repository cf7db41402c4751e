"""Setting up a run, new or resumed, and starting its loop."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from .. import extras, signals
from ..config import Config, DropoutConfig, ModelConfig, load_config
from ..data.dataset import DataSet
from ..data.stream import Stream
from ..errors import InputError
from ..log import log
from ..metrics import Scorer, bleu_problem, tokenizer_for
from ..model.device import Compute, use_threads
from ..model.file import ModelInfo, load_model, read_network
from ..model.interface import Network
from ..model.products import lend_openblas
from ..model.transformer import Transformer
from ..storage.atomic import locked, write_text, writing
from ..storage.hdf5 import Reader, interpreting
from .accumulator import Accumulator
from .folder import RunFolder
from .gate import Gate
from .learner import Learner, seed_torch
from .policy import Policy
from .progress import Limits, Progress
from .ranks import Ranks, join_ranks
from .report import FolderReporter, Reporter, logging_to
from .resume import check_same_run
from .trainer import Trainer
from .validation import Validator

PathName = str | os.PathLike[str]


def train(
    data: PathName,
    out: PathName,
    config: PathName = "tiny",
    overrides: Mapping[str, Any] | None = None,
) -> Path:
    """Train on the data set `data`, or resume the run in `out`. Return the best model's path.

    `config` is a preset or a YAML file; `overrides` holds settings such as `{"optim.lr": 0.001}`.
    """
    settings, folder = load_config(config, overrides), RunFolder(Path(out))
    with ExitStack() as cleanup:
        stop = signals.StopRequest()
        Scorer(settings.validation.tokenize or "13a")  # refuses a wrong name before any work
        compute = _claim_hardware(settings)
        cleanup.enter_context(lend_openblas())
        ranks = cleanup.enter_context(join_ranks(compute.device))
        with ranks.together():
            data_set = cleanup.enter_context(DataSet(Path(data), settings.train.batch_tokens))
            if ranks.leads:
                cleanup.enter_context(locked(folder.path))
                cleanup.enter_context(logging_to(folder.log))
                folder.recover()
        with ranks.together():
            trainer, metrics_bytes = _assemble(
                settings, overrides or {}, data_set, folder, compute, ranks, stop
            )
        progress = trainer.progress
        if len(set(map(str, ranks.gather([progress.position, data_set.identity()])))) > 1:
            raise InputError(f"the ranks see different files; {data} and {out} must be shared")

        cleanup.enter_context(signals.handling(stop))  # up to here, there was nothing to save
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
        if metrics_bytes is None:
            trainer.save()
        if not finished:
            trainer.run()
    return folder.best


def _claim_hardware(config: Config) -> Compute:
    use_threads(config.threads)
    if config.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    if config.train.tensorboard:
        extras.require("tensorboard", "tensorboard")
    return Compute.choose(config.device, config.precision)


def _assemble(
    config: Config,
    overrides: Mapping[str, Any],
    data: DataSet,
    folder: RunFolder,
    compute: Compute,
    ranks: Ranks,
    stop: signals.StopRequest,
) -> tuple[Trainer, int | None]:
    """Build the trainer. For a resumed run, also return how much of its metrics is valid."""
    with ExitStack() as files:
        newest = folder.resume_point()
        state = files.enter_context(Reader(newest, "state")) if newest else None
        if state:
            network = read_network(state)
            info = ModelInfo.model_validate(state.meta["info"])
        else:
            network, info = _first_network(config, data)
        if config.train.init_from:
            config = _with_shape_of(network, config, overrides)
        if state:
            check_same_run(folder.path, state.meta, config, data.identity())

        learner = Learner(network, config, compute)
        gated = config.gate.enabled
        policy = Gate(config.gate, network.layers(), ranks, config.seed) if gated else Policy()
        progress = Progress()
        if state:
            learner.restore(state)
            with interpreting(state.path):
                policy.restore(state.meta["policy"])
                progress = Progress(**state.meta["progress"])

    stream = Stream(data.train, config.train, config.seed)
    trainer = Trainer(
        config=config,
        data=data,
        folder=folder,
        info=info,
        learner=learner,
        policy=policy,
        accumulator=Accumulator(learner, stream, policy, ranks, stop),
        validator=Validator(info.tokenize, compute, ranks, stop),
        limits=Limits(config, stream.epoch_batches),
        progress=progress,
        ranks=ranks,
        reporter=Reporter(),
    )
    return trainer, state.meta["metrics_bytes"] if state else None


def _first_network(config: Config, data: DataSet) -> tuple[Network, ModelInfo]:
    longest, name = max(data.train.longest[:-1]), config.train.init_from
    seed_torch(torch.device("cpu"), config.seed)
    network: Network
    tokenize = tokenizer_for(data.target_lang)
    if name:
        model = load_model(name)
        ours, theirs = data.vocabularies, model.network.vocabularies
        if len(ours.sources) != len(theirs.sources):
            raise InputError(
                f"{name} takes {len(theirs.sources)} source(s), but {data.folder} has "
                f"{len(ours.sources)}"
            )
        if ours.fingerprint != theirs.fingerprint:
            raise InputError(
                f"{data.folder} has another vocabulary than {name}; "
                f"prepare the data with --vocab-from {name}"
            )
        kind = type(model.network)
        network = kind(kind.with_dropout(model.network.settings, config.model), ours)
        network.load_weights(model.network.weights())
        longest = max(longest, model.info.longest_source)
        tokenize = tokenize if data.target_lang else model.info.tokenize
    else:
        network = Transformer(config.model.model_dump(), data.vocabularies)
        network.initialize()
    for split in data.splits.values():
        if network.max_positions and max(split.longest) > network.max_positions:
            raise InputError(
                f"{split.file.path} has a line of {max(split.longest):,} tokens, but this model "
                f"takes only {network.max_positions:,}; shorten it, or lower --max-length"
            )
    tokenize = config.validation.tokenize or tokenize
    return network, ModelInfo(decode=config.decode, tokenize=tokenize, longest_source=longest)


def _with_shape_of(network: Network, config: Config, overrides: Mapping[str, Any]) -> Config:
    """A fine-tuned model keeps its shape, whatever the preset says. Only dropout may change."""
    keys = ModelConfig.model_fields.keys() - DropoutConfig.model_fields.keys()
    shape = {key: network.settings[key] for key in keys if key in network.settings}
    for key in keys:
        if f"model.{key}" in overrides and getattr(config.model, key) != shape.get(key):
            raise InputError(
                f"model.{key} cannot be set: the shape comes from {config.train.init_from}"
            )
    return config.model_copy(update={"model": config.model.model_copy(update=shape)})


def _open_reports(trainer: Trainer, metrics_bytes: int | None, cleanup: ExitStack) -> None:
    config, folder, progress = trainer.config, trainer.folder, trainer.progress
    with writing(folder.path):
        folder.state(0).parent.mkdir(exist_ok=True)
    write_text(folder.config, config.to_yaml())
    trainer.reporter = FolderReporter(
        folder, config.train, trainer.limits, progress, metrics_bytes or 0, cleanup
    )

    compute, train = trainer.learner.compute, trainer.data.train
    parameters = sum(weight.numel() for weight in trainer.learner.optimizer.parameters)
    log.info(
        f"training {parameters:,} parameters on {train.meta['examples']:,} examples for "
        f"{trainer.limits}; {compute.device}, {compute.precision}, "
        f"{trainer.ranks.size} rank(s) of {torch.get_num_threads()} thread(s)"
    )
    if metrics_bytes is not None:
        log.info(f"resuming from update {progress.updates:,}")
    for warning in _pitfalls(trainer):
        log.warning(warning)


def _pitfalls(trainer: Trainer) -> Iterator[str]:
    """What is allowed, but unlikely to be meant."""
    config, dev = trainer.config, trainer.data.held_out("dev")
    if not dev:
        yield "the data has no dev set, so the last model counts as the best"
    elif config.validation.metric == "bleu":
        problem = bleu_problem(trainer.info.tokenize, dev[0].text()[-1])
        if problem:
            yield f"{problem}; start a run with another validation.tokenize or validation.metric"
    round_tokens = trainer.ranks.size * trainer.data.train.target_tokens.mean()
    if config.gate.enabled and config.train.update_tokens <= 3 * round_tokens:
        yield (
            f"the gate cannot end an update early, which takes three rounds of {round_tokens:,.0f} "
            "tokens; start a run with a higher train.update_tokens or a lower train.batch_tokens"
        )
