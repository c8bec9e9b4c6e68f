"""Selecting the few relations of a scene that are printed or drawn, without near-duplicates."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, partial

import torch

from vrdgraph.ops.boxes import compute_intersection, compute_sizes, compute_union, iou
from vrdgraph.structures.names import normalize_name
from vrdgraph.structures.scene_like import SceneLike
from vrdgraph.utils.text import escape_control_characters

MAX_SHOWN_PAIRS = 8  # more are hard to read, in a list or as arrows
# Two boxes are duplicates if they share a label and this fraction of the smaller box, or have this IoU.
SAME_LABEL_OVERLAP, ANY_LABEL_IOU = 0.7, 0.85
MIN_RELATIVE_SIZE = 0.15  # of a pair's union box, relative to the largest coordinate in the scene
MIN_RELATIVE_SCORE = 0.15  # of a relation's probability, relative to the highest
Edges = dict[tuple[int, int], list[int]]  # the relation indices of each subject and object


def select_relations(scene: SceneLike, top: int) -> Edges:
    """Select the best pairs of a scene.

    A true scene keeps all predicates of its first pairs. A prediction keeps one predicate for any two objects
    and their duplicates: "shirt on man" is dropped after "man wear shirt". Small pairs and improbable
    relations are dropped too.

    Args:
        scene: A true or a predicted scene.
        top: The maximum number of pairs.

    Returns:
        The pairs, best first.
    """
    edges: Edges = {}
    for relation in scene.ranked().tolist():
        subject, object_ = scene.pairs[:, relation].tolist()
        edges.setdefault((subject, object_), []).append(relation)
    if scene.relation_scores is None:
        return dict(list(edges.items())[:top])

    find_duplicates, scores = cache(partial(_find_duplicates, scene)), scene.relation_scores
    unions = compute_union(*torch.tensor(scene.boxes)[torch.tensor(list(edges)).T])
    sizes, min_size = compute_sizes(unions).amax(dim=1).tolist(), MIN_RELATIVE_SIZE * scene.boxes.max()
    large_pairs = [pair for pair, size in zip(edges, sizes, strict=True) if size >= min_size]
    candidates = [(s, o) for s, o in large_pairs if s == o or o not in find_duplicates(s)] or list(edges)
    are_probabilities = 0 <= scores.min() <= scores.max() <= 1
    min_score = MIN_RELATIVE_SCORE * scores[edges[candidates[0]][0]] if are_probabilities else scores.min()

    selected: Edges = {}
    for s, o in candidates:
        if len(selected) == top or scores[edges[s, o][0]] < min_score:
            break
        earlier_pairs = (x for pair in selected for x in (pair, pair[::-1]))
        if not any(a in find_duplicates(s) and b in find_duplicates(o) for a, b in earlier_pairs):
            selected[s, o] = edges[s, o][:1]
    return selected


def get_nodes(edges: Edges) -> list[int]:
    """List the objects that take part in some pairs.

    Args:
        edges: The pairs.

    Returns:
        Sorted object indices.
    """
    return sorted({i for pair in edges for i in pair})


def number_labels(labels: list[str], nodes: Iterable[int]) -> dict[int, str]:
    """Give objects unique display names.

    Args:
        labels: A scene's labels.
        nodes: The indices of the objects to name.

    Returns:
        Each one's label, followed by a number if several share it.
    """
    keys = {i: normalize_name(labels[i]) for i in nodes}
    totals, counts, names = Counter(keys.values()), Counter[str](), {}
    for i, key in keys.items():
        counts[key] += 1
        names[i] = f"{labels[i]} {counts[key]}" if totals[key] > 1 else labels[i]
    return names


def format_summary(scene: SceneLike, top: int) -> str:
    """Format a scene for a terminal.

    Args:
        scene: A true or a predicted scene.
        top: The maximum number of pairs.

    Returns:
        A line for the image, and one for each selected relation or, if there is none, for each object.
    """
    edges, scores = select_relations(scene, top), scene.relation_scores
    names = number_labels(scene.labels, get_nodes(edges))
    rows = [(f"{names[s]} - {scene.predicates[r]} - {names[o]}", r) for (s, o), x in edges.items() for r in x]
    if not edges:
        rows, scores = [(label, i) for i, label in enumerate(scene.labels[:top])], scene.object_scores
    lines = [f"  {text}" if scores is None else f"{scores[i]:6.2f}  {text}" for text, i in rows]
    if scores is None and len(rows) < len(scene.predicates or scene.labels):
        lines.append("  ...")
    return "\n".join(map(escape_control_characters, [f"{scene.image}: {len(scene.labels)} objects", *lines]))


def _find_duplicates(scene: SceneLike, index: int) -> set[int]:
    boxes, label = torch.tensor(scene.boxes), normalize_name(scene.labels[index])
    areas = compute_sizes(boxes).prod(dim=1)
    overlaps = compute_intersection(boxes, boxes[index]) / areas.minimum(areas[index])
    has_label = torch.tensor([normalize_name(other) == label for other in scene.labels])
    is_duplicate = (has_label & (overlaps >= SAME_LABEL_OVERLAP)) | (
        iou(boxes, boxes[index]) >= ANY_LABEL_IOU
    )
    return set(is_duplicate.nonzero()[:, 0].tolist())
