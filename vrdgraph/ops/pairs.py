"""Operations on ``[2, E]`` pairs of object indices, with the subjects in row zero."""

import torch
from torch import Tensor

from vrdgraph.ops.segments import match_keys


def enumerate_pairs(batch: Tensor) -> Tensor:
    """List all ordered pairs of different objects in the same image.

    Args:
        batch: ``[N]`` each object's image.

    Returns:
        ``[2, E]`` pairs, sorted by subject and then by object.
    """
    pairs = torch.stack(match_keys(batch, batch))
    return pairs[:, pairs[0] != pairs[1]]


def encode_pairs(pairs: Tensor, num_objects: int) -> Tensor:
    """Map each pair to one integer.

    Args:
        pairs: ``[2, E]``.
        num_objects: A bound on the indices.

    Returns:
        ``[E]`` keys, which are equal for equal pairs only.
    """
    return pairs[0] * num_objects + pairs[1]


def find_unique_pairs(pairs: Tensor, num_objects: int) -> tuple[Tensor, Tensor]:
    """Remove duplicate pairs.

    Args:
        pairs: ``[2, E]``.
        num_objects: A bound on the indices.

    Returns:
        ``[2, U]`` the sorted unique pairs, and ``[E]`` each pair's index among them.
    """
    keys, inverse = encode_pairs(pairs, num_objects).unique(return_inverse=True)
    subjects = keys // num_objects
    return torch.stack([subjects, keys - subjects * num_objects]), inverse  # ONNX has no `%` by a size


def add_reverse_pairs(pairs: Tensor, num_objects: int) -> tuple[Tensor, Tensor]:
    """Add ``(j, i)`` for each pair ``(i, j)``.

    Args:
        pairs: ``[2, E]``.
        num_objects: A bound on the indices.

    Returns:
        ``[2, U]`` the sorted unique pairs and reverses, and ``[2, E]`` the index among them of each pair (row
        0) and of its reverse (row 1).
    """
    symmetric_pairs, inverse = find_unique_pairs(torch.cat([pairs, pairs.flip(0)], dim=1), num_objects + 1)
    return symmetric_pairs, inverse.view(2, pairs.size(1))


def match_pairs(left: Tensor, right: Tensor, num_objects: int) -> tuple[Tensor, Tensor]:
    """Find the pairs that two lists have in common.

    Args:
        left: ``[2, L]``.
        right: ``[2, R]``.
        num_objects: A bound on the indices.

    Returns:
        ``[M]`` indices into ``left`` and ``[M]`` indices into ``right``, as from ``match_keys``.
    """
    return match_keys(encode_pairs(left, num_objects), encode_pairs(right, num_objects))
