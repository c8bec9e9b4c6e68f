"""The entry that vrdgraph adds to a Lightning checkpoint. It holds tensors and plain data only."""

from typing import Any

import torch

from vrdgraph.errors import InputError
from vrdgraph.utils.text import format_names
from vrdgraph.vocabulary import Vocabulary

ENTRY_KEY = "vrdgraph"
FORMAT_VERSION = 2


def pack_entry(config: Any, vocabulary: Vocabulary) -> dict[str, Any]:
    """Create the entry.

    Args:
        config: The model's ``to_config``.
        vocabulary: Its vocabulary.

    Returns:
        The value to store under ``ENTRY_KEY``.
    """
    fields = {
        name: value if value is None or isinstance(value, list | str) else torch.tensor(value)
        for name, value in vars(vocabulary).items()
    }
    return {"format": FORMAT_VERSION, "model": config, "vocabulary": fields}


def get_entry(checkpoint: Any, location: str = "The checkpoint") -> dict[str, Any]:
    """Get the entry, or raise an ``InputError`` if it is missing or has a newer format.

    Args:
        checkpoint: A loaded file.
        location: Names the file in error messages.

    Returns:
        The value under ``ENTRY_KEY``.
    """
    match checkpoint:
        case {"vrdgraph": {"format": int(version)}} if version > FORMAT_VERSION:
            raise InputError(
                f"{location} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade vrdgraph."
            )
        case {
            "vrdgraph": {"format": int(version), "model": dict(), "vocabulary": dict()},
            "state_dict": dict(),
        }:
            if version >= 1:
                return checkpoint[ENTRY_KEY]
    raise InputError(f"{location} was not written by vrdgraph. Use a .ckpt file from one of its runs.")


def unpack_vocabulary(checkpoint: dict[str, Any]) -> Vocabulary:
    """Read the stored vocabulary.

    Args:
        checkpoint: A loaded file.

    Returns:
        The vocabulary, which shares no memory with the file.
    """
    fields: dict[str, Any] = get_entry(checkpoint)["vocabulary"]
    arrays = {name: x.cpu().numpy().copy() for name, x in fields.items() if isinstance(x, torch.Tensor)}
    return Vocabulary(**{**fields, **arrays})


def check_state_dict(expected: dict[str, Any], stored: dict[str, Any], strict: bool = True) -> None:
    """Raise an ``InputError`` if stored weights belong to other layers than a model has.

    Args:
        expected: The model's state dict.
        stored: The checkpoint's.
        strict: False compares the shared keys only.
    """
    shared_keys = expected.keys() & stored.keys()
    shapes = [
        {(name, getattr(x, "shape", None)) for name, x in state.items() if strict or name in shared_keys}
        for state in (expected, stored)
    ]
    if mismatched := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
        raise InputError(
            "The checkpoint was trained with other layers than this model has: "
            f"{format_names(mismatched, 3)}. Leave out the model's settings to use the stored ones."
        )
