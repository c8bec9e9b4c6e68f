"""Geometric input features of boxes and of pairs of boxes, scaled to about zero mean and unit variance."""

import torch
from torch import Tensor

from vrdgraph.ops.boxes import compute_centers, compute_sizes, compute_union

BOX_GEOMETRY_CHANNELS, PAIR_GEOMETRY_CHANNELS = 11, 21


def compute_extents(boxes: Tensor, batch: Tensor) -> Tensor:
    """Estimate the image sizes from the boxes alone.

    Args:
        boxes: ``[N, 4]``.
        batch: ``[N]`` each box's image.

    Returns:
        ``[N, 2]`` for each box, the largest x and y that a box of its image reaches.
    """
    corners, images = boxes[:, 2:] + 1, batch.unique(return_inverse=True)[1]
    return torch.ones_like(corners).scatter_reduce(0, images[:, None].expand(-1, 2), corners, "amax")[images]


def compute_box_geometry(boxes: Tensor, image_sizes: Tensor) -> Tensor:
    """Describe each box relative to its image.

    Args:
        boxes: ``[N, 4]``.
        image_sizes: ``[N, 2]`` the width and height of each box's image.

    Returns:
        ``[N, 11]`` the corners, centre, size, log size and log aspect ratio.
    """
    start, size = boxes[:, :2] / image_sizes, compute_sizes(boxes) / image_sizes
    coordinates = torch.cat([start, start + size, start + size / 2, size], dim=1)
    return torch.cat([4 * coordinates - 2, size.log() + 2, compute_sizes(boxes).log().diff()], dim=1)


def compute_pair_geometry(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Describe the relative position of two boxes, invariantly to translation and scale.

    Args:
        boxes1: ``[E, 4]`` the subjects.
        boxes2: ``[E, 4]`` the objects.

    Returns:
        ``[E, 21]`` the corners within the union, overlaps, offsets, gaps and log size ratios.
    """
    union, size1, size2 = compute_union(boxes1, boxes2), compute_sizes(boxes1), compute_sizes(boxes2)
    origin, union_size = union[:, :2].repeat(1, 4), compute_sizes(union)
    corners = (torch.cat([boxes1, boxes2], dim=1) - origin) / union_size.repeat(1, 4)
    offset = compute_centers(boxes1) - compute_centers(boxes2)
    gap = boxes1[:, :2].maximum(boxes2[:, :2]) - boxes1[:, 2:].minimum(boxes2[:, 2:]) - 1  # < 0 for overlap
    intersection = (-gap).clamp(min=0).prod(dim=1, keepdim=True)
    area1, area2 = size1.prod(dim=1, keepdim=True), size2.prod(dim=1, keepdim=True)
    overlaps = intersection / torch.cat([area1, area2, area1 + area2 - intersection], dim=1)
    distances = [
        (x / unit).asinh() for x, unit in ((offset, size1), (offset, size2), (gap, size1.minimum(size2)))
    ]
    log_ratios = [(size1 / size2).log(), (area1 / area2).log() / 2, union_size.log().diff()]
    return torch.cat([4 * corners - 2, 3 * overlaps, *distances, *log_ratios], dim=1)
