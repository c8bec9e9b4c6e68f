"""Models and parts as plain data, from which a checkpoint rebuilds them without importing anything."""

import inspect
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from vrdgraph import limits
from vrdgraph.errors import InputError

_REGISTRY: dict[str, type["Serializable"]] = {}


class Serializable:
    """Records its constructor's arguments. Every subclass is registered when it is defined.

    Attributes:
        fetched_arguments: The arguments that the constructor looks up and records if they are None.
        mutable_attributes: The attributes that may be assigned after construction, and are then saved.
    """

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    fetched_arguments: tuple[str, ...] = ()
    mutable_attributes: tuple[str, ...] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _REGISTRY[get_class_path(cls)] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        vars(instance)["_arguments"] = (args, kwargs)
        return instance

    def record_arguments(self, **arguments: Any) -> None:
        """Record arguments as if they had been given, so that loading does not look them up again.

        Args:
            **arguments: Keyword arguments of the constructor.
        """
        args, kwargs = self._arguments
        self._arguments = (args, kwargs | arguments)


def get_class_path(cls: type) -> str:
    """Get the name under which a class is stored.

    Args:
        cls: Any class.

    Returns:
        Its module and qualified name, joined by a dot.
    """
    return f"{cls.__module__}.{cls.__qualname__}"


def get_init_args(instance: Serializable) -> dict[str, Any]:
    """Get the arguments with which an instance was constructed.

    Args:
        instance: A model or a part.

    Returns:
        The arguments by name. Defaults are included, so that changing one does not change a stored model.
    """
    args, kwargs = instance._arguments
    bound = inspect.signature(instance.__init__).bind(*args, **kwargs)  # type: ignore[misc]
    bound.apply_defaults()
    init_args = {}
    for name, value in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            init_args.update(value)
        elif kind is not inspect.Parameter.VAR_POSITIONAL:
            init_args[name] = value
        elif value:
            raise InputError(
                f"Pass the arguments of {type(instance).__name__} by name, so they can be stored."
            )
    return init_args


def to_config(value: Any, location: str = "", overrides: dict[int, dict[str, Any]] | None = None) -> Any:
    """Convert a value to plain data, from which ``from_config`` builds an equal one.

    Args:
        value: A ``Serializable``, number, string, path or None, or a list, tuple or dict of those.
        location: Names the value in error messages.
        overrides: Replacement arguments, by the ``id`` of the instance.

    Returns:
        Plain data. An instance becomes a dict of ``class_path`` and ``init_args``, as in YAML configs.
    """
    if isinstance(value, Serializable):
        name, arguments = type(value).__name__, get_init_args(value) | (overrides or {}).get(id(value), {})
        init_args = {key: to_config(item, f"{name}({key}=...)", overrides) for key, item in arguments.items()}
        return {"class_path": get_class_path(type(value)), "init_args": init_args}
    if isinstance(value, list | tuple):
        items = [to_config(item, location, overrides) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, dict):
        return {to_config(key, location): to_config(item, location, overrides) for key, item in value.items()}
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise InputError(
        f"{location} is a {type(value).__name__}, which a checkpoint cannot hold safely. Pass numbers, "
        "strings, paths, parts, or lists and dicts of those, and construct anything else inside the part."
    )


def from_config(config: Any, /, **overrides: Any) -> Any:
    """Build a value from plain data. It imports nothing, and constructs registered classes only.

    Args:
        config: The result of ``to_config``.
        **overrides: Replacement arguments of the outermost class.

    Returns:
        The value.
    """
    if isinstance(config, list | tuple):
        return type(config)(map(from_config, config))
    if not isinstance(config, dict):
        return config
    if "class_path" not in config:
        return {key: from_config(item) for key, item in config.items()}
    cls, arguments = _resolve_class(config["class_path"]), from_config(config["init_args"]) | overrides
    if missing := [name for name in cls.fetched_arguments if arguments.get(name) is None]:
        raise InputError(
            f"{cls.__name__} is stored without its {missing[0]}. Use a file that vrdgraph wrote."
        )
    return cls(**arguments)


def check_config_size(config: Any) -> None:
    """Raise an ``InputError`` if a config exceeds the limits, as a small file can by sharing references.

    Args:
        config: Untrusted plain data.
    """
    level, value_count = [config], 0
    for _ in range(limits.MAX_CONFIG_DEPTH):
        containers = [
            x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list | tuple)
        ]
        if (value_count := value_count + sum(map(len, containers))) > limits.MAX_CONFIG_VALUES:
            break
        if not (level := [x for container in containers for x in container]):
            return
    raise InputError(
        f"The model's arguments exceed the limit of {limits.MAX_CONFIG_VALUES:,} values or "
        f"{limits.MAX_CONFIG_DEPTH} levels. Use a file that vrdgraph wrote."
    )


def _resolve_class(class_path: str) -> type[Serializable]:
    if class_path in _REGISTRY:
        return _REGISTRY[class_path]
    # A class may have moved, such as from a notebook to a module, but not into or out of this package.
    module, _, name = class_path.rpartition(".")
    candidates = [
        cls
        for cls in _REGISTRY.values()
        if cls.__name__ == name and _is_builtin(cls.__module__) == _is_builtin(module)
    ]
    if len(candidates) == 1:
        return candidates[0]
    raise InputError(
        f"The model uses {class_path}, which is not an imported part or model. If you trust the module that "
        "defines it, import that first; on the command line, add --import MODULE."
    )


def _is_builtin(module: str) -> bool:
    return module.partition(".")[0] == "vrdgraph"
