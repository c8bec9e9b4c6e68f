"""Features from the pixels of each box, by a backbone that does not train."""

from collections.abc import Hashable

import torch
from torch import Tensor, nn

from vrdgraph.nn.backbone import Backbone, parse_image_size
from vrdgraph.nn.cache_key import get_cache_key
from vrdgraph.ops.roi import pool_regions
from vrdgraph.parts.base import Channels, Features
from vrdgraph.structures.images import Images
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary

IMAGE_CHUNK_SIZE = 2  # on a CPU, where larger chunks overflow the caches
ENTRY_BYTES = 1024  # the overhead of a cache entry


class FrozenAppearance(Features):
    """Adds the features ``appearance``: each box, pooled from a frozen pretrained backbone.

    It does no work for each pair, and training decodes and encodes an image once, until its cache is full.

    Args:
        backbone: A timm model's name.
        stage: Which of its feature maps to use. -3 has stride 8 in ResNets.
        image_size: The height and width, or one side for both, to which images are stretched.
        pool_size: The side of a pooled region.
        out_channels: The width of the features, which are one fully connected layer.
        dropout: The dropout probability of the pooled values.
        hidden: The probability that training zeroes an object's appearance, which reduces overfitting.
        cache_gb: The maximum CPU memory for the pooled regions of training and validation images.
    """

    needs_pixels = caches_pixels = True

    def __init__(
        self,
        backbone: str = "resnet18.a1_in1k",
        *,
        stage: int = -3,
        image_size: int | tuple[int, int] = (384, 512),
        pool_size: int = 3,
        out_channels: int = 64,
        dropout: float = 0.3,
        hidden: float = 0.8,
        cache_gb: float = 4.0,
    ) -> None:
        super().__init__()
        self.name, self.stage, self.pool_size = backbone, stage, pool_size
        self.image_size = parse_image_size(image_size)
        self.out_channels, self.cache_gb = out_channels, cache_gb
        self.dropout, self.hidden = dropout, hidden

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.backbone = Backbone(self.name, (self.stage,), self.image_size, 0, True).requires_grad_(False)
        width = self.backbone.channels[0] * self.pool_size**2
        self.projection = nn.Sequential(
            nn.LayerNorm(width),
            nn.Dropout(self.dropout),
            nn.Linear(width, self.out_channels),
            nn.ReLU(),
            nn.Dropout1d(self.hidden),  # drops whole rows
        )
        self._cache: dict[Hashable, Tensor] = {}
        self._cache_state: Hashable = None
        self._cached_bytes = 0
        return channels.with_features("appearance", self.out_channels)

    def load_pretrained(self) -> None:
        self.backbone.load_pretrained()

    def forward(self, objects: Objects) -> Objects:
        images = self.require_images(objects)
        pool = self._pool_with_cache if images.keys else self._pool_regions
        return objects.with_features(
            "appearance", self.projection(pool(images, objects.boxes, objects.batch))
        )

    def _pool_regions(self, images: Images, boxes: Tensor, batch: Tensor) -> Tensor:
        """``[N, channels * pool_size**2]`` from ``[N, 4]`` boxes in the images ``batch``."""
        pixels = images.stretched(self.image_size)
        chunk_size = IMAGE_CHUNK_SIZE if pixels.is_cpu else pixels.size(0)
        maps = torch.cat([self.backbone(x)[0] for x in pixels.split(chunk_size)])
        return pool_regions(maps, boxes, batch, images.sizes, self.pool_size).flatten(1)

    def _pool_with_cache(self, images: Images, boxes: Tensor, batch: Tensor) -> Tensor:
        """The same through the cache, whose key is a file, its size in the boxes' units, and its boxes."""
        assert images.keys
        if (state := (get_cache_key(self.backbone), self.image_size)) != self._cache_state:
            self._cache, self._cache_state, self._cached_bytes = {}, state, 0
        counts = batch.bincount(minlength=len(images.keys))
        image_boxes = boxes.cpu().split(counts.tolist())
        columns = zip(images.keys, images.sizes.tolist(), image_boxes, strict=True)
        keys = [(file, *size, x.numpy().tobytes()) for file, size, x in columns]
        pooled = {key: self._cache[key] for key in keys if key in self._cache}
        if misses := {key: row for row, key in enumerate(keys) if key not in pooled}:
            rows = list(misses.values())
            missing_boxes = torch.cat([image_boxes[row] for row in rows]).to(boxes)
            computed = self._pool_regions(
                images.select(rows), missing_boxes, torch.repeat_interleave(counts[rows])
            )
            for key, x in zip(misses, computed.cpu().split(counts[rows].tolist()), strict=True):
                pooled[key] = x
                if self._cached_bytes + x.nbytes + ENTRY_BYTES <= self.cache_gb * 2**30:
                    self._cache[key] = x.clone()
                    self._cached_bytes += x.nbytes + ENTRY_BYTES
        return torch.cat([pooled[key] for key in keys]).to(boxes.device)
