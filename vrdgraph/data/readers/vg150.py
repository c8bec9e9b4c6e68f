"""VG150: Visual Genome (Krishna et al., 2017) in the HDF5 layout of Xu et al., 2017."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vrdgraph.data.readers.base import Reader, Split
from vrdgraph.data.text import read_json
from vrdgraph.errors import InputError
from vrdgraph.structures.table import NameColumn, SceneTable

CORRUPT = {1592, 1722, 4616, 4617}  # Visual Genome's image ids that have no row
SPLIT_CODES = {"train": 0, "val": 1, "test": 2}  # the published file has no 1
VAL_IMAGES = 5000
RANGES = ("img_to_first_box", "img_to_last_box", "img_to_first_rel", "img_to_last_rel")
ARRAYS = ("split", *RANGES, "boxes_1024", "labels", "relationships", "predicates")
REMEDY = "Use the files that were published together as VG150."


class _Image(msgspec.Struct, gc=False):
    image_id: int
    width: int
    height: int
    url: str | None = None
    file_name: str | None = None

    @property
    def name(self) -> str:
        url = self.url or ""
        prefix = "VG_100K_2/" if "VG_100K_2/" in url else "VG_100K/" if "VG_100K/" in url else ""
        return self.file_name or f"{prefix}{self.image_id}.jpg"


class _Names(msgspec.Struct):
    idx_to_label: dict[int, str]
    idx_to_predicate: dict[int, str]


class VG150Reader(Reader):
    expects = "VG150's VG-SGG.h5 or VG-SGG-with-attri.h5"
    exact_sizes = False  # image_data.json is wrong about a few images

    def file(self, split: Split) -> Path | None:
        plain = self.root / "VG-SGG.h5"
        file = plain if plain.is_file() else self.root / "VG-SGG-with-attri.h5"
        return file if split == "train" or (file.is_file() and SPLIT_CODES[split] in self._codes) else None

    def standard_val_images(self) -> int | None:
        if "val" in self.splits:
            return None
        return min(VAL_IMAGES, len(self.read("train")) // 10)  # less, for an excerpt

    def val_order(self, images: list[str]) -> range:
        return range(len(images))

    def parse(self, file: Path, split: Split) -> SceneTable:
        return self._splits[split]

    @cached_property
    def _codes(self) -> set[int]:
        file = self.file("train") or self.root
        codes = set(np.unique(_read_arrays(file, ("split",))["split"]).tolist())
        if unknown := sorted(codes - set(SPLIT_CODES.values())):
            raise InputError(f"{file} has the split code {unknown[0]}. Use 0 (train), 1 (val) or 2 (test).")
        return codes

    @cached_property
    def _splits(self) -> dict[str, SceneTable]:
        return _parse_splits(self.file("train") or self.root)


def _parse_splits(file: Path) -> dict[str, SceneTable]:
    """All splits, by operations on whole arrays."""
    arrays = _read_arrays(file, ARRAYS)
    names = read_json(file.with_name(f"{file.stem}.json".replace("SGG", "SGG-dicts")), _Names, REMEDY)
    images = read_json(file.with_name("image_data.json"), list[_Image], REMEDY)
    if len(images) != len(arrays["split"]):  # in users' own data, these ids have rows
        images = [image for image in images if image.image_id not in CORRUPT]
    if len(images) != len(arrays["split"]):
        raise InputError(
            f"{file} has {len(arrays['split']):,} images, and image_data.json {len(images):,}. {REMEDY}"
        )
    spans = np.stack([arrays[name] for name in RANGES], axis=1).astype(np.int64)
    is_annotated = (spans >= 0).all(axis=1)
    spans[:, 1::2] += 1
    boxes, local_pairs = arrays["boxes_1024"], arrays["relationships"].astype(np.int64)
    stored = SceneTable(
        [image.name for image in images],
        np.stack([[image.width for image in images], [image.height for image in images]], axis=1),
        spans[:, :2],
        boxes,
        _decode_names(arrays["labels"], names.idx_to_label, file),
        np.full(len(boxes), np.nan),
        spans[:, 2:],
        local_pairs,
        _decode_names(arrays["predicates"], names.idx_to_predicate, file),
        np.full(len(local_pairs), np.nan),
    )
    rows = {split: np.flatnonzero(is_annotated & (arrays["split"] == x)) for split, x in SPLIT_CODES.items()}
    try:
        return {split: _convert_table(stored.select(x), spans[x, 0]) for split, x in rows.items()}
    except (IndexError, ValueError) as error:
        raise InputError(f"{file}: {str(error).rstrip('.')}. {REMEDY}") from None


def _decode_names(ids: NDArray[Any], names: dict[int, str], file: Path) -> NameColumn:
    known, ids = sorted(names), ids.ravel()
    if (is_unknown := ~np.isin(ids, known)).any():
        raise InputError(f"{file} has the id {ids[is_unknown][0]}, which its dictionary lacks. {REMEDY}")
    codes = np.searchsorted(known, np.arange(ids.max(initial=0) + 1))
    return NameColumn([names[i] for i in known], codes[ids])


def _convert_table(stored: SceneTable, first_boxes: NDArray[np.int64]) -> SceneTable:
    """Convert centre-size boxes at a long side of 1,024 to pixels, and global box indices to local ones."""
    counts, relation_counts = stored.object_counts, stored.relation_counts
    boxes = np.ascontiguousarray(stored.boxes.T, dtype=np.float64)  # [4, N], which is faster to work on
    boxes[:2] = np.trunc(boxes[:2] - boxes[2:] / 2)  # as the standard loader's integer arithmetic does
    boxes[2:] += boxes[:2]
    boxes *= (stored.sizes.max(axis=1) / 1024).repeat(counts)
    corners = boxes.reshape(2, 2, -1)
    corners.clip(0, (stored.sizes.T - 1.0).repeat(counts, axis=1), out=corners)
    local_pairs = stored.local_pairs - first_boxes.repeat(relation_counts)[:, None]
    table = replace(stored, boxes=np.ascontiguousarray(boxes.T), local_pairs=local_pairs)
    if (
        (corners[1] < corners[0]).any()
        or (local_pairs < 0).any()
        or (local_pairs >= counts.repeat(relation_counts)[:, None]).any()
    ):
        list(table)  # constructing the invalid scene raises an error that names it
    return table


def _read_arrays(file: Path, names: tuple[str, ...]) -> dict[str, NDArray[Any]]:
    import h5py  # slow, and only this layout needs it

    try:
        with h5py.File(file) as contents:
            return {name: contents[name][:] for name in names}
    except (OSError, KeyError) as error:
        raise InputError(f"{file} cannot be read ({error}). {REMEDY}") from None
