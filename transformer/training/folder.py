"""The files of a run."""

from pathlib import Path

from ..config import TrainConfig
from ..errors import DamagedFileError, InputError
from ..log import log
from ..model.averaging import KEPT_FOLDER
from ..model.file import Model
from ..storage.atomic import remove, sweep, write_text, writing
from ..storage.hdf5 import Reader
from .progress import Progress


def _file_name(update: int) -> str:
    return f"update-{update:09d}.h5"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last = path / "best.h5", path / "last.h5"
        self.config, self.metrics = path / "config.yaml", path / "metrics.jsonl"
        self.log = path / "train.log"

    def state(self, update: int) -> Path:
        return self.path / "states" / _file_name(update)

    def states(self) -> list[Path]:
        """Oldest first."""
        return sorted((self.path / "states").glob("update-*.h5"))

    def recover(self) -> None:
        """Clear up after a kill, and set damaged states aside until the newest one is sound."""
        for folder in (self.path, self.path / "states", self.path / KEPT_FOLDER):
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

    def rotate_states(self, keep: int) -> None:
        for path in self.states()[:-keep]:
            remove(path)

    def publish(self, model: Model, progress: Progress, config: TrainConfig) -> None:
        """Write the model files that belong to the state just saved or loaded.

        They follow the state, never lead it: after a kill in between, resuming writes them.
        """
        if not progress.updates:
            return
        model.save(self.last)
        ranking = progress.ranking()
        if ranking[:1] == [progress.updates]:
            model.save(self.best)
        if config.keep_best or config.keep_last:
            wanted = ranking[: config.keep_best] + sorted(ranking)[::-1][: config.keep_last]
            folder = self.path / KEPT_FOLDER
            with writing(folder):
                folder.mkdir(exist_ok=True)
            if progress.updates in wanted:
                model.save(folder / _file_name(progress.updates))
            for update in set(ranking) - set(wanted):
                remove(folder / _file_name(update))

    def write_hypotheses(self, name: str, lines: list[str]) -> None:
        write_text(self.path / f"{name}.hyp", "".join(f"{line}\n" for line in lines))
