"""Finding images that are in more than one split, or that a model was trained on."""

import filecmp
import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vrdgraph.data.images import SUBDIRECTORIES, ImageFinder
from vrdgraph.structures.names import normalize_name
from vrdgraph.structures.table import SceneTable

PREFIXES = tuple(f"{name.casefold()}/" for name in SUBDIRECTORIES if name)


class SharedImage(NamedTuple):
    """One photograph in two splits, under the name that each gives it."""

    first_split: str
    first_name: str
    split: str
    name: str

    def __str__(self) -> str:
        alias = "" if self.first_name == self.name else f", as {self.first_name!r}"
        return f"{self.split}: image {self.name!r} is also in {self.first_split}{alias}"


def find_shared_images(
    splits: Mapping[str, SceneTable],
    directory: Path,
    get_image_id: Callable[[str], Hashable | None] = lambda _: None,
) -> Iterator[SharedImage]:
    """Find each image that an earlier split has too.

    Two scenes match if their names are spellings of one path, if they have one id, if they lead to one file,
    or if their files have one name and size. Where both files exist, their contents must be equal too.

    Args:
        splits: The scenes by split name.
        directory: The directory of the images, which need not exist.
        get_image_id: ``Reader.get_image_id``.

    Yields:
        A match for each scene and each earlier split that has its image.
    """
    finder, root = ImageFinder(directory), f"{directory.absolute().as_posix().casefold()}/"
    indexed: dict[str, dict[Hashable, tuple[str, str | None]]] = {}  # name and file, by split and key
    for split, scenes in splits.items():
        index = {}
        for name, spelling in zip(scenes.images, scenes.image_keys, strict=True):
            file = finder.search(name)
            keys = [
                _normalize_path(spelling, root),
                *_get_file_keys(file),
                *filter(None, [get_image_id(name)]),
            ]
            for first_split, earlier in indexed.items():
                for first_name, first_file in filter(None, map(earlier.get, keys)):
                    if not (file and first_file) or filecmp.cmp(file, first_file, shallow=False):
                        yield SharedImage(first_split, first_name, split, name)
                        break
            index.update(dict.fromkeys(keys, (name, file)))
        indexed[split] = index


def hash_scenes(scenes: SceneTable) -> NDArray[np.int64]:
    """Hash each scene's file name, boxes and labels, which identify it in any dataset directory.

    Args:
        scenes: ``B`` scenes.

    Returns:
        ``[B]`` hashes; 0 for a scene without objects, which its name alone does not identify.
    """
    labels = np.array(
        [_hash_bytes(normalize_name(name).encode()) for name in scenes.labels.categories], dtype=np.int64
    )
    rows = np.column_stack([scenes.boxes.astype(np.float64).view(np.int64), labels[scenes.labels.codes]])
    hashes = [
        _hash_bytes(name.rpartition("/")[2].encode() + rows[start:stop].tobytes()) if stop > start else 0
        for name, (start, stop) in zip(scenes.image_keys, scenes.object_spans.tolist(), strict=True)
    ]
    return np.array(hashes, dtype=np.int64)


def _normalize_path(name: str, root: str) -> str:
    """Without the dataset's directory and the subdirectories that the image search adds by itself."""
    path = os.path.normpath(name.casefold()).replace("\\", "/").removeprefix(root)
    if path.startswith(PREFIXES):
        return next(path.removeprefix(prefix) for prefix in PREFIXES if path.startswith(prefix))
    return path


def _get_file_keys(file: str | None) -> list[Hashable]:
    if file is None:
        return []
    status = (path := Path(file)).stat()
    return [("inode", status.st_dev, status.st_ino), ("copy", path.name.casefold(), status.st_size)]


def _hash_bytes(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)
