"""Finding the task of a run, from its data, its settings and its kind of network."""

from .. import registry
from ..config import Config
from ..data.dataset import DataSet
from ..errors import InputError
from ..model.file import Model
from ..model.interface import Network
from .base import Task
from .generation import Generation
from .memory.task import MemoryTranslation


def task_class(config: Config, data: DataSet, network: Network | None = None) -> type[Task]:
    """Find the task that a run has.

    Data that was prepared with `--task` names it. Parallel text serves several kinds of network,
    so there the network does.

    Args:
        config: The settings of the run.
        data: Its data set.
        network: The network that the run fine-tunes or resumes, if that has been loaded.
    """
    name = data.task
    if name == "generation":
        name = _network_task(config, network)
    task: type[Task] = registry.lookup("task", name)
    if task is Generation and MemoryTranslation.is_wanted(config, data, network):
        return MemoryTranslation
    return task


def make_task(config: Config, data: DataSet, start: Model | None) -> Task:
    """Make the task of a run, or refuse a model that does not suit the data.

    `start` is the model that the run fine-tunes or resumes.
    """
    network = start.network if start else None
    task = task_class(config, data, network)
    network_task = _network_task(config, network)
    if not task.accepts(data.task, network_task):
        problem = "train.init_from is not set"
        if config.train.init_from:
            problem = f"{config.train.init_from} is a model for {network_task}"
        raise InputError(
            f"{data.folder} is for the task {data.task}, but {problem}; "
            "set train.init_from to the model that prepare had as --vocab-from"
        )
    for name in ("consistency", "reverse_epochs"):
        if getattr(config.train, name) and not task.writes_text:
            raise InputError(f"train.{name} is for models that write text; leave it out")
    task.check_settings(config)
    return task(config, data)


def _network_task(config: Config, network: Network | None) -> str:
    return str((network or registry.lookup("model", config.model.kind)).task)
