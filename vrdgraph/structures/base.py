"""Dataclasses of tensors whose operations are generic over their fields, so a new field is one line."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

SHARED = {"shared": True}  # metadata of a `Columns` field that has no entry for each row


@dataclass
class Structure:
    """Holds tensors in its fields: directly, in other structures, or in lists and dicts of those."""

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move all tensors.

        Args:
            *args: As for ``Tensor.to``.
            **kwargs: As for ``Tensor.to``.

        Returns:
            A copy with the moved tensors.
        """

        def move_value(value: Any) -> Any:
            if isinstance(value, Tensor | Structure):
                return value.to(*args, **kwargs)
            if isinstance(value, dict):
                return {key: move_value(item) for key, item in value.items()}
            is_movable_list = isinstance(value, list) and value and not isinstance(value[0], str)
            return list(map(move_value, value)) if is_movable_list else value

        return replace(self, **{x.name: move_value(getattr(self, x.name)) for x in fields(self)})


@dataclass
class Columns(Structure):
    """Each field, unless it is ``SHARED``, is None or has an entry for each row.

    Such a column is a tensor, a list, or a dict of tensors.
    """

    def select(self, index: Tensor | Sequence[int] | slice) -> Self:
        """Select rows.

        Args:
            index: Row indices, a boolean mask or a slice.

        Returns:
            A copy with those rows of every column.
        """

        def select_rows(column: Any) -> Any:
            if isinstance(column, dict):
                return {key: select_rows(item) for key, item in column.items()}
            if isinstance(column, Sequence):
                return [column[i] for i in select_rows(torch.arange(len(column))).tolist()]
            if column is None:
                return None
            return column[index.to(column.device) if isinstance(index, Tensor) else index]

        return replace(self, **{name: select_rows(getattr(self, name)) for name in self._get_column_names()})

    @classmethod
    def concatenate(cls, items: Sequence[Self]) -> Self:
        """Concatenate rows.

        Args:
            items: At least one structure.

        Returns:
            The rows of all, with the first's shared fields. A column that any of them lacks is dropped.
        """

        def concatenate_rows(columns: list[Any]) -> Any:
            if any(column is None for column in columns):
                return None
            if isinstance(columns[0], dict):
                keys = [key for key in columns[0] if all(key in column for column in columns)]
                return {key: concatenate_rows([column[key] for column in columns]) for key in keys}
            return torch.cat(columns) if isinstance(columns[0], Tensor) else [x for c in columns for x in c]

        names = items[0]._get_column_names()
        return replace(items[0], **{x: concatenate_rows([getattr(item, x) for item in items]) for x in names})

    def _get_column_names(self) -> list[str]:
        return [x.name for x in fields(self) if not x.metadata.get("shared")]
