"""Collective operations of a distributed run."""

import gc
from typing import TypeVar

import torch.distributed

T = TypeVar("T")


def is_distributed() -> bool:
    """Check for a process group.

    Returns:
        Whether one is initialised.
    """
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def gather_objects(items: list[T], world_size: int) -> list[T]:
    """Gather a list from every process.

    Args:
        items: This process's list, of any length.
        world_size: The number of processes.

    Returns:
        The concatenation of all lists in rank order, on every process.
    """
    lists = [items] * world_size
    if world_size > 1:
        torch.distributed.all_gather_object(lists, items)
    return [item for rank_items in lists for item in rank_items]


def destroy_process_group() -> None:
    """Close the process group, whose threads can abort a finished run if they outlive the interpreter."""
    if is_distributed():
        torch.distributed.barrier()
        gc.collect()  # the trainer's wrappers hold references to the group
        torch.distributed.destroy_process_group()
