"""Assigning detections to true objects, so that a model can train on detections."""

import torch
from torch import Tensor

from vrdgraph.ops.boxes import iou
from vrdgraph.ops.segments import argsort_segments, enumerate_segments, match_keys

MATCH_IOU = 0.5


def match_boxes(
    boxes: Tensor, labels: Tensor, batch: Tensor, true_boxes: Tensor, true_labels: Tensor, true_batch: Tensor
) -> Tensor:
    """Match each detection to the true boxes that it overlaps with an IoU of at least ``MATCH_IOU``.

    Only the true boxes that share the label of its best-overlapping one are kept.

    Args:
        boxes: ``[N, 4]`` the detections.
        labels: ``[N]`` their labels, which break ties between true boxes that coincide.
        batch: ``[N]`` their images.
        true_boxes: ``[T, 4]``.
        true_labels: ``[T]``.
        true_batch: ``[T]``.

    Returns:
        ``[2, M]`` detection indices and true indices.
    """
    index, true_index = match_keys(batch, true_batch)
    overlap = iou(boxes[index], true_boxes[true_index])
    order = argsort_segments(index, overlap + 1e-6 * (labels[index] == true_labels[true_index]))
    order = order[overlap[order] >= MATCH_IOU]
    index, true_index = index[order], true_index[order]
    best_row = torch.arange(len(index), device=index.device) - enumerate_segments(index)
    return torch.stack([index, true_index])[:, true_labels[true_index] == true_labels[true_index[best_row]]]


def map_relations(true_pairs: Tensor, matches: Tensor) -> tuple[Tensor, Tensor]:
    """Copy each true relation to all pairs of different detections that match its subject and object.

    Args:
        true_pairs: ``[2, E]`` indices of true boxes.
        matches: ``[2, M]`` from ``match_boxes``.

    Returns:
        ``[2, K]`` pairs of detections, and ``[K]`` the index of the true relation of each.
    """
    index, true_index = matches
    relations, subject_matches = match_keys(true_pairs[0], true_index)
    rows, object_matches = match_keys(true_pairs[1, relations], true_index)
    pairs = torch.stack([index[subject_matches[rows]], index[object_matches]])
    is_distinct = pairs[0] != pairs[1]
    return pairs[:, is_distinct], relations[rows][is_distinct]
