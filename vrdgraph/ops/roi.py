"""RoI pooling. Every function takes boxes in the pixels of the original images."""

from typing import Literal

import torch
from torch import Tensor


def pool_regions(
    maps: Tensor,
    boxes: Tensor,
    batch: Tensor,
    image_sizes: Tensor,
    output_size: int,
    mode: Literal["average", "max"] = "average",
) -> Tensor:
    """Pool boxes from feature maps that each span a whole image.

    Args:
        maps: ``[B, channels, h, w]``.
        boxes: ``[R, 4]``; what lies outside the image is cut off.
        batch: ``[R]`` each box's image.
        image_sizes: ``[B, 2]`` width and height.
        output_size: The side of a pooled region.
        mode: ``average`` is RoIAlign. ``max`` is RoIPool over the cells that the box touches.

    Returns:
        ``[R, channels, output_size, output_size]`` float32.
    """
    from torchvision.ops import roi_align, roi_pool  # slow to import, and models without pixels need neither

    sizes = image_sizes[batch].repeat(1, 2)
    map_size = boxes.new_tensor([maps.size(3), maps.size(2)]).repeat(2)
    with torch.autocast(maps.device.type, enabled=False):  # the CPU has no half-precision kernel
        if mode == "max":
            cells = (boxes / sizes * map_size).floor().clamp(min=0).minimum(map_size - 1)
            return roi_pool(maps.float(), torch.cat([batch[:, None], cells], dim=1), output_size)
        edges = torch.cat([boxes[:, :2], boxes[:, 2:] + 1], dim=1)  # x2 and y2 are inclusive
        rois = torch.cat([batch[:, None], (edges / sizes).clamp(0, 1) * map_size], dim=1)
        return roi_align(maps.float(), rois, output_size, aligned=True)


def pool_pyramid(
    levels: dict[int, Tensor],
    boxes: Tensor,
    batch: Tensor,
    scales: Tensor,
    resized_sizes: Tensor,
    output_size: int,
) -> Tensor:
    """Pool boxes from a feature pyramid, exactly as torchvision's Faster R-CNN does.

    Args:
        levels: ``[B, channels, h, w]`` float32 maps by stride, finest first.
        boxes: ``[R, 4]``.
        batch: ``[R]`` each box's image.
        scales: ``[B, 2]`` the factors by which each image's width and height were resized.
        resized_sizes: ``[B, 2]`` the width and height after resizing.
        output_size: The side of a pooled region.

    Returns:
        ``[R, channels, output_size, output_size]`` float32.
    """
    from torchvision.ops import MultiScaleRoIAlign

    boxes = (boxes * scales[batch].repeat(1, 2)).clamp(min=0).minimum(resized_sizes[batch].repeat(1, 2))
    stride, finest = next(iter(levels.items()))
    padded_size = (finest.size(2) * stride, finest.size(3) * stride)  # torchvision infers the strides from it
    maps, order = {str(key): x for key, x in levels.items()}, batch.argsort(stable=True)
    image_boxes = list(boxes[order].split(batch.bincount(minlength=len(finest)).tolist()))
    with torch.autocast(boxes.device.type, enabled=False):  # the CPU has no half-precision kernel
        pooled = MultiScaleRoIAlign(list(maps), output_size, 2)(maps, image_boxes, [padded_size])
    return pooled if (batch.diff() >= 0).all() else pooled[order.argsort()]
