"""A dataset's three splits as a run uses them, and the checks that two of them are held out."""

import heapq
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vrdgraph.data.images import ImageFinder, read_box_frame
from vrdgraph.data.leaks import SharedImage, find_shared_images, hash_scenes
from vrdgraph.data.readers.base import Reader, Split
from vrdgraph.structures.names import NamedTriplet, normalize_name
from vrdgraph.structures.table import SceneTable
from vrdgraph.utils.text import format_names
from vrdgraph.vocabulary import Vocabulary

SAMPLE_SIZE = 32  # scenes of each split that identify a dataset


class Splits:
    """The scenes of each split.

    Args:
        reader: The dataset.
        val_images: How many training images to hold out if it has no validation split; None for the default.
        image_directory: The directory of its images.
    """

    def __init__(self, reader: Reader, val_images: int | None, image_directory: Path) -> None:
        self.reader, self.val_images, self.image_directory = reader, val_images, image_directory

    def read(self, split: Split) -> SceneTable:
        """Read a split.

        Args:
            split: Its name. Without a validation split on disk, a slice of train is one.

        Returns:
            Its scenes.
        """
        if split == "test" or "val" in self.reader.splits:
            return self.reader.read(split)
        count = self.reader.standard_val_images() if self.val_images is None else self.val_images
        train, val = self.reader.hold_out(len(self.reader.read("train")) // 20 if count is None else count)
        return train if split == "train" else val

    def get_training_names(self) -> list[str]:
        """List the names of the training scenes.

        Returns:
            Sorted normalised labels and predicates; none if there is no training split.
        """
        if "train" not in self.reader.splits:
            return []
        train = self.read("train")
        return sorted(set(map(normalize_name, (*train.labels.categories, *train.predicates.categories))))

    def get_seen_triplets(self, split: Split, vocabulary: Vocabulary) -> frozenset[NamedTriplet]:
        """List the triplets that do not count as zero-shot.

        Args:
            split: The split that is scored.
            vocabulary: The model's.

        Returns:
            For test, those of the whole training split, however much of it is held out; otherwise the
            model's.
        """
        if split == "test" and "train" in self.reader.splits:
            return self.reader.read_seen_triplets()
        return vocabulary.seen()

    def find_images(self, split: Split) -> list[Path]:
        """Find a split's images, and check their headers against its scenes.

        Args:
            split: The split.

        Returns:
            The file of each scene.
        """
        files = list(map(ImageFinder(self.image_directory).find, self.read(split).images))
        for scene, file in zip(self.read(split), files, strict=True):
            read_box_frame(scene, file, self.reader.exact_sizes)
        return files

    def describe_leak(self, split: Split, trained_on: NDArray[np.int64] | None = None) -> str | None:
        """Describe why ``split`` is not held out.

        Args:
            split: The split to check. For train, all splits are checked against each other.
            trained_on: The ``hash_scenes`` of a model's training scenes.

        Returns:
            A sentence that names the first images, or None if there is no leak.
        """
        if shared := [x for x in self._shared_images if split in ("train", x.first_split, x.split)]:
            more = f", and {len(shared) - 1:,} more images are in two splits" if shared[1:] else ""
            return f"{shared[0]}{more}"
        if trained_on is not None and len(trained_on):
            hashes = hash_scenes(scenes := self.read(split))
            if len(rows := np.flatnonzero(np.isin(hashes, trained_on) & (hashes != 0))):
                images = format_names(scenes.select(rows).images, 3)
                return f"the model was trained on the {split} images {images}"
        return None

    @cached_property
    def sample(self) -> list[list[int]]:
        """For each split on disk, the hashes of its first scenes by name. They identify the dataset."""
        samples = []
        for scenes in map(self.reader.read_unrestricted, self.reader.splits):
            rows = np.flatnonzero(scenes.object_counts).tolist()
            first = heapq.nsmallest(SAMPLE_SIZE, rows, key=scenes.images.__getitem__)
            samples.append(hash_scenes(scenes.select(first)).tolist())
        return samples

    def matches_sample(self, sample: list[list[int]]) -> bool:
        """Recognise the dataset of a stored run.

        Args:
            sample: That run's ``sample``.

        Returns:
            Whether this dataset has most of the sample of some split.
        """
        hashes = {value for values in self.sample for value in values}
        return any(2 * len(hashes.intersection(values)) > len(values) for values in sample)

    @cached_property
    def _shared_images(self) -> list[SharedImage]:
        names: list[Split] = self.reader.splits
        if "train" in names and "val" not in names:
            names = ["train", "val", *names[1:]]
        splits: dict[str, SceneTable] = {name: self.read(name) for name in names}
        return list(find_shared_images(splits, self.image_directory, self.reader.get_image_id))
