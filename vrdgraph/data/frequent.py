"""Restricting a dataset to its most frequent names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from vrdgraph.structures.names import normalize_name
from vrdgraph.structures.scene import Scene
from vrdgraph.structures.table import SceneTable

NameSet = frozenset[str] | None  # normalised names; None stands for all


def find_frequent_names(
    train: Sequence[Scene], objects: int | None, predicates: int | None
) -> tuple[NameSet, NameSet]:
    """Find the most frequent names. Ties are broken alphabetically.

    Args:
        train: The training scenes.
        objects: How many labels to keep; None for all.
        predicates: How many predicates to keep; None for all.

    Returns:
        The labels and the predicates to keep.
    """
    table, rows = SceneTable.from_scenes(train), slice(None)
    return _find_most_frequent(table.labels.get_names(rows), objects), _find_most_frequent(
        table.predicates.get_names(rows), predicates
    )


def restrict_scenes(scenes: Sequence[Scene], objects: NameSet, predicates: NameSet) -> list[Scene]:
    """Remove all other names from scenes.

    Args:
        scenes: Any scenes.
        objects: The labels to keep.
        predicates: The predicates to keep.

    Returns:
        The scenes that still have a relation.
    """
    restricted = []
    for scene in scenes:
        keep = _is_among(scene.labels, objects)
        keep_relations = _is_among(scene.predicates, predicates) & keep[scene.pairs].all(axis=0)
        if keep_relations.any():
            restricted.append(
                Scene(
                    scene.image,
                    scene.boxes[keep],
                    list(compress(scene.labels, keep)),
                    (keep.cumsum() - 1)[scene.pairs[:, keep_relations]],
                    list(compress(scene.predicates, keep_relations)),
                    object_scores=None if scene.object_scores is None else scene.object_scores[keep],
                    relation_scores=None
                    if scene.relation_scores is None
                    else scene.relation_scores[keep_relations],
                    width=scene.width,
                    height=scene.height,
                )
            )
    return restricted


def _find_most_frequent(names: Iterable[str], count: int | None) -> NameSet:
    if count is None:
        return None
    counts = Counter(map(normalize_name, names))
    return frozenset(sorted(counts, key=lambda name: (-counts[name], name))[:count])


def _is_among(names: list[str], keep: NameSet) -> np.ndarray:
    return np.array([keep is None or normalize_name(name) in keep for name in names], dtype=bool)
