"""Optional dependencies."""

from importlib import import_module
from typing import Any

from .errors import InputError


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module.partition('.')[0]} ({error}); "
            f"in the h5nmt folder, run: pip install '.[{extra}]'"
        ) from None
