"""The statistics of a training set: its names, triplet counts and word vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vrdgraph.errors import InputError
from vrdgraph.structures.names import NamedTriplet, Names, normalize_name
from vrdgraph.structures.scene import Scene, Triplet
from vrdgraph.structures.table import SceneTable, name_triplets


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The ``C`` object classes and ``P`` predicates of a training set, which has ``T`` unique triplets.

    An id is an index into ``objects`` or ``predicates``. There is no background class. Object ids from ``C``
    up denote labels outside the vocabulary.

    Attributes:
        objects: ``C`` sorted labels.
        predicates: ``P`` sorted predicates.
        triplets: ``[T, 3]`` subject, predicate and object ids.
        counts: ``[T]`` how often each triplet occurs.
        meetings: ``[U, 3]`` co-occurrences: two object ids, and the number of ordered pairs that have them.
        vectors: ``[C, D]`` word vectors of the object classes, or None if the model learns embeddings.
        encoder: The text encoder that computed ``vectors``, if any. It computes those of other labels too.
        pooling: How the encoder's token outputs were pooled; several modes are joined by ``+``.
    """

    objects: list[str]
    predicates: list[str]
    triplets: NDArray[np.int64]
    counts: NDArray[np.int64]
    meetings: NDArray[np.int64]
    vectors: NDArray[np.float32] | None = None
    encoder: str | None = None
    pooling: str = "mean"

    @classmethod
    def from_scenes(cls, scenes: Sequence[Scene]) -> "Vocabulary":
        """Count the names and triplets of a training set.

        Args:
            scenes: The training scenes, in any order.

        Returns:
            Their vocabulary, without word vectors.
        """
        table = SceneTable.from_scenes(scenes)
        objects, predicates = _sort_names(table.labels.categories), _sort_names(table.predicates.categories)
        triplets, inverse = table.find_unique_triplets(objects, predicates)
        if not len(inverse):
            raise InputError("The training scenes have no relations. Annotate some, or check the directory.")
        cooccurrences = _count_cooccurrences(table, objects)
        return cls(objects.spellings, predicates.spellings, triplets, np.bincount(inverse), cooccurrences)

    def lacks(self, scenes: SceneTable) -> list[str]:
        """Find the names outside the vocabulary.

        Args:
            scenes: Any scenes.

        Returns:
            Their unknown labels, followed by their unknown predicates.
        """
        objects = Names([*self.objects, *scenes.labels.categories])
        predicates = Names([*self.predicates, *scenes.predicates.categories])
        return objects.spellings[len(self.objects) :] + predicates.spellings[len(self.predicates) :]

    def predicate_counts(self) -> NDArray[np.int64]:
        """Count the training relations by predicate.

        Returns:
            ``[P]`` counts.
        """
        return np.bincount(self.triplets[:, 1], self.counts, len(self.predicates)).astype(np.int64)

    @property
    def stand_in(self) -> str:
        """For messages: how the model treats an object label outside the vocabulary."""
        return "unknown objects" if self.encoder is None else "new objects, known by their names alone"

    def seen(self) -> frozenset[NamedTriplet]:
        """List the training triplets.

        Returns:
            ``T`` triplets of normalised names.
        """
        return SeenTriplets(name_triplets(self.triplets, self.objects, self.predicates))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )

    def __repr__(self) -> str:
        sizes = f"{len(self.objects)} objects, {len(self.predicates)} predicates, {len(self.counts)} triplets"
        return f"Vocabulary({sizes})"


class SeenTriplets(frozenset[NamedTriplet]):
    """Triplets whose names are already normalised, so that repeated scoring does not check them again."""

    @cached_property
    def labels(self) -> set[str]:
        """The names of the subjects and objects."""
        return {name for subject, _, object_ in self for name in (subject, object_)}

    @cached_property
    def predicates(self) -> set[str]:
        """The names of the predicates."""
        return {predicate for _, predicate, _ in self}


def seen_triplets(scenes: Iterable[Scene]) -> SeenTriplets:
    """List the triplets of a training set. Zero-shot recall is the recall of all others.

    Args:
        scenes: The training scenes.

    Returns:
        Triplets of normalised names.
    """
    table = SceneTable.from_scenes(scenes if isinstance(scenes, Sequence) else list(scenes))
    return SeenTriplets(table.find_named_triplets()[0])


def normalize_triplets(seen: Iterable[Any]) -> SeenTriplets:
    """Convert the ``seen`` argument of the metrics to triplets of normalised names.

    Args:
        seen: Training scenes, or rows of subject, predicate and object names in any letter case.

    Returns:
        What ``seen_triplets`` gives for the same relations.
    """
    if isinstance(seen, SeenTriplets):
        return seen
    items = seen if isinstance(seen, SceneTable) else list(seen)
    if isinstance(items, SceneTable) or all(isinstance(item, Scene) for item in items):
        return seen_triplets(items)
    rows = [item[:3] if isinstance(item, Triplet) else item for item in items]
    for row in rows:
        is_row = isinstance(row, tuple | list | np.ndarray) and len(row) == 3
        if not (is_row and all(isinstance(name, str) for name in row)):
            raise InputError(f"seen must be scenes or (subject, predicate, object) names; got {row!r:.200}.")
    return SeenTriplets((normalize_name(s), normalize_name(p), normalize_name(o)) for s, p, o in rows)


def _sort_names(names: list[str]) -> Names:
    return Names(sorted(names, key=lambda name: (normalize_name(name), name)))


def _count_cooccurrences(scenes: SceneTable, objects: Names) -> NDArray[np.int64]:
    from scipy import sparse  # only training needs it

    labels = scenes.labels.get_ids(objects)
    counts = sparse.csr_array((np.ones(len(labels)), (scenes.batch, labels)))  # [B, C]
    pairs = (counts.T @ counts - sparse.diags_array(counts.sum(axis=0))).tocoo()  # without self-pairs
    return np.stack([pairs.row, pairs.col, pairs.data], axis=1).astype(np.int64)
