"""Elementwise geometry of boxes, which are x1, y1, x2, y2 in pixels.

As in both recall protocols, x2 and y2 are inclusive: a box is ``x2 - x1 + 1`` wide.
"""

import torch
from torch import Tensor


def compute_union(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Compute the smallest box that encloses both boxes.

    Args:
        boxes1: ``[..., 4]``.
        boxes2: ``[..., 4]``.

    Returns:
        ``[..., 4]``.
    """
    return torch.cat([boxes1[..., :2].minimum(boxes2[..., :2]), boxes1[..., 2:].maximum(boxes2[..., 2:])], -1)


def compute_centers(boxes: Tensor) -> Tensor:
    """Compute the centre points.

    Args:
        boxes: ``[..., 4]``.

    Returns:
        ``[..., 2]`` x and y.
    """
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_sizes(boxes: Tensor) -> Tensor:
    """Compute the inclusive sizes, which are at least 1.

    Args:
        boxes: ``[..., 4]``.

    Returns:
        ``[..., 2]`` width and height.
    """
    return boxes[..., 2:] - boxes[..., :2] + 1


def compute_intersection(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Compute the area that both boxes cover.

    Args:
        boxes1: ``[..., 4]``.
        boxes2: ``[..., 4]``.

    Returns:
        ``[...]`` areas in pixels.
    """
    return _compute_area(boxes1[..., :2].maximum(boxes2[..., :2]), boxes1[..., 2:].minimum(boxes2[..., 2:]))


def iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Compute the intersection over union.

    Args:
        boxes1: ``[..., 4]``.
        boxes2: ``[..., 4]``.

    Returns:
        ``[...]`` values from 0 to 1.
    """
    intersection = compute_intersection(boxes1, boxes2)
    area1, area2 = (_compute_area(boxes[..., :2], boxes[..., 2:]) for boxes in (boxes1, boxes2))
    return intersection / (area1 + area2 - intersection)


def _compute_area(top_left: Tensor, bottom_right: Tensor) -> Tensor:
    width, height = (bottom_right - top_left + 1).clamp(min=0).unbind(dim=-1)
    return width * height
