"""Importing the optional dependencies."""

import importlib
from typing import Any

from vrdgraph.errors import InputError


def import_optional(module: str, extra: str, feature: str) -> Any:
    """Import a library that one of the package's extras installs.

    Args:
        module: The module's dotted name.
        extra: The extra's name, for the message if it is missing.
        feature: What needs it, likewise.

    Returns:
        The module.
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise InputError(f"{feature} needs {module}. Install it, or vrdgraph's extra [{extra}].") from None
