"""Refusing a checkpoint whose arguments ask for far larger layers than it holds weights for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from vrdgraph import limits
from vrdgraph.errors import InputError


@contextmanager
def limit_parameters(state_dict: dict[str, Any]) -> Iterator[None]:
    """Raise an ``InputError`` if the block cannot build layers of about the size of ``state_dict``.

    A layer registers its parameters before it initialises them, so no memory is touched before the check.

    Args:
        state_dict: The stored weights.
    """
    sizes = [x.numel() for x in state_dict.values() if isinstance(x, Tensor)]
    max_tensor_size, thread = max([limits.MAX_EXTRA_TENSOR_VALUES, *sizes]), threading.get_ident()
    remaining_values, remaining_tensors = (
        sum(sizes) + limits.MAX_EXTRA_VALUES,
        len(sizes) + limits.MAX_EXTRA_TENSORS,
    )

    def count_parameter(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal remaining_values, remaining_tensors
        if threading.get_ident() != thread or nn.parameter.is_lazy(parameter):
            return
        remaining_values, remaining_tensors = remaining_values - parameter.numel(), remaining_tensors - 1
        if parameter.numel() > max_tensor_size or min(remaining_values, remaining_tensors) < 0:
            raise OverflowError(
                f"at a {type(module).__name__} with a {name} of shape {tuple(parameter.shape)}, they exceed "
                f"the limit for its {sum(sizes):,} stored values"
            )

    try:
        with nn.modules.module.register_module_parameter_registration_hook(count_parameter):
            yield
    except InputError:
        raise
    except (ArithmeticError, MemoryError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The model's layers cannot be built for the checkpoint ({cause:.300}). Leave out the model's "
            "settings to use the stored ones, or use a file that vrdgraph wrote."
        ) from error
