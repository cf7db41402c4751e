"""Corpora as callers name them: a path, a list of parallel files, or a list of those."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .streams import display_name

PathName = str | os.PathLike[str]


@dataclass(frozen=True)
class Corpus:
    """A training corpus, a dev or test set, or a monolingual text.

    Attributes:
        files: Parallel files (sources, then target or references), or one with all sides.
        tag: A word to put before each first source.
        langs: Its languages, as in "en:de"; for monolingual text, as in "de".
    """

    files: Sequence[PathName]
    tag: str = ""
    langs: str = ""

    @property
    def paths(self) -> list[str]:
        """The files, as strings."""
        return [os.fspath(file) for file in self.files]

    @property
    def name(self) -> str:
        """What messages call this corpus."""
        return " + ".join(map(display_name, self.paths))


Corpora = PathName | Corpus | Sequence[PathName] | Sequence[Corpus | Sequence[PathName]]


def as_corpora(given: Corpora) -> list[Corpus]:
    """Return what was `given` as a list of corpora. A flat list of paths is one corpus."""
    items: list[Any] = [given] if isinstance(given, str | os.PathLike | Corpus) else list(given)
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return [Corpus(items)]
    return [item if isinstance(item, Corpus) else as_corpora(item)[0] for item in items]
