"""Starting a run from another run's whole state, with other settings: `train.fork_from`.

The leading rank copies the origin's newest state into the new folder, with its metrics and best
models. Each rank then resumes from that copy, under a header that is adapted to the new settings.
Once the fork has saved a state of its own, it is an ordinary run, and needs its origin no more.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .. import registry
from ..config import Config, GivenSettings, ModelSettings, flatten
from ..errors import DamagedFileError, InputError
from ..evaluation.tokenizers import tokenizer_for
from ..model.info import ModelInfo
from ..runs.folder import RunFolder
from ..runs.progress import Progress
from ..runs.snapshot import Snapshot
from ..storage.hdf5 import Reader
from .resume import changed_settings, check_same_data, matches_any, newest_header

Header = dict[str, Any]  # a state's `meta`, or a part of it

# The settings that a fork cannot change, and why. docs/resuming.md lists them too.
FIXED = {
    "model.*": "the weights depend on it",
    "lora.*": "the model is already built",
    "memory.matches": "the model is already built",
    "memory.retriever": "the model is already built",
    "optim.name": "the optimizer's state would not fit",
    "train.batch_tokens": "the place in the data is counted in batches",
    "train.init_from": "the weights come from the origin",
}
# After a change of these, the origin's validation scores cannot be compared with the fork's.
CHANGE_SCORES = ("validation.metric", "validation.beam", "validation.tokenize", "decode.*")
CHANGE_POLICY = ("gate.enabled", "gate.rule", "train.policy")


def with_origin_settings(given: GivenSettings) -> GivenSettings:
    """Put all the origin's settings under the user's.

    A preset counts as a change only if it is not the origin's own. `auto` chooses nothing anew.
    """
    origin = RunFolder(Path(str(given.explicit["train.fork_from"])))
    header = newest_header(origin)
    if not header:
        raise InputError(
            "train.fork_from needs the --out folder of a run that has saved a state after an "
            f"update, and {origin.path} is not one; to start from a model, set train.init_from"
        )
    inherited = flatten(header["config"])
    origin_preset = header.get("inheritance", {}).get("preset")
    if given.is_best and given.preset != origin_preset:
        raise InputError(
            f"--config best chooses the settings of a new model, but a fork keeps {origin.path}'s; "
            "leave it out, or start a run without train.fork_from"
        )
    if not given.is_auto and given.preset != origin_preset:
        inherited |= given.inherited
    return replace(given, inherited=inherited)


def copy_origin(folder: RunFolder, config: Config, data_identity: dict[str, Any]) -> None:
    """Copy the origin's state and the files that go with it, unless the fork must be refused."""
    origin = RunFolder(Path(str(config.train.fork_from)))
    with Snapshot(origin) as snapshot:
        # This comes first, as it marks the other files as copies until the fork has a state.
        snapshot.copy(snapshot.state, folder.origin_state)
        header = _verified_header(folder.origin_state, snapshot)
        check_same_data(origin.path, header, data_identity)
        _check_changes(origin.path, header, config)

        progress = Progress(**adapted_header(header, config)["progress"])
        needed = [origin.base] if "base" in header else []
        if progress.best_update not in (None, progress.updates):  # else the state has that model
            needed.append(origin.best)
        for path in needed:
            if path not in snapshot.paths():
                raise InputError(f"{path} is missing, and a fork needs it; restore it")

        for path in snapshot.paths():
            is_result = path not in (snapshot.state, origin.base, origin.metrics)
            if path == snapshot.state or (is_result and not progress.validations):
                continue
            snapshot.copy(path, folder.path / path.relative_to(origin.path))


def adapted_header(header: Header, config: Config) -> Header:
    """Return the header that the origin's state would have with the fork's settings."""
    changed = set(changed_settings(header, config))
    adapted = header | {"config": config.model_dump(mode="json")}
    if any(key.startswith("model.") for key in changed):
        adapted["network"] = _with_dropout(header["network"], config)
    if any(matches_any(key, CHANGE_SCORES) for key in changed):
        adapted["info"] = _adapted_info(header["info"], config, changed)
        progress = Progress(**header["progress"])
        adapted["progress"] = asdict(replace(progress, validations=[], concluded_position=None))
    if changed.intersection(CHANGE_POLICY):
        adapted["policy"] = None
    if "train.pack_tokens" in changed:
        adapted["pass_tokens"] = None
    return adapted


def _verified_header(copied_state: Path, snapshot: Snapshot) -> Header:
    try:
        with Reader(copied_state, "state") as state:
            state.verify()
            return state.meta
    except DamagedFileError:
        raise InputError(
            f"{snapshot.state} is damaged; resume {snapshot.run.path} once, which falls back to "
            "an earlier state, and then fork it"
        ) from None


def _check_changes(origin: Path, header: Header, config: Config) -> None:
    """Refuse, by name, each changed setting that could not take effect."""
    problems = []
    for key, change in changed_settings(header, config).items():
        reason = _why_fixed(key, header, config)
        if reason:
            problems.append(f"{change}, but {reason}")
    if problems:
        raise InputError(
            f"cannot fork {origin}: {'; '.join(problems)}. Keep the earlier value, or start a run "
            "without train.fork_from"
        )


def _why_fixed(key: str, header: Header, config: Config) -> str | None:
    section, _, name = key.partition(".")
    if section == "model" and name in config.model.dropout_rates():
        has_rate = name in _network_settings(header["network"]).dropout_settings()
        return None if has_rate else "this model has no such dropout"
    if key == "optim.warmup" and header["progress"]["warm_at"]:
        return "the warm-up is over"
    for pattern, reason in FIXED.items():
        if matches_any(key, (pattern,)):
            return reason
    return None


def _network_settings(network: Header) -> ModelSettings:
    settings_class = registry.lookup("model", network["kind"]).Settings
    return settings_class.model_validate(network["settings"] | {"kind": network["kind"]})


def _with_dropout(network: Header, config: Config) -> Header:
    settings = _network_settings(network).with_dropout(config.model.dropout_rates())
    return network | {"settings": settings.model_dump(mode="json", exclude={"kind"})}


def _adapted_info(saved_info: Header, config: Config, changed: set[str]) -> Header:
    """Apply only what has changed, as a task may have recorded values of its own."""
    info = ModelInfo.model_validate(saved_info)
    decode = {name: value for name, value in config.decode if f"decode.{name}" in changed}
    changes: dict[str, Any] = {"decode": info.decode.model_copy(update=decode)}
    if "validation.tokenize" in changed:
        changes["tokenize"] = config.validation.tokenize or tokenizer_for(info.target_lang)
    return info.model_copy(update=changes).model_dump(mode="json")
