"""Telling from the training examples what their labels are: classes, amounts, or placeholders."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from ...corpus.formats.columns import listed
from ...errors import InputError
from ...log import log

# What published data sets, and the programs that export them, write where a label is missing.
PLACEHOLDERS = frozenset({"-", "?", "nan", "NaN", "null", "NULL", "\\N", "#N/A"})
PLACEHOLDER_ID = "-1"  # the same, where labels are numbered from 0
FEW_VALUES = 12
RECURRENCES = 5  # of each of few values, on average, before they look like codes
LARGEST_FLOAT = 1e38
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_LEADING_ZERO = re.compile(r"0\d")


def as_number(label: str) -> float | None:
    """Give a label's value, if it is a number that 32 bits can hold."""
    if _NUMBER.fullmatch(label) and abs(float(label)) < LARGEST_FLOAT:
        return float(label)
    return None


def placeholders_among(labels: Collection[str], regression: bool | None) -> set[str]:
    """Find those of a classifier's training labels that only say that there is none."""
    others = set(labels) - PLACEHOLDERS
    if not all(any(map(str.isalnum, label)) for label in others):
        return set()  # beside "+" or "!", a "-" or a "?" is a class
    placeholders = set(labels) & PLACEHOLDERS
    # With two more classes, -1 is as likely to be the negative of three sentiments.
    ids = {str(number) for number in range(len(others) - 1)}
    if not regression and len(ids) > 2 and others == {PLACEHOLDER_ID, *ids}:
        placeholders.add(PLACEHOLDER_ID)
    return placeholders


def are_amounts(counts: Counter[str]) -> bool:
    """Decide between regression and classes, where the user has not. If in doubt, ask.

    Args:
        counts: How often each label occurs in training.
    """
    numbers = {label: value for label in counts if (value := as_number(label)) is not None}
    if len(numbers) <= len(counts) / 2 or not any(value % 1 for value in numbers.values()):
        return False
    doubt = _sign_of_codes(numbers, counts)
    if doubt:
        raise InputError(
            f"the labels may be amounts or the codes of classes, as {doubt}; "
            "give --regression to predict a number, or --no-regression for classes"
        )
    log.info("the labels have fractions, so they are amounts; --no-regression makes classes")
    return True


def _sign_of_codes(numbers: dict[str, float], counts: Counter[str]) -> str | None:
    """Say why labels with fractions do not look like measurements, if they do not."""
    for label in counts:
        if label not in numbers:
            return f"{label!r} is no number"
        if _LEADING_ZERO.match(label):
            return f"{label!r} begins with a zero"
    spellings: dict[float, str] = {}
    for label, value in numbers.items():
        if value % 1 and spellings.setdefault(value, label) != label:
            return f"{spellings[value]!r} and {label!r} would be the same number"
    steps = np.diff(sorted(set(numbers.values())))
    is_scale = np.allclose(steps, steps[:1], rtol=0.05)  # such as half stars
    if len(counts) <= FEW_VALUES and counts.total() >= RECURRENCES * len(counts) and not is_scale:
        return f"there are only {len(counts)}, at uneven steps ({listed(sorted_labels(counts))})"
    return None


def sorted_labels(labels: Collection[str]) -> list[str]:
    """Order labels as their ids will be: numbers by value, and names alphabetically."""
    return sorted(labels, key=lambda label: (as_number(label) or 0, label))


def report_labels(counts: Counter[str], task: str) -> None:
    """Show the classes or tags, refuse a single one, and warn of those that look like mistakes."""
    labels = sorted_labels(counts)
    if len(labels) < 2:
        raise InputError(f"every label is {labels[0]!r}, so there is nothing to learn")
    are_numbers = all(as_number(label) is not None for label in labels)
    advice = ""
    if task == "classify" and are_numbers and len(labels) > 2:
        advice = "; if they are amounts, add --regression"
    elif task == "tag" and are_numbers:
        advice = "; to score whole entities, give names such as B-PER in place of these numbers"
    log.info(f"{len(labels):,} labels: {listed(labels)}{advice}")
    folded = Counter(label.casefold() for label in labels)
    alike = [label for label in labels if folded[label.casefold()] > 1]
    if alike:
        log.warning(f"some labels differ only in their capitals, but count apart: {listed(alike)}")
    single = [label for label in labels if counts[label] == 1]
    if task == "classify" and single:
        advice = "check their spelling"
        if len(single) > counts.total() / 2:
            advice = "check that the label is the last of --columns"
        log.warning(f"{len(single):,} label(s) occur only once ({listed(single)}); {advice}")
