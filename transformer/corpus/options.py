"""How the user says that files are to be read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError

Column = int | str  # a number from 1, or a name


@dataclass(frozen=True)
class ReadOptions:
    """`formats` and `encodings` hold NAME for any file, or FILE=NAME for exactly that one."""

    columns: Sequence[Column] = ()
    formats: Sequence[str] = ()
    encodings: Sequence[str] = ()
    source_lang: str | None = None
    target_lang: str | None = None

    def check_files(self, paths: Sequence[str]) -> None:
        """Refuse a FILE=NAME that would have no effect on a command that reads `paths`."""
        for flag, choices in (("--format", self.formats), ("--encoding", self.encodings)):
            for choice in choices:
                if "=" in choice and not any(choice_for(path, [choice])[1] for path in paths):
                    raise InputError(
                        f"{flag} {choice} names no file that this command reads; "
                        "write FILE=NAME, with the file as it is given there"
                    )


def parse_columns(given: str | Sequence[Column]) -> list[Column]:
    """Numbers or names, from a list or from one string with commas."""
    words = [word.strip() for word in given.split(",")] if isinstance(given, str) else given
    columns = [int(word) if isinstance(word, str) and word.isdecimal() else word for word in words]
    if 0 in columns or "" in columns or len(set(map(type, columns))) > 1:
        raise InputError(
            f"--columns cannot be {given!r}; give numbers from 1 or names, as in 1,2 or en,de"
        )
    return columns


def choice_for(path: str, choices: Sequence[str]) -> tuple[str | None, bool]:
    """The name that applies to this file, and whether it was given for this very file."""
    general = None
    for choice in choices:
        file, _, name = choice.rpartition("=")
        if not file:
            general = name
        elif os.path.abspath(file) == os.path.abspath(path):
            return name, True
    return general, False
