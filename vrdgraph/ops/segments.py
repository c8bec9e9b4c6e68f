"""Operations on segments: the sets of rows that share an integer key, such as the objects of one image."""

import torch
from torch import Tensor


def match_keys(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the inner join of two key columns.

    Args:
        left: ``[L]`` keys.
        right: ``[R]`` keys.

    Returns:
        ``[M]`` indices ``i`` and ``[M]`` indices ``j`` with ``left[i] == right[j]``, sorted by ``i``,
        then ``j``.
    """
    if torch.compiler.is_exporting():  # ONNX has no searchsorted; an exported model sees one image
        i, j = (left[:, None] == right).nonzero().unbind(dim=1)
        return i, j
    keys, order = right.sort(stable=True)
    i, j = match_sorted_keys(left, keys)
    return i, order[j]


def match_sorted_keys(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Compute ``match_keys`` without sorting.

    Args:
        left: ``[L]`` keys.
        right: ``[R]`` keys in ascending order.

    Returns:
        ``[M]`` indices into ``left`` and ``[M]`` indices into ``right``.
    """
    left = left.contiguous()
    start = torch.searchsorted(right, left)
    count = torch.searchsorted(right, left, right=True) - start
    i = torch.repeat_interleave(count)
    offset = start - (count.cumsum(0) - count)  # from an output row to its index in `right`
    return i, torch.arange(len(i), device=i.device) + offset[i]


def find_unique_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Compute ``rows.unique(dim=0, return_inverse=True)``, many times faster.

    Args:
        rows: ``[R, K]``.

    Returns:
        ``[U, K]`` the unique rows in lexicographic order, and ``[R]`` each row's index among them.
    """
    inverse = torch.zeros_like(rows[:, 0], dtype=torch.long)
    for column in rows.unbind(dim=1):
        keys = inverse * len(rows) + column.unique(return_inverse=True)[1]
        keys, inverse = keys.unique(return_inverse=True)
    return rows.new_empty(len(keys), rows.size(1)).index_copy(0, inverse, rows), inverse


def argsort_segments(segments: Tensor, scores: Tensor) -> Tensor:
    """Sort rows by segment, and then by descending score. The sort is stable.

    Args:
        segments: ``[R]`` keys.
        scores: ``[R]``.

    Returns:
        ``[R]`` the permutation.
    """
    order = scores.argsort(descending=True, stable=True)
    return order[segments[order].argsort(stable=True)]


def enumerate_segments(segments: Tensor) -> Tensor:
    """Number the rows within each segment.

    Args:
        segments: ``[R]`` keys, in any order.

    Returns:
        ``[R]`` for each row, the number of earlier rows with its key.
    """
    keys, order = segments.sort(stable=True)
    ranks = torch.arange(len(keys), device=keys.device) - torch.searchsorted(keys, keys)
    return torch.empty_like(ranks).scatter_(0, order, ranks)


def select_top_k(segments: Tensor, scores: Tensor, k: int) -> Tensor:
    """Select the ``k`` highest-scoring rows of each segment.

    Args:
        segments: ``[R]`` keys.
        scores: ``[R]``.
        k: The maximum number of rows of a segment.

    Returns:
        ``[K]`` row indices, in the order of ``argsort_segments``.
    """
    order = argsort_segments(segments, scores)
    return order[enumerate_segments(segments[order]) < k]


def get_segment_sizes(segments: Tensor) -> Tensor:
    """Count the rows of each row's segment.

    Args:
        segments: ``[R]`` keys.

    Returns:
        ``[R]`` counts.
    """
    _, inverse, counts = segments.unique(return_inverse=True, return_counts=True)
    return counts[inverse]


def argmax_segments(segments: Tensor, scores: Tensor) -> Tensor:
    """Find the highest-scoring row of each row's segment. The first row wins a tie.

    Args:
        segments: ``[R]`` keys.
        scores: ``[R]``.

    Returns:
        ``[R]`` row indices.
    """
    segments, rows = segments.unique(return_inverse=True)[1], torch.ones_like(segments).cumsum(0) - 1
    maxima = torch.full_like(scores, -torch.inf).scatter_reduce(0, segments, scores, "amax")
    last = torch.zeros_like(rows) + rows.size(0) - 1
    return last.scatter_reduce(0, segments, rows.where(scores == maxima[segments], last), "amin")[segments]
