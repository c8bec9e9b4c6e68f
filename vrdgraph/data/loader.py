"""The data loaders of training and evaluation."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, SequentialSampler

from vrdgraph.data.dataset import SceneDataset
from vrdgraph.errors import InputError
from vrdgraph.structures.batch import Batch


class SceneLoader(DataLoader[Batch]):
    """Raises a worker's ``InputError`` unchanged. ``DataLoader`` would put a traceback into its message."""

    def __iter__(self) -> Any:
        return map(_raise_if_error, super().__iter__())


class PairLimitedBatchSampler(BatchSampler):
    """Bounds the memory of a batch, by splitting it with ``SceneDataset.split_rows``.

    Args:
        sampler: The rows, in order.
        batch_size: The maximum number of rows in a batch.
        drop_last: As for ``BatchSampler``.
        dataset: Optional, because Lightning rebuilds a loader that was created outside its hooks without it.
    """

    def __init__(
        self, sampler: Iterable[int], batch_size: int, drop_last: bool, dataset: SceneDataset | None = None
    ) -> None:
        super().__init__(sampler, batch_size, drop_last)
        self.dataset = dataset

    def __iter__(self) -> Iterator[list[int]]:
        for rows in super().__iter__():
            yield from [rows] if self.dataset is None else self.dataset.split_rows(rows)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def create_training_loader(
    dataset: SceneDataset,
    batch_size: int,
    num_workers: int,
    world_size: int = 1,
    rank: int = 0,
    epoch: int = 0,
) -> SceneLoader:
    """Create a loader that shuffles.

    Args:
        dataset: The training scenes.
        batch_size: The number of images in a batch.
        num_workers: The number of worker processes.
        world_size: The number of training processes.
        rank: This process's rank.
        epoch: The first epoch. Lightning would set a resumed run's only after the workers had started.

    Returns:
        The loader.
    """
    sampler: DistributedSampler | None = None
    if world_size > 1:
        sampler = DistributedSampler(dataset, world_size, rank, seed=int(os.getenv("PL_GLOBAL_SEED", "0")))
        sampler.set_epoch(epoch)
    return SceneLoader(
        dataset,
        batch_size,
        shuffle=sampler is None,
        sampler=sampler,
        num_workers=num_workers,
        collate_fn=_pass_batch,
    )


def create_evaluation_loader(dataset: SceneDataset, batch_size: int, num_workers: int) -> SceneLoader:
    """Create a loader that keeps the order, and splits batches that have many pairs.

    Args:
        dataset: The scenes.
        batch_size: The maximum number of images in a batch.
        num_workers: The number of worker processes.

    Returns:
        The loader.
    """
    batch_sampler = PairLimitedBatchSampler(SequentialSampler(dataset), batch_size, False, dataset)
    return SceneLoader(dataset, batch_sampler=batch_sampler, num_workers=num_workers, collate_fn=_pass_batch)


def _pass_batch(batch: Any) -> Batch:
    return batch  # `SceneDataset.__getitems__` has collated it


def _raise_if_error(batch: Batch | InputError) -> Batch:
    if isinstance(batch, InputError):
        raise batch
    return batch
