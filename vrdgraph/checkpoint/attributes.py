"""Saving the settings that were assigned after construction, such as ``model.balance = 0.6``."""

from numbers import Real
from typing import Any

import torch
from torch import nn

from vrdgraph.checkpoint.serialization import Serializable, from_config, get_init_args, to_config

Attributes = dict[tuple[str, str], Any]  # values by submodule name and attribute name
Changes = dict[tuple[str, str], tuple[Any, Any]]  # likewise, the constructor's value and the current one


def get_attributes(model: nn.Module) -> Attributes:
    """Collect the ``mutable_attributes`` of a model and of its parts.

    Args:
        model: The model.

    Returns:
        Those that are plain data. A subclass may store a tensor under such a name.
    """
    return {
        (path, name): to_config(value, f"{path}.{name}")
        for path, module in model.named_modules()
        for name in (module.mutable_attributes if isinstance(module, Serializable) else ())
        if isinstance(value := getattr(module, name, None), Real | list | tuple)
    }


def get_initial_attributes(config: Any) -> Attributes:
    """Collect the attributes that the constructors set, without advancing the random number generator.

    Args:
        config: A model's ``to_config``.

    Returns:
        ``get_attributes`` of a new model.
    """
    with torch.random.fork_rng(devices=[]):
        return get_attributes(from_config(config))


def compare_attributes(before: Attributes, after: Attributes) -> Changes:
    """Find the attributes that have changed.

    Args:
        before: The earlier values.
        after: The later values.

    Returns:
        Both values of each attribute that differs.
    """
    return {key: (value, after[key]) for key, value in before.items() if after.get(key, value) != value}


def to_current_config(model: Any, initial: Attributes) -> tuple[Any, Changes]:
    """Convert a model to plain data, with the current values of its attributes.

    Args:
        model: The model.
        initial: ``get_initial_attributes`` of its config.

    Returns:
        Its config, in which an argument has the current value of the attribute that it sets, and the changes
        that no argument can express.
    """
    current = get_attributes(model)
    if not (changes := compare_attributes(initial, current)):
        return to_config(model), {}
    overrides: dict[int, dict[str, Any]] = {}
    for (path, name), (before, after) in changes.items():
        arguments = get_init_args(module := model.get_submodule(path))
        if name in arguments and to_config(arguments[name]) == before:  # the constructor stores it unchanged
            overrides.setdefault(id(module), {})[name] = after
    config = to_config(model, overrides=overrides)
    return config, compare_attributes(get_initial_attributes(config), current)


def apply_changes(model: nn.Module, changes: Changes) -> None:
    """Assign stored attribute values.

    Args:
        model: A new model. An attribute that the user has set to another value is left unchanged.
        changes: From ``to_current_config``.
    """
    current = get_attributes(model)
    for (path, name), (before, after) in changes.items():
        if (path, name) in current and current[path, name] == before:
            setattr(model.get_submodule(path), name, after)
