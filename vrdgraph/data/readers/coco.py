"""COCO's object annotations, with the relations in a second file or in the same one."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from vrdgraph.data.problems import catch_problems, report_problem
from vrdgraph.data.readers.base import Reader, Split, find_split_file, look_up_id
from vrdgraph.data.readers.merging import merge_repeated_images
from vrdgraph.data.text import UniqueKey, read_json
from vrdgraph.errors import InputError
from vrdgraph.structures.scene import Scene

REMEDY = "See the COCO layouts in the manual's page on data."
BACKGROUND = re.compile(r"[\W_]*(background|bg|no[\W_]?rel\w*|none|null|n/a)?[\W_]*", re.IGNORECASE)
PLACEHOLDER = (0, 0, 0)  # the background on the first object, for loaders that need a row for each image
Rows = list[tuple[int, int, str]]  # each relation's subject and object, as indices, and its predicate


class _Image(msgspec.Struct, frozen=True, gc=False):
    id: int
    file_name: str
    width: int | None = None
    height: int | None = None


class _Annotation(msgspec.Struct, gc=False):
    id: int
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]  # x, y, width, height


class _Category(msgspec.Struct):
    id: int
    name: str


class _Relation(msgspec.Struct, gc=False):
    image_id: int
    subject_id: int
    object_id: int
    predicate_id: int


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class _InlineCoco(_Coco):
    rel_categories: list[_Category]
    rel_annotations: list[_Relation]


class _Relations(msgspec.Struct):
    rel_categories: list[str]  # Visual Genome's start with the background, and Open Images' do not
    train: dict[UniqueKey, list[tuple[int, int, int]]] | None = None
    val: dict[UniqueKey, list[tuple[int, int, int]]] | None = None
    valid: dict[UniqueKey, list[tuple[int, int, int]]] | None = None
    validation: dict[UniqueKey, list[tuple[int, int, int]]] | None = None
    test: dict[UniqueKey, list[tuple[int, int, int]]] | None = None


class CocoReader(Reader):
    """The layout of RelTR and EGTR."""

    expects = "COCO's train.json, val.json or test.json beside a rel.json"

    def file(self, split: Split) -> Path | None:
        return find_split_file(self.root, "{}.json", split) if (self.root / "rel.json").is_file() else None

    def parse(self, file: Path, split: Split) -> list[Scene]:
        coco = read_json(file, _Coco, REMEDY)
        split_relations = getattr(self._relations, file.stem) or getattr(self._relations, split)
        if split_relations is None:
            raise InputError(f"{self.root / 'rel.json'} has no {split!r}. Add it, or remove {file.name}.")
        image_relations = {}
        for key, triples in split_relations.items():
            with catch_problems(f"{self.root / 'rel.json'}, {split} image id {key.text}", self.problems):
                if (image := msgspec.convert(key.text, int, strict=False)) in image_relations:
                    raise InputError("it is listed twice. Merge its two lists.")
                image_relations[image] = triples
        predicates = dict(enumerate(self._relations.rel_categories))
        if predicates and BACKGROUND.fullmatch(predicates[0]):
            del predicates[0]
            image_relations = {
                image: [x for x in triples if x != PLACEHOLDER] for image, triples in image_relations.items()
            }

        def get_rows(image: int, _: list[_Annotation]) -> Rows:
            return [
                (s, o, look_up_id(predicates, p, "rel_categories"))
                for s, o, p in image_relations.get(image, ())
            ]

        return _create_scenes(
            self, file, coco, {image for image in image_relations if image_relations[image]}, get_rows
        )

    @cached_property
    def _relations(self) -> _Relations:
        return read_json(self.root / "rel.json", _Relations, REMEDY)


class InlineCocoReader(Reader):
    """The layout of SGG-Benchmark."""

    expects = "_annotations.coco.json under train/, val/ or test/"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._image_ids: dict[str, Hashable] = {}

    def file(self, split: Split) -> Path:
        return find_split_file(self.root, "{}/_annotations.coco.json", split)

    def get_image_id(self, image: str) -> Hashable | None:
        return self._image_ids.get(image)  # scene names start with their split, so they never coincide

    def parse(self, file: Path, split: Split) -> list[Scene]:
        coco, image_relations = read_json(file, _InlineCoco, REMEDY), defaultdict(list)
        predicates = {category.id: category.name for category in coco.rel_categories}
        for relation in coco.rel_annotations:
            image_relations[relation.image_id].append(relation)

        def get_rows(image: int, annotations: list[_Annotation]) -> Rows:
            indices = {annotation.id: i for i, annotation in enumerate(annotations)}
            if len(indices) < len(annotations):
                raise InputError("two annotations have the same id. Give each its own.")
            return [
                (
                    look_up_id(indices, r.subject_id, "this image's annotations"),
                    look_up_id(indices, r.object_id, "this image's annotations"),
                    look_up_id(predicates, r.predicate_id, "rel_categories"),
                )
                for r in image_relations[image]
            ]

        prefix = f"{file.parent.name}/"
        self._image_ids |= {prefix + image.file_name: (image.id, image.file_name) for image in coco.images}
        coco.images = list(dict.fromkeys(coco.images))
        scenes = _create_scenes(self, file, coco, set(image_relations), get_rows, prefix)
        return merge_repeated_images(scenes, file, self.problems)


def _create_scenes(
    reader: Reader,
    file: Path,
    coco: _Coco,
    related_images: set[int],
    get_rows: Callable[[int, list[_Annotation]], Rows],
    prefix: str = "",
) -> list[Scene]:
    labels, image_annotations = (
        {category.id: category.name for category in coco.categories},
        defaultdict(list),
    )
    for annotation in coco.annotations:
        image_annotations[annotation.image_id].append(annotation)
    for image_id in sorted((image_annotations.keys() | related_images) - {image.id for image in coco.images}):
        report_problem(
            f"{file}: image id {image_id} is annotated, but not in 'images'. Add it there.", reader.problems
        )

    scenes, ids = [], set()
    for image in coco.images:
        with catch_problems(f"{file}, image id {image.id}", reader.problems):
            if image.id in ids:
                raise InputError("an earlier image has this id. Give each its own.")
            ids.add(image.id)
            annotations = image_annotations[image.id]
            rows = get_rows(image.id, annotations)
            scenes.append(
                Scene(
                    prefix + image.file_name,
                    [(x, y, x + w, y + h) for x, y, w, h in (a.bbox for a in annotations)],
                    [look_up_id(labels, a.category_id, "categories") for a in annotations],
                    [[row[0] for row in rows], [row[1] for row in rows]],
                    [row[2] for row in rows],
                    width=image.width,
                    height=image.height,
                )
            )
    return scenes
