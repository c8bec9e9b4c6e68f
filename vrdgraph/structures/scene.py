"""One image's objects and relations: the type of truth, detections and predictions alike."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vrdgraph.errors import InputError, MismatchError

if TYPE_CHECKING:
    from networkx import MultiDiGraph
    from torch_geometric.data import Data

Task = Literal["predcls", "sgcls", "sgdet"]
Protocol = Literal["vg", "vrd"]


class Triplet(NamedTuple):
    subject: str
    predicate: str
    object: str
    score: float | None = None


class Scene:
    """A scene graph with ``N`` objects and ``E`` relations, labelled by name.

    Args:
        image: Identifies the scene. Where pixels are needed it is the image's path.
        boxes: ``[N, 4]`` x1, y1, x2, y2 in pixels of the image as displayed.
        labels: ``N`` object names.
        pairs: ``[2, E]`` indices into ``boxes``, subjects in row zero.
        predicates: ``E`` predicate names.
        relations: In place of ``pairs`` and ``predicates``: ``E`` rows of subject index, predicate, object
            index and, optionally, score.
        object_scores: ``[N]`` detector confidences.
        relation_scores: ``[E]`` scores that rank the relations, highest first.
        width: The image's width in pixels, if known.
        height: The image's height in pixels, if known.

    Attributes:
        object_features: ``[N, channels]`` if a model was asked for them. No file holds them.
        relation_features: ``[E, channels]`` likewise, those of each relation's pair.
        ignored_keys: For a scene from a file: each absent standard key whose value seems to be under an
            unknown key, with that key. Code that needs the value calls ``require_key``.

    Example:
        >>> boxes = [[12, 30, 200, 410], [5, 180, 420, 470]]
        >>> Scene("7.jpg", boxes, ["person", "horse"], relations=[(0, "ride", 1)]).triplets()
        [Triplet(subject='person', predicate='ride', object='horse', score=None)]
    """

    ignored_keys: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        image: str | os.PathLike[str],
        boxes: ArrayLike = (),
        labels: Sequence[str] = (),
        pairs: ArrayLike = (),
        predicates: Sequence[str] = (),
        *,
        relations: Iterable[Sequence[Any]] | None = None,
        object_scores: ArrayLike | None = None,
        relation_scores: ArrayLike | None = None,
        width: int | None = None,
        height: int | None = None,
    ) -> None:
        self.image = convert_image_name(image)
        self.width, self.height = convert_size(self.image, width), convert_size(self.image, height)
        if relations is not None:
            if np.size(pairs) or len(predicates):
                raise self._create_error("give either relations, or pairs and predicates; got both.")
            pairs, predicates, scores = self._split_relations(relations)
            relation_scores = relation_scores if scores is None else scores
        self.labels = self._convert_names("labels", labels)
        self.predicates = self._convert_names("predicates", predicates)
        n, e = len(self.labels), len(self.predicates)
        self.boxes = self._convert_numbers("boxes", boxes, (n, 4))
        self.pairs = self._convert_pairs(pairs, e)
        self.object_scores = self._convert_scores("object_scores", object_scores, n)
        self.relation_scores = self._convert_scores("relation_scores", relation_scores, e)
        self.object_features: NDArray[np.float32] | None = None
        self.relation_features: NDArray[np.float32] | None = None
        self._check_boxes_and_pairs()

    def ranked(self) -> NDArray[np.int64]:
        """Sort the relations by descending score. Ties keep their order.

        Returns:
            ``[E]`` relation indices.
        """
        if self.relation_scores is None:
            return np.arange(len(self.predicates))
        return np.argsort(-self.relation_scores, kind="stable")

    def triplets(self, top: int | None = None) -> list[Triplet]:
        """List the best relations by name.

        Args:
            top: How many; by default all.

        Returns:
            Subject, predicate, object and score, best first.
        """
        order = self.ranked()[:top]
        scores = [None] * len(order) if self.relation_scores is None else self.relation_scores[order].tolist()
        rows = zip(order.tolist(), *self.pairs[:, order].tolist(), scores, strict=True)
        return [Triplet(self.labels[s], self.predicates[r], self.labels[o], score) for r, s, o, score in rows]

    def summary(self, top: int = 10) -> str:
        """Format the best pairs without near-duplicates, as ``print`` does.

        Args:
            top: The maximum number of pairs.

        Returns:
            A line for the image, and one for each relation.
        """
        from vrdgraph.structures.relation_selection import format_summary

        return format_summary(self, top)

    def to_networkx(self, top: int | None = None) -> "MultiDiGraph":
        """Convert to a networkx graph.

        Args:
            top: How many of the best relations to keep; by default all.

        Returns:
            A node for each object and an edge for each relation, with the scene file's keys as attributes.
        """
        from vrdgraph.structures.conversion import to_networkx

        return to_networkx(self, top)

    def to_pyg(self, top: int | None = None) -> "Data":
        """Convert to a torch-geometric graph.

        Args:
            top: How many of the best relations to keep; by default all.

        Returns:
            A graph that can be batched, with any features as ``x`` and ``edge_attr``.
        """
        from vrdgraph.structures.conversion import to_pyg

        return to_pyg(self, top)

    def require_key(self, key: str) -> None:
        """Raise an ``InputError`` if the scene's file had the value of ``key`` under an unknown key.

        Args:
            key: ``relations``, ``relations[].score`` or ``objects[].score``.
        """
        if other := self.ignored_keys.get(key):
            expected = key.rpartition(".")[2]
            raise MismatchError(
                f"image {self.image!r}: it has no {key}, but has the unknown key {other!r}. Rename that to "
                f"{expected!r}, or remove it if it means something else."
            )

    def __str__(self) -> str:
        return self.summary()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scene) and all(
            np.array_equal(value, getattr(other, name))
            for name, value in vars(self).items()
            if name != "ignored_keys"
        )

    def __repr__(self) -> str:
        return f"Scene({self.image!r}, {len(self.labels)} objects, {len(self.predicates)} relations)"

    def _create_error(self, problem: str) -> InputError:
        return InputError(f"image {self.image!r}: {problem}")

    def _convert_names(self, field: str, names: Sequence[str]) -> list[str]:
        with suppress(TypeError):  # from an item that is not a string
            if not isinstance(names, str) and all(map(str.strip, names)):
                return list(map(str, names))
        raise self._create_error(f"{field} must be a list of names, none of them empty; got {names!r:.200}.")

    def _convert_numbers(self, field: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float64]:
        try:
            array = np.asarray(values, dtype=np.float64)
        except (TypeError, ValueError):
            raise self._create_error(
                f"{field} must be numbers of shape {shape}; got {values!r:.200}."
            ) from None
        if array.size == 0 and 0 in shape:
            return array.reshape(shape)
        if array.shape != shape:
            raise self._create_error(
                f"{field} must have shape {shape} to match the names; got {array.shape}."
            )
        if np.count_nonzero(np.isfinite(array)) < array.size:
            raise self._create_error(f"{field} must be finite; found NaN or infinity.")
        return array

    def _split_relations(self, relations: Iterable[Sequence[Any]]) -> tuple[list, list, list | None]:
        """Return ``[2, E]`` pairs, ``E`` predicates and any ``E`` scores."""
        with suppress(TypeError, ValueError):  # from rows that are not sequences, or differ in length
            subjects, predicates, objects, *scores = list(map(list, zip(*relations, strict=True))) or [[]] * 3
            if len(scores) <= 1 and all(isinstance(x, str) for x in predicates):
                return [subjects, objects], predicates, scores[0] if scores else None
        raise self._create_error(
            "relations must be rows of subject index, predicate, object index and, in all or none, score, "
            f"such as [(0, 'ride', 1)]; got {relations!r:.200}."
        )

    def _convert_pairs(self, pairs: ArrayLike, count: int) -> NDArray[np.int64]:
        if isinstance(pairs, np.ndarray) and (pairs.dtype, pairs.shape) == (np.int64, (2, count)):
            return pairs.copy()  # the common case, in which the checks below cannot fail
        numbers = self._convert_numbers("pairs", pairs, (2, count))
        # Any other number of (subject, object) tuples fails the shape check. Self-relations are too rare
        # for the tuples to be rows if one has equal items.
        has_two_tuples = count == 2 and isinstance(pairs, list | tuple) and isinstance(pairs[0], tuple)
        if has_two_tuples and numbers[0, 1] != numbers[1, 0] and (numbers[:, 0] != numbers[:, 1]).all():
            raise self._create_error(
                f"pairs={pairs!r} is ambiguous. Give relations=[(subject, predicate, object), ...], or "
                "pairs as two lists: [subjects, objects]."
            )
        if np.count_nonzero(numbers % 1):
            raise self._create_error("pairs has fractions. Give integer indices into boxes, from 0.")
        return numbers.astype(np.int64)

    def _convert_scores(self, field: str, values: ArrayLike | None, count: int) -> NDArray[np.float64] | None:
        scores = None if values is None else self._convert_numbers(field, values, (count,))
        return scores if count else None

    def _check_boxes_and_pairs(self) -> None:
        # On arrays this small, count_nonzero is several times faster than any() and max().
        is_inverted = self.boxes[:, 2:] < self.boxes[:, :2]
        if np.count_nonzero(is_inverted):
            i = is_inverted.any(axis=1).argmax()
            raise self._create_error(
                f"object {i} has the box {self.boxes[i].tolist()}, which ends before it starts. "
                "Boxes are x1, y1, x2, y2; convert them if yours are x, y, width, height."
            )
        if not np.count_nonzero(self.boxes >= 2) and np.count_nonzero(self.boxes % 1):
            raise self._create_error(
                "all boxes lie within about 0 to 1. Multiply them by the image's size in pixels."
            )
        is_out_of_range = (self.pairs < 0) | (self.pairs >= len(self.labels))
        if np.count_nonzero(is_out_of_range):
            i = is_out_of_range.any(axis=0).argmax()
            raise self._create_error(
                f"relation {i} joins objects {self.pairs[0, i]} and {self.pairs[1, i]}, but there are "
                f"{len(self.labels)} objects. Subject and object are indices into the list, from 0."
            )


def convert_image_name(image: object) -> str:
    """Validate a scene's name.

    Args:
        image: A string, a path or an integer id.

    Returns:
        The name as ``str``.
    """
    if not isinstance(image, str | os.PathLike | Integral):
        raise InputError(f"image must be a name or a path; got {image!r:.200}.")
    return os.fspath(image) if isinstance(image, os.PathLike) else str(image)


def convert_size(image: str, size: Any) -> int | None:
    """Validate a width or a height.

    Args:
        image: The scene's name, for error messages.
        size: A number of any scalar type, or None.

    Returns:
        The size as ``int``; None for None and 0.
    """
    size = size.item() if getattr(size, "ndim", None) == 0 else size
    if size is not None and not (isinstance(size, int | float) and 0 <= size < 2**31 and size == int(size)):
        raise InputError(f"image {image!r}: width and height must be positive integers; got {size!r:.200}.")
    return int(size) if size else None
