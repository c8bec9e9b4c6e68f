"""Recall of predicted scenes against true ones."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from torch import Tensor

from vrdgraph.data.consistency import check_names, check_size
from vrdgraph.errors import InputError, MismatchError
from vrdgraph.metrics.matching import Match
from vrdgraph.metrics.state import KS, RecallConfig, compute_metrics, count_matches, create_empty_state
from vrdgraph.metrics.validation import AlignedScenes, check_conventions
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.names import NamedTriplet, Names, normalize_image_name
from vrdgraph.structures.scene import Protocol, Scene
from vrdgraph.structures.table import SceneTable
from vrdgraph.utils.text import format_names
from vrdgraph.vocabulary import normalize_triplets

IMAGE_CHUNK_SIZE = 256  # bounds the memory of a match


def scene_graph_metrics(
    preds: Iterable[Scene],
    target: Sequence[Scene],
    *,
    protocol: Protocol = "vg",
    match: Match = "triplet",
    ks: Sequence[int] = KS,
    iou_threshold: float = 0.5,
    seen: Iterable[Any] | None = None,
    per_predicate: bool = False,
) -> dict[str, Tensor]:
    """Compute every recall for every K.

    Args:
        preds: Predicted scenes, in any order, from a list or a stream. A true image without one scores 0.
        target: True scenes.
        protocol: ``vg`` averages over images and matches many to many; ``vrd`` pools and matches one to one.
        match: ``triplet`` compares both boxes, ``phrase`` their union.
        ks: How many predictions an image may make.
        iou_threshold: The minimum overlap of a match.
        seen: The training scenes, or their triplets of names. It adds the zero-shot keys.
        per_predicate: Add keys such as ``R@50/ride`` for each predicate in the truth.

    Returns:
        Fractions under keys such as ``R@50``, ``ngmR@100`` and ``F@20``.

    Example:
        >>> boxes, labels = [[0, 0, 9, 9], [5, 5, 20, 20]], ["person", "horse"]
        >>> truth = Scene("a", boxes, labels, relations=[(0, "ride", 1), (1, "under", 0)])
        >>> prediction = Scene("a", boxes, labels, relations=[(0, "ride", 1, 0.9)])
        >>> scene_graph_metrics([prediction], [truth])["R@50"].item()
        0.5
    """
    config = RecallConfig(protocol, match, tuple(ks), iou_threshold)
    target = tabulate_truth(target)
    predicates = Names(target.predicates.categories).spellings
    if seen is not None:
        seen = normalize_triplets(seen)
        check_names(seen.labels, target.labels.categories, "seen labels", allow_disjoint=True)
        check_names(seen.predicates, predicates, "seen predicates", allow_disjoint=True)
    chunks = check_conventions(align_scenes(preds, target), target)
    hits, total = count_scene_matches(chunks, config, predicates, seen)
    return compute_metrics(hits, total, config, predicates, seen is not None, per_predicate)


def recall(
    preds: Iterable[Scene],
    target: Sequence[Scene],
    k: int = 50,
    *,
    graph_constraint: bool = True,
    **rules: Any,
) -> Tensor:
    """Compute the recall.

    Args:
        preds: Predicted scenes.
        target: True scenes.
        k: How many predictions an image may make.
        graph_constraint: Keep only the best predicate of each ordered pair.
        **rules: ``protocol``, ``match`` and ``iou_threshold``, as for ``scene_graph_metrics``.

    Returns:
        ``R@k`` or ``ngR@k``, as a scalar.
    """
    return scene_graph_metrics(preds, target, ks=[k], **rules)[format_key("R", k, graph_constraint)]


def mean_recall(
    preds: Iterable[Scene],
    target: Sequence[Scene],
    k: int = 50,
    *,
    graph_constraint: bool = True,
    **rules: Any,
) -> Tensor:
    """Compute the mean of the recalls of the predicates in the truth.

    Args:
        preds: Predicted scenes.
        target: True scenes.
        k: How many predictions an image may make.
        graph_constraint: Keep only the best predicate of each ordered pair.
        **rules: ``protocol``, ``match`` and ``iou_threshold``, as for ``scene_graph_metrics``.

    Returns:
        ``mR@k`` or ``ngmR@k``, as a scalar.
    """
    return scene_graph_metrics(preds, target, ks=[k], **rules)[format_key("mR", k, graph_constraint)]


def zero_shot_recall(
    preds: Iterable[Scene],
    target: Sequence[Scene],
    k: int = 50,
    *,
    seen: Iterable[Any],
    graph_constraint: bool = True,
    **rules: Any,
) -> Tensor:
    """Compute the recall of the triplets that training never saw.

    Args:
        preds: Predicted scenes.
        target: True scenes.
        k: How many predictions an image may make.
        seen: The training scenes, or their triplets of names.
        graph_constraint: Keep only the best predicate of each ordered pair.
        **rules: ``protocol``, ``match`` and ``iou_threshold``, as for ``scene_graph_metrics``.

    Returns:
        ``zR@k`` or ``ngzR@k``, as a scalar.
    """
    return scene_graph_metrics(preds, target, ks=[k], seen=seen, **rules)[
        format_key("zR", k, graph_constraint)
    ]


def format_key(kind: str, k: int, graph_constraint: bool) -> str:
    """Name a metric.

    Args:
        kind: ``R``, ``mR`` or ``zR``.
        k: The number of predictions.
        graph_constraint: Whether it applies.

    Returns:
        A key such as ``ngR@50``.
    """
    return f"{'' if graph_constraint else 'ng'}{kind}@{k}"


def tabulate_truth(target: Sequence[Scene]) -> SceneTable:
    """Convert true scenes to a table, unless their file had its relations under an unknown key.

    Args:
        target: The scenes.

    Returns:
        Their table.
    """
    for scene in () if isinstance(target, SceneTable) else target:
        scene.require_key("relations")
    return SceneTable.from_scenes(target)


def count_scene_matches(
    chunks: Iterable[AlignedScenes],
    config: RecallConfig,
    predicates: Sequence[str],
    seen: Collection[NamedTriplet] | None,
) -> tuple[Tensor, Tensor]:
    """Compute ``count_matches`` of scenes, in chunks of flat batches.

    Args:
        chunks: From ``align_scenes``.
        config: The scoring settings.
        predicates: Every predicate in the truth, or none to skip the per-predicate sums.
        seen: The training triplets, or None.

    Returns:
        ``hits`` and ``total``.
    """
    hits, total = create_empty_state(config, len(predicates))
    for pred_chunk, target_chunk in chunks:
        object_ids, predicate_ids = Names(), Names(predicates)
        flat_target = FlatScenes.from_scenes(target_chunk, object_ids, predicate_ids, seen)
        if predicates and (missing := predicate_ids.spellings[len(predicates) :]):
            raise InputError(
                f"The truth has the predicates {format_names(missing)}. Add them to `predicates`."
            )
        flat_preds = FlatScenes.from_predictions(pred_chunk, object_ids, predicate_ids)
        chunk_hits, chunk_total = count_matches(flat_preds, flat_target, config, len(predicates))
        hits, total = hits + chunk_hits, total + chunk_total
    return hits, total


def align_scenes(preds: Iterable[Scene], target: Sequence[Scene]) -> Iterator[AlignedScenes]:
    """Pair predictions with their truth by image name.

    Args:
        preds: Predicted scenes, in any order.
        target: True scenes.

    Yields:
        Chunks of predictions with their truth, and finally the truth that has no predictions.
    """
    table, rows, matched_rows = tabulate_truth(target), dict[str, int](), set[int]()
    for row, image in enumerate(table.image_keys):
        if rows.setdefault(image, row) != row:
            raise MismatchError(f"{image!r} appears twice in the truth. Keep one scene an image.")

    def find_row(scene: Scene) -> int:
        if (row := rows.get(normalize_image_name(scene.image))) is None:
            raise MismatchError(
                f"There are predictions for {scene.image!r}, but no truth. "
                "Check that both are the same split and spell the image names alike."
            )
        if row in matched_rows:
            raise MismatchError(f"{scene.image!r} appears twice in the predictions. Keep one scene an image.")
        scene.require_key("relations")
        scene.require_key("relations[].score")
        check_size(scene, *table.sizes[row].tolist())
        matched_rows.add(row)
        return row

    stream = iter(preds)
    while chunk := list(islice(stream, IMAGE_CHUNK_SIZE)):
        truth = table.select(list(map(find_row, chunk)))
        yield SceneTable.from_scenes(chunk), truth
    if len(matched_rows) < len(table):
        yield table[:0], table.select([row for row in range(len(table)) if row not in matched_rows])
