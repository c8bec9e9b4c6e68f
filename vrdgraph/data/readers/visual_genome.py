"""Visual Genome's own ``relationships.json`` (Krishna et al., 2017), whose names are free text."""

import hashlib
import warnings
from functools import cached_property
from pathlib import Path

import msgspec

from vrdgraph.data.readers.base import Reader, Split, index_objects
from vrdgraph.data.text import read_json
from vrdgraph.errors import InputError
from vrdgraph.structures.names import normalize_name
from vrdgraph.structures.scene import Scene

TEST_FRACTION = 0.26  # as in the CDDN paper, which has 73,801 training and 25,857 test images
MAX_REPORTED_RECORDS = 5


class _Object(msgspec.Struct, gc=False):
    x: float
    y: float
    w: float
    h: float
    name: str = ""
    names: tuple[str, ...] = ()


class _Relation(msgspec.Struct, gc=False):
    subject: _Object
    predicate: str
    object: _Object


class _Record(msgspec.Struct, gc=False):
    image_id: int
    relationships: list[_Relation]


class VisualGenomeReader(Reader):
    expects = "Visual Genome's relationships.json"
    most_frequent = (200, 100)

    def file(self, split: Split) -> Path | None:
        return None if split == "val" else self.root / "relationships.json"

    def parse(self, file: Path, split: Split) -> list[Scene]:
        return [scene for scene in self._scenes if _is_test(scene.image) == (split == "test")]

    @cached_property
    def _scenes(self) -> list[Scene]:
        """Every record that can be read. The others are reported: the published file has some."""
        file = self.root / "relationships.json"
        records = read_json(file, list[msgspec.Raw], "Replace it with the file from Visual Genome.")
        decoder = msgspec.json.Decoder(_Record, strict=False)
        scenes, problems, unnamed_count = dict[str, Scene](), [], 0
        for number, raw in enumerate(records, start=1):
            try:
                record = decoder.decode(raw)
                scene = _to_scene(record)
                if scenes.setdefault(scene.image, scene) is not scene:
                    raise InputError(f"image {record.image_id} is in an earlier record")
                unnamed_count += len(record.relationships) - len(scene.predicates)
            except (msgspec.DecodeError, InputError) as error:
                problems.append(f"record {number}: {str(error).rstrip('.')}")
        if not scenes:
            raise InputError(f"{file} has no usable record: {'; '.join(problems[:1]) or 'it is empty'}.")
        if self.problems is not None:
            self.problems += [f"{file}, {problem}. Correct or remove it." for problem in problems]
        elif problems:
            warnings.warn(
                f"{file}: left out {len(problems):,} of {len(records):,} records. Correct them to use them: "
                f"{'; '.join(problems[:MAX_REPORTED_RECORDS])}.",
                stacklevel=2,
            )
        if unnamed_count:
            warnings.warn(
                f"{file}: left out {unnamed_count:,} relations that have an empty name.", stacklevel=2
            )
        return list(scenes.values())


def _to_scene(record: _Record) -> Scene:
    # The same name and box is the same object. Ids are unreliable: one id may have two boxes.
    rows = [
        (_get_object_key(r.subject), normalize_name(r.predicate), _get_object_key(r.object))
        for r in record.relationships
    ]
    rows = [(s, predicate, o) for s, predicate, o in rows if s[0] and predicate and o[0]]
    objects, pairs = index_objects([(s, o) for s, _, o in rows])
    return Scene(
        f"{record.image_id}.jpg",
        [box for _, box in objects],
        [name for name, _ in objects],
        pairs,
        [predicate for _, predicate, _ in rows],
    )


def _get_object_key(item: _Object) -> tuple[str, tuple[float, ...]]:
    return normalize_name(item.name or next(iter(item.names), "")), (
        item.x,
        item.y,
        item.x + item.w,
        item.y + item.h,
    )


def _is_test(image: str) -> bool:
    """By the name alone, so that an image is in the same split in every excerpt of the file."""
    return int.from_bytes(hashlib.sha256(f"test {image}".encode()).digest()[:4]) < TEST_FRACTION * 2**32
