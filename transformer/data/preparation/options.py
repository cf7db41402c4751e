"""The options of `prepare`, which are its flags. docs/data.md describes each.

A data set records the defaults, so a default may change (see `recipe`). A name may not.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from ...config import Count, Seed, checked
from ...corpus.options import ReadOptions, parse_columns
from ...errors import InputError
from .filters import Filters
from .writer import DEFAULT_BATCH_TOKENS


class Options(Filters):
    """All options, those of the filters among them."""

    task: Literal["classify", "tag", "extract", "language", "chat"] | None = None
    regression: bool | None = None
    batch_tokens: Count = DEFAULT_BATCH_TOKENS
    dev_size: NonNegativeInt | None = None
    seed: Seed = 1
    both_ways: bool = False

    # Reading the text
    columns: list[Count | str] | None = None
    format: list[str] | None = None
    encoding: list[str] | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    merge_references: bool = False
    keep_layout: bool = True
    keep_no_break_spaces: bool = True

    # Learning a vocabulary
    vocab_size: Count | None = None
    tokenizer: Literal["bpe", "unigram", "char", "words"] | None = None
    separate_vocabs: bool = False
    keep_bpe_marks: bool = False
    protect: bool = False

    # Borrowing a vocabulary
    vocab_from: list[str] = Field(default_factory=list)
    grow_vocab: bool | Literal["auto"] = "auto"  # "auto": only where the text needs it
    prompt: str | None = None

    source_prefix: str | None = None

    @property
    def has_source(self) -> bool:
        """Whether an example has a source, which a language model's has not."""
        return self.task != "language"

    @property
    def reading(self) -> ReadOptions:
        """The options that the readers of corpora take."""
        return ReadOptions(
            columns=self.columns or (),
            formats=self.format or (),
            encodings=self.encoding or (),
            source_lang=self.source_lang,
            target_lang=self.target_lang,
        )


def checked_options(given: dict[str, Any]) -> Options:
    """Build the options from the keywords of `prepare`, where None stands for the default."""
    values = {key: value for key, value in given.items() if value is not None}
    names = values.get("vocab_from")
    if isinstance(names, str | os.PathLike):
        names = [names]
    if names:
        values["vocab_from"] = [os.fspath(name) for name in names]
    for key in ("format", "encoding"):
        choice = values.get(key)
        if isinstance(choice, Mapping):
            values[key] = [f"{os.fspath(file)}={name}" for file, name in choice.items()]
        elif isinstance(choice, str):
            values[key] = [choice]
    if isinstance(values.get("columns"), str | Sequence):
        values["columns"] = parse_columns(values["columns"])
    if "regression" in values and values.get("task") != "classify":
        raise InputError("--regression goes with --task classify")
    return checked(Options, values)
