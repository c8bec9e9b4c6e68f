"""Many scenes in columnar form, which loads quickly and which loader workers share without copying."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vrdgraph.structures.names import NamedTriplet, Names, normalize_image_name, normalize_name
from vrdgraph.structures.scene import Scene

IntArray = NDArray[np.int64]


@dataclass(frozen=True)
class NameColumn:
    """A dictionary-encoded column of ``R`` names.

    Attributes:
        categories: The unique names.
        codes: ``[R]`` each row's index into ``categories``.
    """

    categories: list[str]
    codes: IntArray

    @classmethod
    def from_groups(cls, groups: Iterable[list[str]]) -> "NameColumn":
        """Encode names.

        Args:
            groups: Lists of names, which are concatenated.

        Returns:
            The column.
        """
        names = list(chain.from_iterable(groups))
        indices = {name: i for i, name in enumerate(dict.fromkeys(names))}
        return cls(list(indices), np.fromiter(map(indices.__getitem__, names), np.int64, len(names)))

    def select(self, rows: IntArray) -> "NameColumn":
        """Select rows.

        Args:
            rows: ``[K]`` indices.

        Returns:
            A column without the categories that those rows do not use.
        """
        codes, is_used = self.codes[rows], np.zeros(len(self.categories), dtype=bool)
        is_used[codes] = True
        return NameColumn(list(compress(self.categories, is_used.tolist())), (is_used.cumsum() - 1)[codes])

    def get_names(self, rows: slice) -> list[str]:
        """Decode rows.

        Args:
            rows: A range of rows.

        Returns:
            Their names.
        """
        return [self.categories[i] for i in self.codes[rows].tolist()]

    def get_ids(self, names: Names) -> IntArray:
        """Map all rows to ids.

        Args:
            names: The mapping. New names are added to it.

        Returns:
            ``[R]`` ids.
        """
        return np.array(names.get_ids(self.categories), dtype=np.int64)[self.codes]


@dataclass(frozen=True, eq=False, repr=False)
class SceneTable(Sequence[Scene]):
    """A read-only list of ``B`` scenes with ``N`` objects and ``E`` relations. Each item is a new copy."""

    images: list[str]
    sizes: IntArray  # [B, 2] width and height; 0 where unknown
    object_spans: IntArray  # [B, 2] each scene's start and stop in the next three columns
    boxes: NDArray[np.float64]  # [N, 4]
    labels: NameColumn
    object_scores: NDArray[np.float64]  # [N]; NaN in a scene without scores
    relation_spans: IntArray  # [B, 2] each scene's start and stop in the next three columns
    local_pairs: IntArray  # [E, 2] the subject's and the object's index within their scene
    predicates: NameColumn
    relation_scores: NDArray[np.float64]  # [E]; NaN in a scene without scores

    @classmethod
    def from_scenes(cls, scenes: Sequence[Scene]) -> "SceneTable":
        """Concatenate scenes.

        Args:
            scenes: The scenes.

        Returns:
            Their table; ``scenes`` itself if it is one.
        """
        if isinstance(scenes, cls):
            return scenes
        return cls(
            [scene.image for scene in scenes],
            np.array([(x.width or 0, x.height or 0) for x in scenes], dtype=np.int64).reshape(-1, 2),
            _compute_spans([len(scene.labels) for scene in scenes]),
            np.concatenate([np.empty((0, 4)), *(scene.boxes for scene in scenes)]),
            NameColumn.from_groups(scene.labels for scene in scenes),
            _concatenate_scores([(scene.object_scores, len(scene.labels)) for scene in scenes]),
            _compute_spans([len(scene.predicates) for scene in scenes]),
            np.concatenate([np.empty((0, 2), np.int64), *(scene.pairs.T for scene in scenes)]),
            NameColumn.from_groups(scene.predicates for scene in scenes),
            _concatenate_scores([(scene.relation_scores, len(scene.predicates)) for scene in scenes]),
        )

    def select(self, rows: ArrayLike) -> "SceneTable":
        """Select scenes.

        Args:
            rows: Their indices.

        Returns:
            A table in which their objects and relations are contiguous.
        """
        rows = np.asarray(rows, dtype=np.int64)
        object_spans, objects = _compact_spans(self.object_spans[rows])
        relation_spans, relations = _compact_spans(self.relation_spans[rows])
        return SceneTable(
            [self.images[row] for row in rows.tolist()],
            self.sizes[rows],
            object_spans,
            self.boxes.take(objects, axis=0),
            self.labels.select(objects),
            self.object_scores[objects],
            relation_spans,
            self.local_pairs.take(relations, axis=0),
            self.predicates.select(relations),
            self.relation_scores[relations],
        )

    @property
    def image_keys(self) -> list[str]:
        """``normalize_image_name`` of each image."""
        text = " ".join(self.images)  # one pass shows that most datasets need no change
        return (
            self.images
            if normalize_image_name(text) == text
            else list(map(normalize_image_name, self.images))
        )

    @property
    def object_counts(self) -> IntArray:
        """``[B]`` each scene's number of objects."""
        return _compute_lengths(self.object_spans)

    @property
    def relation_counts(self) -> IntArray:
        """``[B]`` each scene's number of relations."""
        return _compute_lengths(self.relation_spans)

    @property
    def batch(self) -> IntArray:
        """``[N]`` each object's scene."""
        return np.arange(len(self)).repeat(self.object_counts)

    @property
    def pairs(self) -> IntArray:
        """``[2, E]`` each relation's indices into ``boxes``."""
        return self.local_pairs.T + self.object_spans[:, 0].repeat(self.relation_counts)

    def find_unique_triplets(self, objects: Names, predicates: Names) -> tuple[IntArray, IntArray]:
        """Find the unique triplets by id.

        Args:
            objects: Maps labels to ids. New names are added to it.
            predicates: The same for predicates.

        Returns:
            ``[T, 3]`` sorted subject, predicate and object ids, and ``[E]`` each relation's index among them.
        """
        (s, o), p = self.labels.get_ids(objects)[self.pairs], self.predicates.get_ids(predicates)
        shape = [len(names.spellings) + 1 for names in (objects, predicates, objects)]
        keys, inverse = np.unique(np.ravel_multi_index((s, p, o), shape), return_inverse=True)
        return np.stack(np.unravel_index(keys, shape), axis=1), inverse

    def find_named_triplets(self) -> tuple[list[NamedTriplet], IntArray]:
        """Find the unique triplets by name.

        Returns:
            ``T`` triplets of normalised names, and ``[E]`` each relation's index among them.
        """
        objects, predicates = Names(), Names()
        triplets, inverse = self.find_unique_triplets(objects, predicates)
        return name_triplets(triplets, objects.spellings, predicates.spellings), inverse

    def find_unseen(self, seen: Collection[NamedTriplet]) -> NDArray[np.bool_]:
        """Find the zero-shot relations.

        Args:
            seen: The training triplets, by normalised name.

        Returns:
            ``[E]`` whether each relation's triplet is outside ``seen``.
        """
        triplets, inverse = self.find_named_triplets()
        return np.array([triplet not in seen for triplet in triplets], dtype=bool)[inverse]

    def __len__(self) -> int:
        return len(self.images)

    @overload
    def __getitem__(self, row: int) -> Scene: ...
    @overload
    def __getitem__(self, row: slice) -> "SceneTable": ...
    def __getitem__(self, row: int | slice) -> "Scene | SceneTable":
        if isinstance(row, slice):
            return self.select(np.arange(len(self))[row])
        objects, relations = slice(*self.object_spans[row]), slice(*self.relation_spans[row])
        width, height = self.sizes[row].tolist()
        return Scene(
            self.images[row],
            self.boxes[objects].copy(),
            self.labels.get_names(objects),
            self.local_pairs[relations].T,
            self.predicates.get_names(relations),
            object_scores=_copy_scores(self.object_scores[objects]),
            relation_scores=_copy_scores(self.relation_scores[relations]),
            width=width,
            height=height,
        )

    def __iter__(self) -> Iterator[Scene]:
        return map(self.__getitem__, range(len(self)))

    def __add__(self, other: Iterable[Scene]) -> list[Scene]:
        return [*self, *other]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        counts = f"{len(self):,} scenes, {len(self.boxes):,} objects, {len(self.local_pairs):,} relations"
        return f"SceneTable({counts})"


def name_triplets(triplets: IntArray, objects: list[str], predicates: list[str]) -> list[NamedTriplet]:
    """Convert triplets from ids to normalised names.

    Args:
        triplets: ``[T, 3]`` subject, predicate and object ids.
        objects: The name of each label id.
        predicates: The name of each predicate id.

    Returns:
        ``T`` triplets.
    """
    objects, predicates = list(map(normalize_name, objects)), list(map(normalize_name, predicates))
    return [(objects[s], predicates[p], objects[o]) for s, p, o in zip(*triplets.T.tolist(), strict=True)]


def _compute_spans(lengths: ArrayLike) -> IntArray:
    stops = np.cumsum(lengths, dtype=np.int64)
    return np.stack([stops - np.asarray(lengths, dtype=np.int64), stops], axis=1)


def _compute_lengths(spans: IntArray) -> IntArray:
    return spans[:, 1] - spans[:, 0]


def _compact_spans(spans: IntArray) -> tuple[IntArray, IntArray]:
    """Contiguous spans of the same lengths, and the source index of each of their rows."""
    lengths = _compute_lengths(spans)
    compacted = _compute_spans(lengths)
    return compacted, np.arange(lengths.sum()) + (spans[:, 0] - compacted[:, 0]).repeat(lengths)


def _concatenate_scores(columns: list[tuple[Any, int]]) -> NDArray[np.float64]:
    has_score = np.array([x is not None for x, _ in columns], dtype=bool).repeat([n for _, n in columns])
    scores = np.full(len(has_score), np.nan)
    scores[has_score] = np.concatenate([np.empty(0), *(x for x, _ in columns if x is not None)])
    return scores


def _copy_scores(scores: NDArray[np.float64]) -> NDArray[np.float64] | None:
    return scores.copy() if len(scores) and not np.isnan(scores[0]) else None
