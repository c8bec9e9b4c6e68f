"""Selecting the ordered pairs to score, unless the protocol specifies them."""

import torch
from torch import Tensor

from vrdgraph.errors import InputError
from vrdgraph.ops.chunking import split_by_image
from vrdgraph.ops.pairs import encode_pairs, enumerate_pairs, find_unique_pairs
from vrdgraph.ops.segments import enumerate_segments
from vrdgraph.parts.base import Pairs
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.objects import Objects


class AllPairs(Pairs):
    """Every ordered pair of different objects in an image."""

    def forward(self, objects: Objects, targets: FlatScenes | None) -> Tensor:
        return enumerate_pairs(objects.batch)


class AnnotatedPairs(AllPairs):
    """The pairs that the truth relates in training, and all pairs otherwise."""

    def forward(self, objects: Objects, targets: FlatScenes | None) -> Tensor:
        if targets is None:
            return super().forward(objects, targets)
        return find_unique_pairs(targets.pairs, len(objects))[0]


class SampledPairs(AllPairs):
    """A random sample of related and unrelated pairs in training, and all pairs otherwise.

    Args:
        max_pairs: The maximum number of pairs of an image.
        related_share: The maximum fraction of those that are related. Unrelated pairs fill the rest.
    """

    def __init__(self, max_pairs: int = 1024, related_share: float = 0.25) -> None:
        super().__init__()
        self.max_pairs, self.max_related = max_pairs, int(max_pairs * related_share)
        if not 1 <= self.max_related <= max_pairs:
            raise InputError(
                f"related_share must leave from 1 to all of max_pairs; got {related_share} of {max_pairs}."
            )

    def forward(self, objects: Objects, targets: FlatScenes | None) -> Tensor:
        if targets is None:
            return super().forward(objects, targets)
        candidates = (enumerate_pairs(objects.batch[x]) + x.start for x in split_by_image(objects.batch))
        return torch.cat([self._sample_pairs(pairs, objects, targets) for pairs in candidates], dim=1)

    def _sample_pairs(self, pairs: Tensor, objects: Objects, targets: FlatScenes) -> Tensor:
        pairs = pairs[:, torch.randperm(pairs.size(1), device=pairs.device)]
        is_related = torch.isin(encode_pairs(pairs, len(objects)), encode_pairs(targets.pairs, len(objects)))
        positives = _truncate_pairs(pairs[:, is_related], objects, self.max_related)
        return _truncate_pairs(torch.cat([positives, pairs[:, ~is_related]], dim=1), objects, self.max_pairs)


def _truncate_pairs(pairs: Tensor, objects: Objects, count: int) -> Tensor:
    """Keep each image's first ``count`` pairs."""
    return pairs[:, enumerate_segments(objects.batch[pairs[0]]) < count]
