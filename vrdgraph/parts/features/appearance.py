"""Features from pixels (Cui et al., 2018, section 3.2)."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from vrdgraph.errors import InputError
from vrdgraph.nn.backbone import Backbone, parse_image_size
from vrdgraph.ops.boxes import compute_sizes, compute_union
from vrdgraph.ops.segments import find_unique_rows
from vrdgraph.parts.base import Channels, Features
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary


class Appearance(Features):
    """Adds the features ``appearance`` from each box, and pair features from each pair's union box.

    Each region is RoI-pooled from the backbone's map and passes the same two fully connected layers.

    Args:
        backbone: A timm model's name, or "detector" to pool by RoIAlign from the detector's feature maps.
            The four arguments after ``masked`` then have no effect.
        masked: Give each union twice, with all but the subject and all but the object set to zero (CDDN),
            and not once, whole (KVCD).
        pretrained: Start from its published weights, and keep its batch normalisation statistics.
        stage: Which of its feature maps to use. -2 has stride 16 in ResNets, and is VGG's last convolution.
        frozen_layers: How many of a pretrained backbone's first convolutions are frozen.
        image_size: The height and width, or one side for both, to which images are stretched.
        pool_size: The side of a pooled region.
        out_channels: The width of the two layers. At 4096, with pool size 7, they start as VGG's own.
    """

    needs_pixels = independent_pairs = True

    def __init__(
        self,
        backbone: str = "vgg16.tv_in1k",
        *,
        masked: bool = True,
        pretrained: bool = True,
        stage: int = -2,
        frozen_layers: int = 5,
        image_size: int | tuple[int, int] = (600, 800),
        pool_size: int = 7,
        out_channels: int = 4096,
    ) -> None:
        super().__init__()
        self.name, self.stage, self.frozen_layers = backbone, stage, frozen_layers
        self.uses_pyramid = backbone == "detector"
        self.pretrained = pretrained and not self.uses_pyramid
        self.masked = masked
        self.image_size, self.pool_size, self.out_channels = (
            parse_image_size(image_size),
            pool_size,
            out_channels,
        )

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        in_channels = channels.pyramid
        if not self.uses_pyramid:
            self.backbone = Backbone(
                self.name, (self.stage,), self.image_size, self.frozen_layers, self.pretrained
            )
            (in_channels,) = self.backbone.channels
            channels = channels.with_map("appearance", in_channels)
        elif not in_channels:
            raise InputError(
                "The backbone 'detector' needs a detector that shares its feature maps. Set detector to "
                "vrdgraph.parts.FasterRCNN, or backbone to a timm model's name, or to null for no pixels."
            )
        self.fc1 = nn.Linear(in_channels * self.pool_size**2, self.out_channels)
        self.fc2 = nn.Linear(self.out_channels, self.out_channels)
        channels = channels.with_features("appearance", self.out_channels)
        return channels.with_pair_features((1 + self.masked) * self.out_channels)

    def forward(self, objects: Objects) -> Objects:
        images = self.require_images(objects)
        if not self.uses_pyramid:
            (maps,) = self.backbone(images.stretched(self.image_size))
            objects = objects.with_map("appearance", maps.float())  # cast once, for every chunk of pairs
        return objects.with_features(
            "appearance", self._embed_regions(self._pool_regions(objects, objects.boxes, objects.batch))
        )

    def pair_features(self, objects: Objects, pairs: Tensor) -> Tensor:
        # (i, j) and (j, i) have the same union, as have a box's pairs with all that lie inside it.
        regions = torch.cat([objects.batch[pairs[0], None], compute_union(*objects.boxes[pairs])], dim=1)
        regions, union_index = find_unique_rows(regions)
        pooled = self._pool_regions(objects, regions[:, 1:], regions[:, 0].long())
        if not self.masked:
            return self._embed_regions(pooled).index_select(0, union_index)
        # A view is a union with all but one of its objects masked. The reverse pair has the same two.
        views, rows = find_unique_rows(
            torch.stack([union_index.repeat_interleave(2), pairs.T.flatten()], dim=1)
        )
        masks = compute_masks(objects.boxes[views[:, 1]], regions[views[:, 0], 1:], self.pool_size)
        features = self.fc2(self._apply_masked_fc1(pooled, views[:, 0], masks).relu()).relu()
        return features.index_select(0, rows).view(-1, 2 * self.out_channels)

    def load_pretrained(self) -> None:
        if self.pretrained:
            self.backbone.load_pretrained()
        if self._has_vgg_layers:
            import timm

            head = timm.create_model(self.backbone.name, pretrained=True).get_submodule("pre_logits")
            for layer, timm_name in zip((self.fc1, self.fc2), ("fc1", "fc2"), strict=True):
                weights = head.get_submodule(timm_name).state_dict()  # timm stores them as convolutions
                layer.load_state_dict({**weights, "weight": weights["weight"].permute(0, 2, 3, 1).flatten(1)})

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        if self.pretrained:
            yield from self.backbone.parameters()
        if self._has_vgg_layers:
            yield from (*self.fc1.parameters(), *self.fc2.parameters())

    @property
    def _has_vgg_layers(self) -> bool:
        is_vgg = self.pretrained and self.backbone.name.startswith("vgg") and self.stage in (-1, -2)
        return is_vgg and self.fc1.weight.shape == (4096, 512 * 7 * 7)

    def _apply_masked_fc1(self, pooled: Tensor, union_index: Tensor, masks: Tensor) -> Tensor:
        """``fc1`` of ``pooled[unions]`` times ``[V, side, side]`` masks, without the cells that are 0."""
        masks, by_cell = masks.flatten(1).T, pooled.flatten(2).permute(2, 0, 1).contiguous()  # cells first
        cells, views = masks.nonzero().unbind(dim=1)
        counts = cells.bincount(minlength=len(masks)).tolist()
        weights = self.fc1.weight.split(pooled.size(1), dim=1)
        total = self.fc1.bias.repeat(len(union_index), 1)
        for x, mask, weight, rows in zip(by_cell, masks, weights, views.split(counts), strict=True):
            term = nn.functional.linear(x.index_select(0, union_index[rows]) * mask[rows, None], weight)
            total.index_add_(0, rows, term.to(total.dtype))
        return total

    def _pool_regions(self, objects: Objects, boxes: Tensor, batch: Tensor) -> Tensor:
        """``[R, channels, pool_size, pool_size]`` from ``[R, 4]`` boxes in the images ``batch``."""
        if self.uses_pyramid:
            assert objects.pyramid is not None
            return objects.pyramid.pool(boxes, batch, self.pool_size)
        return objects.pool_map("appearance", boxes, batch, self.pool_size, "max")

    def _embed_regions(self, pooled: Tensor) -> Tensor:
        # Cell-major order, so that each cell has a contiguous block of fc1's weights.
        return self.fc2(self.fc1(pooled.permute(0, 2, 3, 1).flatten(1)).relu()).relu()


def compute_masks(boxes: Tensor, frames: Tensor, side: int) -> Tensor:
    """Compute each box's pixel mask, averaged over the cells of a grid, so that a small box does not vanish.

    Args:
        boxes: ``[..., 4]``.
        frames: ``[..., 4]`` the regions that the grids span.
        side: The number of cells on a side.

    Returns:
        ``[..., side, side]`` the covered fraction of each cell.
    """
    cell = compute_sizes(frames) / side  # [..., 2]
    start, end = (boxes[..., :2] - frames[..., :2]) / cell, (boxes[..., 2:] + 1 - frames[..., :2]) / cell
    edges = torch.arange(side, device=boxes.device)
    x, y = ((end[..., None] - edges).clamp(0, 1) - (start[..., None] - edges).clamp(0, 1)).unbind(dim=-2)
    return y[..., :, None] * x[..., None, :]
