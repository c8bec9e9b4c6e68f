"""A detector's feature pyramid, from which later parts pool regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor, nn

from vrdgraph.ops.roi import pool_pyramid
from vrdgraph.structures.base import Columns


@dataclass
class Pyramid(Columns):
    """Feature maps of ``B`` resized images, at strides that double from one level to the next.

    Attributes:
        levels: ``[B, channels, h, w]`` float32 maps by stride, finest first.
        scales: ``[B, 2]`` the factors from a box's x and y to the resized image's.
        sizes: ``[B, 2]`` the resized images' width and height.
    """

    levels: dict[int, Tensor]
    scales: Tensor
    sizes: Tensor

    @classmethod
    def concatenate(cls, items: Sequence[Self]) -> Self:
        def pad_level(maps: Tensor, stride: int) -> Tensor:
            height, width = (max(item.levels[stride].size(dim) for item in items) for dim in (2, 3))
            padding = (0, width - maps.size(3), 0, height - maps.size(2))
            # RoIAlign replicates a map's border, so this padding does not change any pooled region.
            return (nn.functional.pad(maps, padding, "replicate") if any(padding) else maps).contiguous()

        padded = [
            replace(x, levels={key: pad_level(maps, key) for key, maps in x.levels.items()}) for x in items
        ]
        return super().concatenate(padded)

    def pool(self, boxes: Tensor, batch: Tensor, output_size: int) -> Tensor:
        """Pool each box by RoIAlign, from the level that suits its size.

        Args:
            boxes: ``[R, 4]`` in the pixels of the original images.
            batch: ``[R]`` each box's image.
            output_size: The side of a pooled region.

        Returns:
            ``[R, channels, output_size, output_size]``.
        """
        return pool_pyramid(self.levels, boxes, batch, self.scales, self.sizes, output_size)
