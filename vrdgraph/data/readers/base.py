"""The interface of a reader."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Literal, TypeVar, get_args

from vrdgraph.data.frequent import find_frequent_names, restrict_scenes
from vrdgraph.data.problems import Problems, report_problem
from vrdgraph.errors import DataNotFoundError, InputError
from vrdgraph.structures.names import NamedTriplet
from vrdgraph.structures.scene import Protocol, Scene
from vrdgraph.structures.table import SceneTable
from vrdgraph.vocabulary import seen_triplets

Split = Literal["train", "val", "test"]
ObjectKey = TypeVar("ObjectKey", bound=Hashable)
T = TypeVar("T")
VAL_SPELLINGS = ("val", "valid", "validation")


class Reader(ABC):
    """Turns one directory layout into scenes.

    Args:
        root: The directory.
        top_objects: Keep only this many object names, the most frequent in the training split.
        top_predicates: The same for predicates.
    """

    expects: str  # the layout's files, for messages
    protocol: Protocol = "vg"  # the one in which the dataset's results are published
    exact_sizes = True  # whether the image sizes that the annotations state can be trusted
    val_from_train = False  # whether the validation split is a part of the published training split
    most_frequent: tuple[int | None, int | None] = (None, None)  # the defaults of the two arguments

    def __init__(self, root: Path, top_objects: int | None = None, top_predicates: int | None = None) -> None:
        self.root = root
        self.set_top_counts(top_objects, top_predicates)
        self.problems: Problems = None  # if it is a list, invalid records are reported in it and skipped
        self._parsed: dict[Split, SceneTable] = {}
        self._restricted: dict[Hashable, SceneTable] = {}
        self._held_out: dict[Hashable, tuple[SceneTable, SceneTable]] = {}

    def set_top_counts(self, top_objects: int | None, top_predicates: int | None) -> None:
        """Change the restriction to the most frequent names. No file is parsed again.

        Args:
            top_objects: As for the constructor.
            top_predicates: As for the constructor.
        """
        if any(top is not None and top < 1 for top in (top_objects, top_predicates)):
            raise InputError(
                f"top_objects and top_predicates must be at least 1; got {top_objects} and {top_predicates}."
            )
        self.top_counts = (top_objects or self.most_frequent[0], top_predicates or self.most_frequent[1])

    @property
    def splits(self) -> list[Split]:
        """The splits that the directory has: none, if it is not in this layout."""
        return [split for split in get_args(Split) if (file := self.file(split)) and file.is_file()]

    def read(self, split: Split) -> SceneTable:
        """Read a split, restricted to the most frequent names if that is set.

        Args:
            split: Its name.

        Returns:
            Its scenes.
        """
        scenes = self.read_unrestricted(split)
        if not any(self.top_counts):
            return scenes
        if (key := (split, self.top_counts)) not in self._restricted:
            names = find_frequent_names(self.read_unrestricted("train"), *self.top_counts)
            self._restricted[key] = SceneTable.from_scenes(restrict_scenes(scenes, *names))
        return self._restricted[key]

    def read_unrestricted(self, split: Split) -> SceneTable:
        """Read a split with all its names.

        Args:
            split: Its name.

        Returns:
            Its scenes.
        """
        if split not in self._parsed:
            file = self.file(split)
            if file is None or not file.is_file():
                remedy = f"Add {file.name} to it." if file else f"Assign some of its images to {split}."
                raise DataNotFoundError(f"{self.root} has no {split} split. {remedy}")
            scenes = SceneTable.from_scenes(self.parse(file, split))
            if len(set(keys := scenes.image_keys)) < len(keys):
                for image in (image for image, times in Counter(keys).items() if times > 1):
                    report_problem(
                        f"{file}: image {image!r} is listed twice. Keep one of them.", self.problems
                    )
            self._parsed[split] = scenes
        return self._parsed[split]

    def hold_out(self, val_images: int) -> tuple[SceneTable, SceneTable]:
        """Split off a part of the training split for validation.

        Args:
            val_images: Its number of images.

        Returns:
            The remaining training scenes, and the validation scenes.
        """
        train = self.read("train")
        if not 0 <= val_images < max(len(train), 1):
            raise InputError(
                f"val_images must be from 0 to {len(train) - 1}, to leave some of the {len(train)} "
                f"training images; got {val_images}."
            )
        if (key := (val_images, self.top_counts)) not in self._held_out:
            order = self.val_order(train.image_keys)
            remaining, val = (train.select(sorted(rows)) for rows in (order[val_images:], order[:val_images]))
            self._held_out = {key: (remaining, val)}
        return self._held_out[key]

    def read_seen_triplets(self) -> frozenset[NamedTriplet]:
        """Read the triplets of the published training split, which define the zero-shot test set.

        Returns:
            Triplets of normalised names.
        """
        seen = seen_triplets(self.read("train"))
        return (
            seen | seen_triplets(self.read("val")) if self.val_from_train and "val" in self.splits else seen
        )

    def get_image_id(self, image: str) -> Hashable | None:
        """Identify a photograph across splits by something else than its name.

        Args:
            image: A scene's name.

        Returns:
            An id; by default None.
        """
        return None

    def val_order(self, images: list[str]) -> Sequence[int]:
        """Order the training images for holding out. By default, by a hash of their names.

        Args:
            images: Their names.

        Returns:
            A permutation. The first indices are held out.
        """
        return sorted(range(len(images)), key=lambda i: sha256(images[i].encode()).digest())

    def standard_val_images(self) -> int | None:
        """Get the conventional size of the validation split.

        Returns:
            The number of training images to hold out, or None if there is no convention.
        """
        return None

    @abstractmethod
    def file(self, split: Split) -> Path | None:
        """Locate a split's annotations.

        Args:
            split: Its name.

        Returns:
            The path, which need not exist, or None if the layout has no such split.
        """

    @abstractmethod
    def parse(self, file: Path, split: Split) -> Sequence[Scene]:
        """Parse a split's annotations.

        Args:
            file: The result of ``file``.
            split: The split's name.

        Returns:
            Its scenes.
        """


def find_split_file(root: Path, pattern: str, split: Split) -> Path:
    """Locate a split's file under any usual spelling of the split.

    Args:
        root: The dataset directory.
        pattern: The relative path, with ``{}`` for the split's name.
        split: The split.

    Returns:
        The file that exists, or else the path with the standard spelling.
    """
    paths = [root / pattern.format(name) for name in (VAL_SPELLINGS if split == "val" else (split,))]
    existing = [path for path in paths if path.is_file()]
    if len(existing) > 1:
        raise InputError(f"{existing[0]} and {existing[1]} are both the validation split. Keep one of them.")
    return (existing or paths)[0]


def look_up_id(table: Mapping[int, T], key: int, table_name: str) -> T:
    """Look up an id, or raise an ``InputError``.

    Args:
        table: The values by id.
        key: The id.
        table_name: The table's name, for the message.

    Returns:
        The value.
    """
    if key not in table:
        raise InputError(f"the id {key} is not among {table_name}. Correct it, or add it there.")
    return table[key]


def index_objects(relations: list[tuple[ObjectKey, ObjectKey]]) -> tuple[list[ObjectKey], list[list[int]]]:
    """Build the object list of a layout that has none.

    Args:
        relations: The subject and the object of ``E`` relations, as hashable keys.

    Returns:
        The ``N`` unique keys, and ``[2, E]`` indices into them.
    """
    objects = list(dict.fromkeys(end for pair in relations for end in pair))
    indices = {end: i for i, end in enumerate(objects)}
    return objects, [[indices[s] for s, _ in relations], [indices[o] for _, o in relations]]
