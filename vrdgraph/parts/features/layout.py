"""Features from box geometry alone."""

from typing import Literal

import torch
from torch import Tensor, nn

from vrdgraph.errors import require_one_of
from vrdgraph.ops.geometry import (
    BOX_GEOMETRY_CHANNELS,
    PAIR_GEOMETRY_CHANNELS,
    compute_box_geometry,
    compute_extents,
    compute_pair_geometry,
)
from vrdgraph.parts.base import Channels, Features
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary


class Layout(Features):
    """Adds the features ``layout`` from each box, and optionally pair features from their relative geometry.

    Args:
        out_channels: The width of the object features, which are one fully connected layer.
        pair_channels: The width of the pair features, which are two layers; 0 for none.
        frame: What positions are relative to: the image, which must then be opened, or the extent of its
            objects.
    """

    independent_pairs = True

    def __init__(
        self,
        out_channels: int = 128,
        pair_channels: int = 256,
        frame: Literal["objects", "image"] = "objects",
    ) -> None:
        super().__init__()
        require_one_of("frame", frame, ("objects", "image"))
        self.out_channels, self.pair_channels = out_channels, pair_channels
        self.needs_pixels = frame == "image"

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.box_projection = nn.Linear(BOX_GEOMETRY_CHANNELS, self.out_channels)
        if width := self.pair_channels:
            self.pair_mlp = nn.Sequential(
                nn.Linear(2 * BOX_GEOMETRY_CHANNELS + PAIR_GEOMETRY_CHANNELS, width),
                nn.ReLU(),
                nn.Linear(width, width),
                nn.ReLU(),
            )
        return channels.with_features("layout", self.out_channels).with_pair_features(width)

    def forward(self, objects: Objects) -> Objects:
        return objects.with_features(
            "layout", self.box_projection(self._compute_box_geometry(objects)).relu()
        )

    def pair_features(self, objects: Objects, pairs: Tensor) -> Tensor | None:
        if not self.pair_channels:
            return None
        box_geometry = self._compute_box_geometry(objects)[pairs]  # [2, E, 11]
        return self.pair_mlp(torch.cat([*box_geometry, compute_pair_geometry(*objects.boxes[pairs])], dim=1))

    def _compute_box_geometry(self, objects: Objects) -> Tensor:
        if not self.needs_pixels:
            return compute_box_geometry(objects.boxes, compute_extents(objects.boxes, objects.batch))
        assert objects.images is not None
        return compute_box_geometry(objects.boxes, objects.images.sizes[objects.batch])
