"""Measuring how fast a translator is."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..log import WarningCounter
from .translator import Translator

SINGLE_LINES = 20  # at most: every tenth line is also timed alone


class Timing(NamedTuple):
    """What `measure` found."""

    translations: list[str]
    lines_per_second: float  # when they come all at once
    seconds_per_line: float  # when they come one at a time


def measure(translator: Translator, lines: Sequence[str], **options: Any) -> Timing:
    """Translate all lines at once and some of them singly. `options` are those of `translate`."""

    def timed(batch: Sequence[str]) -> tuple[list[str], float]:
        began = time.perf_counter()
        translations = translator.translate(batch, warnings=WarningCounter.silent(), **options)
        return translations, time.perf_counter() - began

    timed(lines[:1])  # the first call builds caches
    translations, seconds = timed(lines)
    singles = [timed([line])[1] for line in lines[::10][:SINGLE_LINES]]
    return Timing(translations, len(lines) / seconds, sum(singles) / len(singles))
