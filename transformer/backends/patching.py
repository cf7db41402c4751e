"""Changing how modules compute, from outside. Their types, weights and hooks stay as they are."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from types import MethodType
from typing import Any

from torch import nn

Forward = Callable[..., Any]


def replace_forwards(replacements: Iterable[tuple[nn.Module, Forward]]) -> ExitStack:
    """Give each module that `forward`, from now until the returned stack is closed."""
    undo = ExitStack()
    for module, forward in replacements:
        if "forward" in vars(module):
            undo.callback(setattr, module, "forward", module.forward)
        else:
            undo.callback(delattr, module, "forward")
        module.forward = forward
    return undo


def replace_by_type(root: nn.Module, table: Mapping[type[nn.Module], Forward]) -> ExitStack:
    """Replace the `forward` of each module under `root` whose type is in `table`.

    The functions take the module, and then its inputs. Closing the returned stack undoes it.

    A subclass may compute something else, and so may a module whose `forward` was replaced before,
    so both are left alone. The functions are bound as methods: with partials, the compiler would
    take like layers for different ones.
    """
    return replace_forwards(
        (module, MethodType(table[type(module)], module))
        for module in root.modules()
        if type(module) in table and "forward" not in vars(module)
    )
