"""What may differ between a saved state and the command that resumes it."""

from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..config import Config
from ..errors import InputError
from ..runs.folder import RunFolder
from ..storage.hdf5 import Reader, interpreting

# docs/resuming.md lists these too.
MAY_CHANGE = (
    "device",
    "precision",
    "threads",
    "deterministic",
    "train.max_*",
    "train.default_epochs",
    "train.log_every",
    "train.tensorboard",
    "train.loggers",
    "train.save_*",
    "train.keep_*",
    "train.pack_tokens",
    "train.compile",
    "train.checkpoint_activations",
    "validation.patience",
    "validation.precision",
    "gate.max_discards",
)


def newest_header(folder: RunFolder) -> dict[str, Any] | None:
    """Read the header of the state from which a run would resume, if there is one."""
    if not folder.resume_point():
        return None
    for path in reversed(folder.states()):
        # A damaged state is reported later, by whoever gets the folder's lock.
        with suppress(InputError), Reader(path, "state") as state, interpreting(path):
            if "config" in state.meta:
                return state.meta
    return None


def changed_settings(state_meta: dict[str, Any], config: Config) -> dict[str, str]:
    """Describe each setting that differs between a state and `config`, by its key."""
    # Through `Config`, so that settings newer than the state take their defaults.
    saved = Config.model_validate(state_meta["config"]).flat()
    return {
        key: f"{key} was {saved[key]} and is now {value}"
        for key, value in config.flat().items()
        if saved.get(key, value) != value
    }


def matches_any(key: str, patterns: tuple[str, ...]) -> bool:
    """Return whether a setting's key matches one of the shell `patterns`."""
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def check_same_data(run: Path, state_meta: dict[str, Any], identity: dict[str, Any]) -> None:
    """Refuse data, given by its `identity`, whose training or dev sets are not those of `run`."""
    saved = state_meta["data"]
    changed = [key for key in saved | identity if saved.get(key) != identity.get(key)]
    if changed:
        raise InputError(
            f"{run} was trained on other data ({', '.join(changed)} differs); give the same data, "
            "or choose another --out and set train.init_from to go on from this run's model"
        )


def check_same_run(
    run: Path, state_meta: dict[str, Any], config: Config, data_identity: dict[str, Any]
) -> None:
    """Refuse to resume `run` on other data, or with a change that is not in `MAY_CHANGE`."""
    check_same_data(run, state_meta, data_identity)
    changes = changed_settings(state_meta, config)
    refused = [change for key, change in changes.items() if not matches_any(key, MAY_CHANGE)]
    if refused:
        raise InputError(
            f"{run} was started with other settings: {'; '.join(refused)}. "
            f"Resume it with those ('h5nmt train' takes --config {run / 'config.yaml'}), "
            "or choose another --out. There, "
            f"train.fork_from={run} goes on from this run, if the model's shape stays"
        )
