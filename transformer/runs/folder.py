"""The files of a run. docs/training.md lists them."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..config import Config, TrainConfig, recorded_settings
from ..errors import DamagedFileError, InputError, RunError
from ..log import log
from ..model.exported import RECORD_FILE
from ..model.file import Model
from ..storage.atomic import locked, remove, sweep, write_text, writing
from ..storage.hdf5 import Reader
from ..text.whitespace import on_one_line
from .progress import Progress


def _file_name(update: int) -> str:
    return f"update-{update:09d}.h5"


class RunFolder:
    """Names a run's files, and keeps its models in step with its states."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = path / "best.h5"
        self.last = path / "last.h5"
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.log = path / "train.log"
        self.models_folder = path / "models"
        self.states_folder = path / "states"
        self.base = self.states_folder / "base.h5"
        self.origin_state = self.states_folder / "origin.h5"  # while a fork is being made
        self._lock_is_held: Callable[[], bool] = lambda: True

    # The lock

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep other trainers out of the folder during the block."""
        if (self.path / RECORD_FILE).exists() and not self.states():
            # The run's model would take the export's place.
            raise InputError(f"{self.path} holds an export; choose another --out")
        with locked(self.path) as self._lock_is_held:
            yield

    def check_held(self) -> None:
        """Raise if the path no longer leads to the locked folder. Call it before each write."""
        if not self._lock_is_held():
            raise RunError(
                f"{self.path} was moved or deleted, or its .lock was, so training stops; "
                "if the run is elsewhere now, give that place as --out to resume"
            )

    # States

    def state(self, update: int) -> Path:
        """Return the path of the state after so many updates."""
        return self.states_folder / _file_name(update)

    def states(self) -> list[Path]:
        """List the states, oldest first."""
        return sorted(self.states_folder.glob("update-*.h5"))

    def resume_point(self) -> Path | None:
        """Return the newest state, or None if the run has no update to lose and may start over."""
        states = self.states()
        if not states or (states == [self.state(0)] and not self.last.exists()):
            return None
        return states[-1]

    def rotate_states(self, keep: int) -> None:
        """Delete all states but the newest `keep`."""
        for path in self.states()[:-keep]:
            remove(path)

    def recover(self) -> None:
        """Clear up after a kill, and set damaged states aside until the newest one is sound."""
        self._refuse_foreign_files()
        for folder in (self.path, self.states_folder, self.models_folder):
            sweep(folder)
        self.end_forking()
        damaged: list[Path] = []
        for path in reversed(self.states()):
            if _is_sound(path):
                self._set_aside(damaged, fallback=path)
                return
            damaged.append(path)
        if damaged or self.best.exists() or self.last.exists():
            problem = "every state in it is damaged" if damaged else "it has models but no state"
            raise InputError(
                f"{self.path} cannot be resumed: {problem}; restore its states folder, "
                "or choose another --out and set train.init_from to one of its models"
            )

    def end_forking(self) -> None:
        """Delete the copy of the origin's state, and all other copies if the fork has no state."""
        if not self.origin_state.exists() or not self._lock_is_held():
            return
        if not self.states():
            models = self.models_folder.glob("update-*.h5")
            for path in (self.best, self.last, self.base, self.metrics, *models):
                remove(path)
        remove(self.origin_state)

    def _refuse_foreign_files(self) -> None:
        """Refuse a folder that is no run, but has files under the names that a run writes."""
        if self.states_folder.is_dir() or self.last.exists():
            return
        for path in (self.config, self.metrics):
            if path.exists():
                raise InputError(f"{path} would be overwritten; move it, or choose another --out")

    @staticmethod
    def _set_aside(damaged: list[Path], fallback: Path) -> None:
        for path in damaged:
            log.warning(f"{path} is damaged; falling back to {fallback.name}")
            with writing(path):
                path.replace(path.with_suffix(".damaged"))

    # Models

    def kept_model(self, update: int) -> Path:
        """Return the path under which the model of a validated update may be kept."""
        return self.models_folder / _file_name(update)

    def results(self) -> list[Path]:
        """List what validation leaves: the best model, the kept ones, and each set's output."""
        return [self.best, *self.models_folder.glob("update-*.h5"), *self.path.glob("*.hyp")]

    def publish(self, model: Model, progress: Progress, config: Config) -> None:
        """Write the model files that belong to the state just saved or loaded.

        They follow the state, never lead it: after a kill in between, resuming writes them.
        """
        self.check_held()
        paths = []
        if progress.updates:  # a run without `last` has learned nothing, and may start over
            paths.append(self.last)
        if progress.best_update == progress.updates:
            paths.append(self.best)
        updates_to_keep = _updates_to_keep(progress, config.train)
        if progress.updates in updates_to_keep:
            with writing(self.models_folder):
                self.models_folder.mkdir(exist_ok=True)
            paths.append(self.kept_model(progress.updates))
        for path in paths:
            model.save(path, settings=recorded_settings(config.flat()))
        if updates_to_keep:  # with no setting to keep any, earlier ones are left alone
            for update in set(progress.ranking()) - updates_to_keep:
                remove(self.kept_model(update))

    def start_over(self) -> None:
        """Delete what is left of a start that made no update, though it may have validated."""
        for path in (self.best, self.kept_model(0), self.state(0)):
            remove(path)

    def check_best(self, progress: Progress) -> None:
        """Refuse to go on if the run has a best model, but its file cannot be read."""
        if progress.best_update is None:
            return
        try:
            with Reader(self.best, "model") as file:
                file.verify()
        except InputError:
            raise InputError(
                f"{self.best}, from update {progress.best_update:,}, is missing or damaged; "
                f"restore it, or go on without it by copying {self.last} there"
            ) from None

    def kept_models(self, count: int, by_score: bool) -> list[Path]:
        """Return the files of the `count` best validated models, or else of the `count` last."""
        states = self.states()
        if not states:
            raise InputError(f"{self.path} is not a run; give the --out folder of 'h5nmt train'")
        with Reader(states[-1], "state") as file:
            updates = Progress(**file.meta["progress"]).ranking()
        if not by_score:
            updates.sort(reverse=True)
        paths = [path for path in map(self.kept_model, updates[:count]) if path.exists()]
        if len(paths) < count:
            which = "best" if by_score else "last"
            remedy = f"train with train.keep_{which}={count}"
            if len(updates) < count:
                remedy = f"it was validated only {len(updates)} time(s), so {remedy} and a lower "
                remedy += "train.validate_every"
            raise InputError(
                f"{self.path} has kept {len(paths)} of its {count} {which} validated models; "
                + remedy
            )
        return paths

    # Text files

    def write_config(self, config: Config, reasons: Sequence[str]) -> None:
        """Write every setting, below the `reasons` for those that `auto` chose."""
        with writing(self.path):
            self.states_folder.mkdir(exist_ok=True)  # first, as it marks the folder as a run
        comments = "".join(f"# auto: {reason}\n" for reason in reasons)
        write_text(self.config, comments + config.to_yaml())

    def write_hypotheses(self, set_name: str, texts: list[str]) -> None:
        """Replace the latest output for a dev or test set, which has a line for each example.

        If any text has line breaks, a second file keeps them, as JSON Lines.
        """
        self.check_held()
        lines = "".join(f"{on_one_line(text)}\n" for text in texts)
        write_text(self.path / f"{set_name}.hyp", lines)
        exact_path = self.path / f"{set_name}.hyp.jsonl"
        if any("\n" in text for text in texts):
            records = (json.dumps({"text": text}, ensure_ascii=False) for text in texts)
            write_text(exact_path, "".join(f"{record}\n" for record in records))
        else:
            remove(exact_path)


def _updates_to_keep(progress: Progress, config: TrainConfig) -> set[int]:
    """Return the validated updates that `train.keep_best` and `train.keep_last` ask for."""
    best_first = progress.ranking()
    latest_first = sorted(best_first, reverse=True)
    return {*best_first[: config.keep_best], *latest_first[: config.keep_last]}


def _is_sound(state: Path) -> bool:
    """Return whether every part of a state passes its checksums."""
    try:
        with Reader(state, "state") as file:
            file.verify()
    except DamagedFileError:
        return False
    return True
