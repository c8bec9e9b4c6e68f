"""The Visual Relationship Dataset (Lu et al., 2016)."""

from pathlib import Path
from typing import Annotated

import msgspec

from vrdgraph.data.problems import catch_problems
from vrdgraph.data.readers.base import Reader, Split, index_objects
from vrdgraph.data.text import UniqueKey, read_json
from vrdgraph.errors import InputError
from vrdgraph.structures.scene import Scene

REMEDY = "Replace it with the file from the VRD dataset."
Id = Annotated[int, msgspec.Meta(ge=0)]


class _Object(msgspec.Struct, frozen=True):
    category: Id
    bbox: tuple[float, float, float, float]  # ymin, ymax, xmin, xmax


class _Relation(msgspec.Struct):
    subject: _Object
    predicate: Id
    object: _Object


class VRDReader(Reader):
    expects = "VRD's annotations_train.json or annotations_test.json, at the top or under json_dataset/"
    protocol = "vrd"

    def file(self, split: Split) -> Path:
        name = f"annotations_{split}.json"
        nested = self.root / "json_dataset" / name
        return nested if nested.is_file() else self.root / name

    def parse(self, file: Path, split: Split) -> list[Scene]:
        labels = read_json(file.with_name("objects.json"), list[str], REMEDY)
        predicates = read_json(file.with_name("predicates.json"), list[str], REMEDY)
        scenes = []
        # Each image is decoded by itself, so that a message can name it.
        decoder = msgspec.json.Decoder(list[_Relation], strict=False)
        for key, raw in read_json(file, dict[UniqueKey, msgspec.Raw], REMEDY).items():
            with catch_problems(f"{file}, image {key.text!r}", self.problems):
                try:
                    scenes.append(_to_scene(key.text, decoder.decode(raw), labels, predicates))
                except IndexError:
                    raise InputError(
                        f"an id is out of range for objects.json ({len(labels)} names) or predicates.json "
                        f"({len(predicates)} names). Ids are indices from 0."
                    ) from None
        return scenes


def _to_scene(image: str, relations: list[_Relation], labels: list[str], predicates: list[str]) -> Scene:
    # There is no object list: the same category and box is the same object.
    objects, pairs = index_objects([(r.subject, r.object) for r in relations])
    return Scene(
        image,
        [(x1, y1, x2, y2) for y1, y2, x1, x2 in (item.bbox for item in objects)],
        [labels[item.category] for item in objects],
        pairs,
        [predicates[r.predicate] for r in relations],
    )
