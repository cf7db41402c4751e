"""The corrections that users send. They are kept in a file, one JSON object a line."""

import json
import os
import threading
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..log import WarningCounter
from ..storage.atomic import writing
from ..text.lines import is_blank, normalize
from .directions import Direction, Directions
from .jobs import PlainText

_RECORD_START = b'{"source"'


class Suggestions:
    """Corrections, which take the place of the model's translation from then on.

    A model with a translation memory also gets them as entries, for sentences that are similar.

    Args:
        path: The file, which is made if it does not exist, and read if it does.
        directions: Those of the server. Corrections for others stay in the file, unused.
    """

    def __init__(self, path: Path, directions: Directions) -> None:
        self.path = path
        self._corrections: dict[tuple[Direction, str], str] = {}
        self._lock = threading.Lock()
        with writing(path), path.open("a+b") as file:
            file.seek(0)
            lines = list(file)
        unused = [
            number for number, line in enumerate(lines, 1) if not self._replay(line, directions)
        ]
        if unused and len(unused) == len(lines) and not lines[0].startswith(_RECORD_START):
            raise InputError(f"{path} holds no suggestions, and would be spoilt; name another file")
        with WarningCounter(str(path)) as warnings:
            warnings.add("left out, as damaged or for languages that are not served", *unused)

    def correction(self, direction: Direction, text: str) -> str | None:
        """Return the newest correction for a text, with that text's outer white space."""
        corrected = self._corrections.get((direction, _key(text)))
        if corrected is None:
            return None
        leading, _, trailing = text.partition(text.strip())
        return leading + corrected + trailing

    def add(self, direction: Direction, text: str, correction: str) -> None:
        """Keep a correction. It is on the disk before it takes effect."""
        if is_blank(text) or is_blank(correction):
            raise InputError("a correction needs both a text and its translation")
        record = {"source": direction.source, "target": direction.target}
        record |= {"q": text, "s": correction}
        with self._lock:
            self._append(json.dumps(record, ensure_ascii=False).encode())
            self._learn(direction, text, correction)

    def _append(self, line: bytes) -> None:
        with writing(self.path), self.path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            if file.read(1) not in (b"", b"\n"):  # a kill or a full disk has torn the last line
                line = b"\n" + line
            file.write(line + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def _replay(self, line: bytes, directions: Directions) -> bool:
        """Learn from a line of the file, and tell whether that was possible."""
        try:
            record = json.loads(line)
            values = [record[key] for key in ("source", "target", "q", "s")]
        except (ValueError, LookupError, TypeError):
            return False
        if not all(isinstance(value, str) and not is_blank(value) for value in values):
            return False
        source, target, text, correction = values
        direction = directions.find(source, target)
        if direction:
            self._learn(direction, text, correction)
        return direction is not None

    def _learn(self, direction: Direction, text: str, correction: str) -> None:
        """Take a correction line by line if it has as many lines as its text, and else whole."""
        pairs = [(text, correction)]
        lines = _lines_of(text)
        corrected_lines = _lines_of(correction)
        if len(lines) == len(corrected_lines):
            self._corrections.pop((direction, _key(text)), None)
            pairs = list(zip(lines, corrected_lines, strict=True))
        for source, target in pairs:
            self._corrections[direction, _key(source)] = target.strip()
            if direction.translator.memory_lookup:
                with suppress(InputError):  # too long for a memory
                    direction.translator.remember(source, target)


def _lines_of(text: str) -> list[str]:
    return [line.text for line in PlainText(text).texts]


def _key(text: str) -> str:
    """Return the form in which texts are compared: only their words and line breaks count."""
    return "\n".join(map(normalize, _lines_of(text)))
