"""How the user says that files are to be read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import InputError

Column = int | str  # a number from 1, or a name


@dataclass(frozen=True)
class ReadOptions:
    """The flags that say how to read files.

    Attributes:
        columns: Of a table, one for each side, with the target last.
        formats: Each is NAME for any file, or FILE=NAME for exactly that one.
        encodings: In the same form as `formats`.
        source_lang: Chooses the source in a file that marks its languages.
        target_lang: Chooses the target there.
    """

    columns: Sequence[Column] = ()
    formats: Sequence[str] = ()
    encodings: Sequence[str] = ()
    source_lang: str | None = None
    target_lang: str | None = None

    def check_files(self, paths: Sequence[str]) -> None:
        """Refuse a FILE=NAME that would have no effect on a command that reads `paths`."""
        for flag, choices in (("--format", self.formats), ("--encoding", self.encodings)):
            for choice in choices:
                names_a_path = any(choice_for(path, [choice]).is_exact for path in paths)
                if "=" in choice and not names_a_path:
                    raise InputError(
                        f"{flag} {choice} names no file that this command reads; "
                        "write FILE=NAME, with the file as it is given there"
                    )


def parse_columns(given: str | Sequence[Column]) -> list[Column]:
    """Return the column numbers or names in a list, or in one string with commas."""
    words = [word.strip() for word in given.split(",")] if isinstance(given, str) else given
    columns = [int(word) if isinstance(word, str) and word.isdecimal() else word for word in words]
    if 0 in columns or "" in columns or len(set(map(type, columns))) > 1:
        raise InputError(
            f"--columns cannot be {given!r}; give numbers from 1 or names, as in 1,2 or en,de"
        )
    return columns


class Choice(NamedTuple):
    """The format or encoding that the user named for a file."""

    name: str | None
    is_exact: bool  # whether it was given for this very file


def choice_for(path: str, choices: Sequence[str]) -> Choice:
    """Return which of the `choices`, each NAME or FILE=NAME, applies to the file at `path`."""
    general = None
    for choice in choices:
        file, _, name = choice.rpartition("=")
        if not file:
            general = name
        elif os.path.abspath(file) == os.path.abspath(path):
            return Choice(name, is_exact=True)
    return Choice(general, is_exact=False)
