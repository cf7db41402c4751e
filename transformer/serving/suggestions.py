"""The corrections that users send. They are kept in a file, one JSON object a line."""

import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError
from ..log import log
from ..storage.atomic import writing
from ..translation.translator import Translator

Pair = tuple[str, str]  # of languages


class Suggestions:
    def __init__(self, path: Path, translators: Mapping[Pair, Translator]) -> None:
        self.path, self._translators, self._lock = path, translators, threading.Lock()
        if not any(each.memory_lookup for each in translators.values()):
            raise InputError("--suggestions needs a model from data with 'h5nmt prepare --memory'")
        with writing(path), path.open("a+b") as file:
            file.seek(0)
            lines = list(file)
        unused = [number for number, line in enumerate(lines, 1) if not self._replay(line)]
        if unused and len(unused) == len(lines) and not lines[0].startswith(b'{"source"'):
            raise InputError(f"{path} holds no suggestions, and would be spoilt; name another file")
        if unused:
            log.warning(
                f"{path}: {len(unused):,} line(s) are damaged, or for no model with a memory here "
                f"(the first is line {unused[0]:,})"
            )

    def add(self, pair: Pair, source: str, target: str) -> None:
        """It is on the disk when this returns."""
        record = dict(zip(("source", "target", "q", "s"), (*pair, source, target), strict=True))
        with self._lock:
            self._translators[pair].remember(source, target)
            with writing(self.path), self.path.open("a+b") as file:
                file.seek(max(0, file.tell() - 1))
                is_torn = file.read(1) not in (b"", b"\n")  # by a kill, or a full disk
                file.write(
                    b"\n" * is_torn + json.dumps(record, ensure_ascii=False).encode() + b"\n"
                )
                file.flush()
                os.fsync(file.fileno())

    def _replay(self, line: bytes) -> bool:
        try:
            record = json.loads(line)
            self._translators[record["source"], record["target"]].remember(record["q"], record["s"])
        except (ValueError, LookupError, TypeError, InputError):
            return False
        return True
