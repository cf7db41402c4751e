"""The options that the commands share for loading a model and reading its input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

from ..corpus.options import Column, ReadOptions, parse_columns
from ..errors import InputError
from ..log import log
from ..memory.files import MemoryFiles
from ..registry import HUB_PREFIX
from .chats import is_chat_input
from .inputs import InputFiles

if TYPE_CHECKING:
    from .translator import Translator


@dataclass(frozen=True)
class ModelOptions:
    """Each field is the flag of the same name."""

    input: Sequence[str] = ()
    device: str = "auto"
    precision: str = "fp32"
    threads: int | None = None
    source_prefix: str | None = None
    prompt: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    columns: str | Sequence[Column] = ()
    format: Sequence[str] = ()
    encoding: Sequence[str] = ()
    memory: Sequence[Sequence[str]] = ()
    memory_targets: Sequence[str] = ()
    no_memory: bool = False

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Self:
        """Take those of a command's flags that are set, and that have a field here."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: flags[name] for name in names if flags.get(name) is not None})

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(
            columns=parse_columns(self.columns),
            formats=self.format,
            encodings=self.encoding,
            source_lang=self.source_lang,
            target_lang=self.target_lang,
        )

    @property
    def memory_files(self) -> MemoryFiles:
        return MemoryFiles(self.memory, self.memory_targets)

    def input_files(self, others: Sequence[str] = ()) -> InputFiles:
        """Describe the input, for a command that also reads the files `others`."""
        return InputFiles(
            self.input,
            self.reading,
            others=[*others, *self.memory_files.paths],
            shares_columns=bool(self.memory),
        )

    def load(self, models: Sequence[str]) -> "Translator":
        """Load a model or an ensemble. `extend_memory` adds the files for its memory."""
        from .translator import Translator

        is_dialogue = models[0].startswith(HUB_PREFIX) and len(self.input) > 1
        translator = Translator.load(
            *models,
            device=self.device,
            precision=self.precision,
            threads=self.threads,
            source_prefix=self.source_prefix,
            source_lang=self.source_lang,
            target_lang=self.target_lang,
            memory=not self.no_memory,
            prompt=self.prompt,
            turns=len(self.input) if is_dialogue else None,
        )
        if self.prompt is not None and is_chat_input(self.input_files(), translator.takes_chats):
            raise InputError(
                "--prompt does not go with chats, which the model's chat template lays out; "
                "leave it out, or choose the prompt's sources with --columns"
            )
        return translator

    def extend_memory(self, translator: "Translator") -> None:
        """Add the files of `memory` and `memory_targets` to a translator's memory."""
        if self.no_memory and not translator.memory_lookup:
            log.warning("--no-memory has no effect, as this model has no memory")
        if not self.memory_files.paths:
            return
        reading = self.reading
        if len(reading.columns) <= translator.sources:  # they are the input's alone
            reading = replace(reading, columns=())
        translator.remember_files(self.memory, self.memory_targets, reading=reading)
