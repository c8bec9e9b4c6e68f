"""Tensors that follow a module between devices, and are neither parameters nor buffers."""

from collections.abc import Callable
from typing import Any, Self

from torch import Tensor, nn


class ConstantsModule(nn.Module):
    """Weight averaging interpolates all buffers in floating point, which would corrupt indices and counts."""

    _constant_names: frozenset[str] = frozenset()

    def register_constant(self, name: str, tensor: Tensor) -> None:
        """Add a tensor that ``to`` moves and ``state_dict`` omits.

        Args:
            name: The attribute's name.
            tensor: Its value.
        """
        self._constant_names |= {name}
        setattr(self, name, tensor)

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Self:
        for name in self._constant_names:
            setattr(self, name, fn(getattr(self, name)))
        return super()._apply(fn, *args, **kwargs)
