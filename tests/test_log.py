"""Counting warnings."""

import pytest

from transformer.log import WarningCounter


def test_each_problem_is_reported_once_at_the_end():
    shown = []
    with WarningCounter("a.tmx", "unit", warn=shown.append) as warnings:
        warnings.add("left out", 7)
        warnings.add("with two variants", 7)
        warnings.add("left out", 7, 1200)
        assert not shown
    assert shown == [
        "a.tmx: 3 units left out (the first is at line 7)",
        "a.tmx: 1 unit with two variants (the first is at line 7)",
    ]


def test_a_message_is_shown_at_once_and_later_lines_are_counted():
    shown = []
    warnings = WarningCounter(warn=shown.append)
    for line in (2, 2, 3, 3, 9):
        warnings.add("cut short", line, message=f"line {line} is cut short")
        warnings.add("an idle flag", message="--seed has no effect")
    assert shown == ["line 2 is cut short", "--seed has no effect"]
    warnings.report()
    assert shown[2:] == ["2 more lines cut short"]


def test_a_failure_is_not_buried_under_counts():
    shown = []
    with pytest.raises(ValueError), WarningCounter(warn=shown.append) as warnings:
        warnings.add("left out", 1)
        raise ValueError
    assert not shown
