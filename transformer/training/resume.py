"""What may differ between a saved state and the command that resumes it."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..config import Config
from ..errors import InputError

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
    "train.compile",
    "train.checkpoint_activations",
    "validation.patience",
    "gate.max_discards",
)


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
        if then[key] != now[key] and not any(fnmatchcase(key, free) for free in MAY_CHANGE)
    ]
    if differences:
        raise InputError(
            f"{run} was started with other settings: {'; '.join(differences)}. "
            f"Resume it with --config {run / 'config.yaml'}, or choose another --out"
        )
