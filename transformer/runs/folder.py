"""The files of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..config import TrainConfig
from ..errors import DamagedFileError, InputError, RunError
from ..log import log
from ..model.file import Model
from ..storage.atomic import locked, remove, sweep, write_text, writing
from ..storage.hdf5 import Reader
from .progress import Progress


def _file_name(update: int) -> str:
    return f"update-{update:09d}.h5"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last = path / "best.h5", path / "last.h5"
        self.config, self.metrics = path / "config.yaml", path / "metrics.jsonl"
        self.log, self.kept = path / "train.log", path / "models"
        self.base = path / "states" / "base.h5"
        self._held: Callable[[], bool] = lambda: True

    @contextmanager
    def holding(self) -> Iterator[None]:
        with locked(self.path) as self._held:
            yield

    def check_held(self) -> None:
        """Call it before each write: by now the path may lead to another run."""
        if not self._held():
            raise RunError(
                f"{self.path} was moved or deleted, or its .lock was, so training stops; "
                "if the run is elsewhere now, give that place as --out to resume"
            )

    def state(self, update: int) -> Path:
        return self.path / "states" / _file_name(update)

    def states(self) -> list[Path]:
        """Oldest first."""
        return sorted((self.path / "states").glob("update-*.h5"))

    def recover(self) -> None:
        """Clear up after a kill, and set damaged states aside until the newest one is sound."""
        for path in (self.config, self.metrics):
            if path.exists() and not (self.path / "states").is_dir() and not self.last.exists():
                raise InputError(f"{path} would be overwritten; move it, or choose another --out")
        for folder in (self.path, self.path / "states", self.kept):
            sweep(folder)
        damaged: dict[Path, DamagedFileError] = {}
        for path in reversed(self.states()):
            try:
                with Reader(path, "state") as file:
                    file.verify()
            except DamagedFileError as error:
                damaged[path] = error
                continue
            for bad in damaged:
                log.warning(f"{bad} is damaged; falling back to {path.name}")
                with writing(bad):
                    bad.replace(bad.with_suffix(".damaged"))
            return
        if damaged or self.best.exists() or self.last.exists():
            problem = "every state in it is damaged" if damaged else "it has models but no state"
            raise InputError(
                f"{self.path} cannot be resumed: {problem}; restore its states folder, "
                "or choose another --out and set train.init_from to one of its models"
            )

    def resume_point(self) -> Path | None:
        """None also if there has been no update to lose, so that the settings may still change."""
        states = self.states()
        if not states or (states == [self.state(0)] and not self.last.exists()):
            return None
        return states[-1]

    def check_best(self, progress: Progress) -> None:
        try:
            if progress.validations:
                with Reader(self.best, "model") as file:
                    file.verify()
        except InputError:
            raise InputError(
                f"{self.best}, from update {progress.ranking()[0]:,}, is missing or damaged; "
                f"restore it, or go on without it by copying {self.last} there"
            ) from None

    def kept_models(self, count: int, by_merit: bool) -> list[Path]:
        """The files of the `count` best or last validated models."""
        if not self.states():
            raise InputError(f"{self.path} is not a run; give the --out folder of 'h5nmt train'")
        with Reader(self.states()[-1], "state") as file:
            ranking = Progress(**file.meta["progress"]).ranking()
        wanted = (ranking if by_merit else sorted(ranking, reverse=True))[:count]
        paths = [path for update in wanted if (path := self.kept / _file_name(update)).exists()]
        if len(paths) < count:
            which = "best" if by_merit else "last"
            raise InputError(
                f"{self.path} has kept {len(paths)} of its {count} {which} validated models; "
                f"train with train.keep_{which}={count}"
            )
        return paths

    def rotate_states(self, keep: int) -> None:
        for path in self.states()[:-keep]:
            remove(path)

    def publish(self, model: Model, progress: Progress, config: TrainConfig) -> None:
        """Write the model files that belong to the state just saved or loaded.

        They follow the state, never lead it: after a kill in between, resuming writes them.
        """
        self.check_held()
        if not progress.updates:
            return
        model.save(self.last)
        ranking = progress.ranking()
        if ranking[:1] == [progress.updates]:
            model.save(self.best)
        if config.keep_best or config.keep_last:
            wanted = ranking[: config.keep_best] + sorted(ranking)[::-1][: config.keep_last]
            with writing(self.kept):
                self.kept.mkdir(exist_ok=True)
            if progress.updates in wanted:
                model.save(self.kept / _file_name(progress.updates))
            for update in set(ranking) - set(wanted):
                remove(self.kept / _file_name(update))

    def write_hypotheses(self, name: str, lines: list[str]) -> None:
        self.check_held()
        write_text(self.path / f"{name}.hyp", "".join(f"{line}\n" for line in lines))
