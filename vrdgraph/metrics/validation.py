"""Refusing predictions that would score wrongly because they follow other conventions than the truth."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from vrdgraph.data.consistency import check_names
from vrdgraph.errors import MismatchError
from vrdgraph.structures.names import normalize_image_name
from vrdgraph.structures.scene import Scene
from vrdgraph.structures.table import SceneTable

AlignedScenes = tuple[SceneTable, SceneTable]  # predictions, and the truth of the same images
PairSet = Literal["all", "annotated"]
MAX_SAMPLED_IMAGES = 200  # that suffice for `infer_pair_set`
MIN_SAMPLED_IMAGES = 10  # fewer can have annotated pairs only by chance
MIN_PREDICATES_PER_PAIR = 3  # of a model's ranking, as opposed to an edited copy of the truth
BOX_TOLERANCE = 0.51  # pixels; tools round the true boxes that they copy


def check_conventions(chunks: Iterable[AlignedScenes], target: SceneTable) -> Iterator[AlignedScenes]:
    """Pass chunks through, and after the last raise a ``MismatchError`` for invalid names or scores.

    Args:
        chunks: All predictions of a split, in chunks with their truth.
        target: The split's truth.

    Yields:
        The items of ``chunks``.
    """
    labels, predicates, has_scores = set[str](), set[str](), False
    for preds, truth in chunks:
        labels.update(preds.labels.categories)
        predicates.update(preds.predicates.categories)
        has_scores = has_scores or _has_scores(preds)
        yield preds, truth
    if predicates and not has_scores and _has_scores(target):
        raise MismatchError(
            "the truth has relation scores and the predictions have none, so the two seem to be swapped. "
            "Swap them, or remove the truth's scores."
        )
    check_names(labels, target.labels.categories, "predicted labels")
    check_names(predicates, target.predicates.categories, "predicted predicates")


def infer_pair_set(preds: Sequence[Scene], target: SceneTable) -> PairSet | None:
    """Infer which pairs a model ranked on the true boxes.

    Args:
        preds: Some of the predictions.
        target: The truth.

    Returns:
        ``all`` or ``annotated``; None if the boxes are detections, or the predictions do not show it.
    """
    rows = {image: row for row, image in enumerate(target.image_keys)}
    image_count = pair_count = relation_count = 0
    has_other_pairs = False
    for scene in preds:
        if (row := rows.get(normalize_image_name(scene.image))) is None or not scene.predicates:
            continue
        truth = target[row]
        if not truth.predicates:
            continue
        if (indices := _match_true_boxes(scene, truth)) is None:
            return None
        canonical_indices = _match_true_boxes(truth, truth)
        assert canonical_indices is not None
        annotated = set(map(tuple, canonical_indices[truth.pairs].T.tolist()))
        predicted = set(map(tuple, indices[scene.pairs].T.tolist()))
        has_other_pairs |= not predicted <= annotated
        image_count += len(annotated) < len(truth.labels) * (len(truth.labels) - 1)
        pair_count, relation_count = pair_count + len(predicted), relation_count + len(scene.predicates)
    if has_other_pairs:
        return "all"
    is_ranking = relation_count >= MIN_PREDICATES_PER_PAIR * pair_count
    return "annotated" if is_ranking and image_count >= MIN_SAMPLED_IMAGES else None


def _has_scores(scenes: SceneTable) -> bool:
    return bool((np.nan_to_num(scenes.relation_scores, nan=1) != 1).any())


def _match_true_boxes(scene: Scene, truth: Scene) -> np.ndarray | None:
    """``[N]`` the first true box that equals each of the scene's, or None unless all have one."""
    is_equal = np.abs(scene.boxes[:, None] - truth.boxes).max(axis=2) <= BOX_TOLERANCE
    return is_equal.argmax(axis=1) if is_equal.any(axis=1).all() else None
