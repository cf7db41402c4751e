"""The options of `prepare`, which are its flags."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import NonNegativeInt

from ...config import Count, Seed, checked
from ...corpus.options import ReadOptions, parse_columns
from ...errors import InputError
from ...vocabulary.labels import LabelTask
from .cleaning import Filters
from .vocabularies import VocabularyOptions
from .writer import DEFAULT_BATCH_TOKENS


class Options(Filters, VocabularyOptions):
    task: LabelTask | Literal["language"] | None = None
    regression: bool | None = None
    batch_tokens: Count = DEFAULT_BATCH_TOKENS
    columns: list[Count | str] | None = None
    format: list[str] | None = None
    encoding: list[str] | None = None
    dev_size: NonNegativeInt | None = None
    merge_references: bool = False
    seed: Seed = 1

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(
            self.columns or (),
            self.format or (),
            self.encoding or (),
            self.source_lang,
            self.target_lang,
        )


def checked_options(given: dict[str, Any]) -> Options:
    options = {key: value for key, value in given.items() if value is not None}
    if names := options.get("vocab_from"):
        names = [names] if isinstance(names, str | os.PathLike) else names
        options["vocab_from"] = [os.fspath(name) for name in names]
    for key in ("format", "encoding"):
        if isinstance(choice := options.get(key), Mapping):
            options[key] = [f"{os.fspath(file)}={name}" for file, name in choice.items()]
        elif isinstance(choice, str):
            options[key] = [choice]
    if isinstance(columns := options.get("columns"), str | Sequence):
        options["columns"] = parse_columns(columns)
    if "regression" in options and options.get("task") != "classify":
        raise InputError("--regression goes with --task classify")
    return checked(Options, options)
