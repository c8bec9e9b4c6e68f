"""Matching predictions to the truth. The rank of each match gives the recall at every K."""

from typing import Literal

import torch
from torch import Tensor

from vrdgraph.ops.boxes import compute_union, iou
from vrdgraph.ops.pairs import encode_pairs
from vrdgraph.ops.segments import argsort_segments, enumerate_segments, match_keys
from vrdgraph.structures.flat import FlatScenes

Match = Literal["triplet", "phrase"]


def compute_match_ranks(
    preds: FlatScenes, target: FlatScenes, *, top: int, one_to_one: bool, match: Match, iou_threshold: float
) -> Tensor:
    """Find the best-ranked prediction that matches each true relation.

    Args:
        preds: The predictions.
        target: ``E`` true relations in the same images.
        top: The number of predictions of an image to consider.
        one_to_one: Whether a prediction can match only one true relation.
        match: ``triplet`` compares both boxes, ``phrase`` their union.
        iou_threshold: The minimum overlap.

    Returns:
        ``[2, E]`` ranks from 0, or ``top`` for no match. Row 0 ranks each ordered pair's best predicate only
        (the graph constraint), and row 1 ranks all.
    """
    match_ranks = target.predicates.new_full((2, len(target.predicates)), top)
    if not len(preds.predicates) or not len(target.predicates):
        return match_ranks
    images = preds.relation_batch
    scores = torch.zeros_like(images) if preds.relation_scores is None else preds.relation_scores
    order = argsort_segments(images, scores)
    is_best = enumerate_segments(encode_pairs(preds.pairs, len(preds.labels))[order]) == 0
    pred_keys, true_keys = _compute_name_keys(preds, target)

    for row, ranked in enumerate((order[is_best], order)):
        ranks = enumerate_segments(images[ranked])
        ranked, ranks = ranked[ranks < top], ranks[ranks < top]
        # Candidates: a prediction and a truth with the same image and names, whose boxes overlap.
        pred, true = match_keys(pred_keys[ranked], true_keys)
        overlap = _compute_overlap(
            preds.boxes[preds.pairs[:, ranked[pred]]], target.boxes[target.pairs[:, true]], match
        )
        is_match = overlap >= iou_threshold
        pred, true, overlap = pred[is_match], true[is_match], overlap[is_match]
        if one_to_one:
            pred, true = _assign_greedily(pred, true, overlap)
        match_ranks[row].scatter_reduce_(0, true, ranks[pred], "amin")
    return match_ranks


def _compute_name_keys(preds: FlatScenes, target: FlatScenes) -> list[Tensor]:
    """For each side, ``[E]`` integers that are equal where the image and all three names are."""
    num_labels = preds.labels.max().maximum(target.labels.max()) + 1
    num_predicates = preds.predicates.max().maximum(target.predicates.max()) + 1
    keys = []
    for scenes in (preds, target):
        subjects, objects = scenes.labels[scenes.pairs]
        pair = (scenes.relation_batch * num_labels + subjects) * num_labels + objects
        keys.append(pair * num_predicates + scenes.predicates)
    return keys


def _compute_overlap(pred: Tensor, true: Tensor, match: Match) -> Tensor:
    """``[M]`` from two ``[2, M, 4]`` stacks of subject and object boxes."""
    if match == "phrase":
        return iou(compute_union(*pred), compute_union(*true))
    return iou(pred, true).amin(dim=0)


def _assign_greedily(pred: Tensor, true: Tensor, overlap: Tensor) -> tuple[Tensor, Tensor]:
    """Greedily assign each prediction, in rank order, the unmatched truth with the best overlap.

    A candidate that is first for both its prediction and its truth would be chosen sequentially too, so each
    iteration accepts all such candidates in all images. Only conflicts need another iteration.
    """
    order = argsort_segments(pred, overlap)
    pred, true = pred[order], true[order]
    is_accepted = torch.zeros_like(pred, dtype=torch.bool)
    pending = torch.arange(len(pred), device=pred.device)
    while len(pending):
        p, t = pred[pending], true[pending]
        is_first = (enumerate_segments(p) == 0) & (enumerate_segments(t) == 0)
        is_accepted[pending[is_first]] = True
        pending = pending[~(torch.isin(p, p[is_first]) | torch.isin(t, t[is_first]))]
    return pred[is_accepted], true[is_accepted]
