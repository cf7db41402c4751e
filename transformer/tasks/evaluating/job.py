"""What one call of `evaluate` is asked to do, and the report that it gives."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Self

import h5py

from ...corpus.lines import read_lines
from ...corpus.options import choice_for
from ...corpus.streams import TextFile
from ...errors import InputError
from ...evaluation.examples import EvalSet
from ...evaluation.scorer import Scorer
from ...registry import HUB_PREFIX
from ...storage.outputs import WriteLines, open_output
from ...translation.model_options import ModelOptions

# The options that say how to read files. All others need a model.
READING_OPTIONS = ("input", "columns", "format", "encoding", "source_lang", "target_lang")
DEVICE_OPTIONS = ("device", "precision", "threads", "batch_tokens")
_FLAGS = {"rules": "--rule", "protect_patterns": "--protect-pattern"}


@dataclass(frozen=True)
class System:
    """A model, an ensemble of models, or a file with a system's output."""

    names: tuple[str, ...]
    is_model: bool

    @classmethod
    def named(cls, name: str) -> Self:
        """Tell a model from a file of output by what the name leads to."""
        is_stored = name.endswith(".h5") or (os.path.isfile(name) and h5py.is_hdf5(name))
        return cls((name,), name.startswith(HUB_PREFIX) or os.path.isdir(name) or is_stored)

    @property
    def name(self) -> str:
        return " + ".join(self.names)


@dataclass(frozen=True)
class Job:
    """The checked arguments of `evaluate`.

    Attributes:
        systems: In the order of the report.
        comparison: The form of the report: one system's scores, those with a baseline's, or a list.
        references: Their files.
        metrics: Their names; none stands for the task's usual ones.
        output: Where to keep the first system's output.
        options: The further options that the caller has set.
    """

    systems: Sequence[System]
    comparison: Literal["none", "baseline", "table"]
    references: Sequence[str]
    metrics: Sequence[str]
    output: str | None
    options: Mapping[str, Any]

    @property
    def models(self) -> list[System]:
        return [system for system in self.systems if system.is_model]

    @property
    def output_files(self) -> list[str]:
        """The files of the systems that are given as their output."""
        return [system.name for system in self.systems if not system.is_model]

    @property
    def model_options(self) -> ModelOptions:
        return ModelOptions.from_flags(self.options)

    def allow_only(self, allowed: Collection[str], what: str) -> None:
        """Refuse the options that have no effect on `what`, such as "a language model"."""
        for name, value in self.options.items():
            if name not in allowed:
                flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
                if value is False:
                    flag = flag.replace("--", "--no-")
                raise InputError(f"{flag} has no effect with {what}; leave it out")

    def open_output(self) -> AbstractContextManager[WriteLines]:
        """Open the file for the first system's output, which may not replace an input."""
        options = self.model_options
        inputs = [*options.input, *self.references, *options.memory_files.paths]
        inputs += [name for system in self.systems for name in system.names]
        if isinstance(glossary := self.options.get("glossary"), str | os.PathLike):
            inputs.append(os.fspath(glossary))
        return open_output(self.output or os.devnull, inputs)

    def read_output(self, path: str, examples: int, counted: str = "examples") -> list[str]:
        """Read a system's output, which needs a line for each of so many examples."""
        file = TextFile(path, *choice_for(path, self.model_options.encoding))
        lines = [line.strip() for block in read_lines(file) for line in block]
        if len(lines) != examples:
            raise InputError(
                f"{file.name} has {len(lines):,} lines, but there are {examples:,} {counted}; "
                "it needs one line for each"
            )
        return lines

    def report(
        self, scorer: Scorer, outputs: Sequence[Sequence[str]], examples: EvalSet
    ) -> dict[str, Any]:
        """Score each system's output, and test the others against the first."""
        first, *others = (scorer.score(lines, examples) for lines in outputs)
        p_values = scorer.p_values(outputs, examples) if others else []
        if self.comparison == "none":
            return first
        if self.comparison == "baseline":
            return first | {"baseline": others[0], "p_values": p_values[0]}
        rows = [{"name": self.systems[0].name, **first}]
        for system, scores, tests in zip(self.systems[1:], others, p_values, strict=True):
            rows.append({"name": system.name, **scores, "p_values": tests})
        return {"systems": rows}
