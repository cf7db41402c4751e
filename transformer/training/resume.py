"""What may differ between a saved state and the command that resumes it."""

from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..config import Config, Given, Inheritance, as_when_started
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
    "train.save_*",
    "train.keep_*",
    "train.pack_tokens",
    "train.compile",
    "train.checkpoint_activations",
    "validation.patience",
    "validation.precision",
    "gate.max_discards",
)


def settings_of_run(folder: RunFolder, given: Given) -> tuple[Config, Inheritance]:
    """What a command means for the run in `folder`, which may be older than today's presets."""
    inheritance = Inheritance(given.preset, {}, given.reasons)
    for path in reversed(folder.states() if folder.resume_point() else []):
        # A damaged state is reported later, by whoever gets the folder's lock.
        with suppress(InputError), Reader(path, "state") as state, interpreting(path):
            given, inheritance = as_when_started(given, state.meta)
            break
    config = given.resolve()
    return config, inheritance.completed(given, config)


def check_same_run(
    run: Path, saved: dict[str, Any], config: Config, data_identity: dict[str, Any]
) -> None:
    before = saved["data"]
    if changed := [
        key for key in before | data_identity if before.get(key) != data_identity.get(key)
    ]:
        raise InputError(
            f"{run} was trained on other data ({', '.join(changed)} differs); give the same data, "
            "or choose another --out and set train.init_from to go on from this run's model"
        )
    # Through `Config`, so that settings newer than the state take their defaults.
    then, now = Config.model_validate(saved["config"]).flat(), config.flat()
    differences = [
        f"{key} was {then[key]} and is now {now[key]}"
        for key in now
        if then.get(key, now[key]) != now[key]
        and not any(fnmatchcase(key, free) for free in MAY_CHANGE)
    ]
    if differences:
        raise InputError(
            f"{run} was started with other settings: {'; '.join(differences)}. "
            f"Resume it with --config {run / 'config.yaml'}, or choose another --out"
        )
