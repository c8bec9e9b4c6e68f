"""The boxes and relations of the Panoptic Scene Graph dataset (Yang et al., 2022), without its masks."""

from functools import cached_property
from pathlib import Path

import msgspec

from vrdgraph.data.problems import catch_problems
from vrdgraph.data.readers.base import Reader, Split, look_up_id
from vrdgraph.data.readers.merging import merge_repeated_images
from vrdgraph.data.text import read_json
from vrdgraph.errors import InputError
from vrdgraph.structures.scene import Scene
from vrdgraph.utils.text import format_names


class _Annotation(msgspec.Struct, gc=False):
    bbox: tuple[float, float, float, float]
    category_id: int


class _Record(msgspec.Struct, gc=False):
    image_id: str | int
    file_name: str
    annotations: list[_Annotation]
    relations: list[tuple[int, int, int]]  # subject, object, predicate
    width: int | None = None
    height: int | None = None


class _File(msgspec.Struct):
    data: list[msgspec.Raw]
    thing_classes: list[str]
    stuff_classes: list[str]
    predicate_classes: list[str]
    test_image_ids: list[str | int]


class PSGReader(Reader):
    expects = "PSG's psg.json"

    def file(self, split: Split) -> Path | None:
        files = sorted(self.root.glob("psg.json")) or sorted(self.root.glob("psg*.json"))
        if len(files) > 1:
            names = format_names([file.name for file in files])
            raise InputError(f"{self.root} has {names}. Rename the one to use to psg.json.")
        return files[0] if files and split != "val" else None

    def parse(self, file: Path, split: Split) -> list[Scene]:
        return merge_repeated_images(self._splits[split], file, self.problems)

    @cached_property
    def _splits(self) -> dict[str, list[Scene]]:
        file = self.file("train") or self.root
        psg = read_json(file, _File, "Replace it with the file from the PSG dataset.")
        labels = dict(enumerate(psg.thing_classes + psg.stuff_classes))
        predicates, test_ids = dict(enumerate(psg.predicate_classes)), set(map(str, psg.test_image_ids))
        decoder = msgspec.json.Decoder(_Record, strict=False)
        splits: dict[str, list[Scene]] = {"train": [], "test": []}
        for number, raw in enumerate(psg.data, start=1):
            with catch_problems(f"{file}, record {number}", self.problems):
                record = decoder.decode(raw)
                scene = Scene(
                    record.file_name,
                    [a.bbox for a in record.annotations],
                    [
                        look_up_id(labels, a.category_id, "the thing and stuff classes")
                        for a in record.annotations
                    ],
                    [[row[0] for row in record.relations], [row[1] for row in record.relations]],
                    [look_up_id(predicates, row[2], "predicate_classes") for row in record.relations],
                    width=record.width,
                    height=record.height,
                )
                splits["test" if str(record.image_id) in test_ids else "train"].append(scene)
        return splits
