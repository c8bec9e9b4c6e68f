"""Bounding the memory of work that grows with the number of pairs or pixels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from vrdgraph.ops.pairs import encode_pairs

T = TypeVar("T")
PAIR_CHUNK_SIZE = 2**17  # for narrow layers on a CPU, where larger chunks take more memory and save no time
GPU_CHUNK_FACTOR = 16


def get_pair_chunk_size(device: torch.device, cpu_size: int | None = None) -> int:
    """Choose how many pairs to process at a time.

    Args:
        device: Where they are processed.
        cpu_size: The number on a CPU; by default ``PAIR_CHUNK_SIZE``.

    Returns:
        The number on ``device``.
    """
    return (cpu_size or PAIR_CHUNK_SIZE) * (1 if device.type == "cpu" else GPU_CHUNK_FACTOR)


def split_by_cost(costs: Iterable[float], budget: float) -> Iterator[slice]:
    """Group consecutive items.

    Args:
        costs: One for each item.
        budget: The largest total cost of a group. An item that exceeds it is a group by itself.

    Yields:
        The slice of each group.
    """
    start, stop, total = 0, 0, 0.0
    for cost in costs:
        if total + cost > budget and stop > start:
            yield slice(start, stop)
            start, total = stop, 0.0
        stop, total = stop + 1, total + cost
    if stop > start:
        yield slice(start, stop)


def split_by_image(batch: Tensor) -> list[slice]:
    """Group whole images into chunks of about ``get_pair_chunk_size`` ordered pairs.

    Args:
        batch: ``[N]`` each object's image, sorted.

    Returns:
        Slices of the objects; at least one.
    """
    budget = get_pair_chunk_size(batch.device)
    if len(batch) ** 2 <= budget:  # needs no host synchronisation
        return [slice(0, len(batch))]
    counts = batch.bincount()
    starts = [0, *counts.cumsum(0).tolist()]
    return [slice(starts[x.start], starts[x.stop]) for x in split_by_cost(counts.square().tolist(), budget)]


def map_chunks(function: Callable[[T], Tensor], chunks: Sequence[T]) -> Tensor:
    """Concatenate ``function`` of each chunk. With several, the backward pass recomputes their activations.

    Args:
        function: Maps a chunk to ``[rows, ...]``.
        chunks: At least one.

    Returns:
        ``[total rows, ...]``.
    """
    if len(chunks) == 1:
        return function(chunks[0])
    if not torch.is_grad_enabled():
        return torch.cat([function(chunk) for chunk in chunks])
    return torch.cat([checkpoint(function, chunk, use_reentrant=False) for chunk in chunks])


def map_pair_chunks(
    function: Callable[[Tensor], Tensor], pairs: Tensor, num_objects: int, chunk_size: int
) -> Tensor:
    """Compute ``function(pairs)`` from chunks in which each pair is adjacent to its reverse.

    Args:
        function: Maps ``[2, K]`` pairs to ``[K, channels]``, and treats its rows independently.
        pairs: ``[2, E]``.
        num_objects: A bound on the indices.
        chunk_size: The largest ``K``.

    Returns:
        ``[E, channels]``, in the order of ``pairs``.
    """
    if torch.compiler.is_exporting() or pairs.size(1) <= chunk_size:
        return function(pairs)
    order = encode_pairs(pairs.sort(dim=0).values, num_objects).argsort()
    result = None
    for rows in order.split(chunk_size):
        values = function(pairs[:, rows])
        result = values.new_empty(len(order), values.size(1)) if result is None else result
        result[rows] = values
    assert result is not None
    return result
