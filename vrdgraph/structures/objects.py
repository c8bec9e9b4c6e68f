"""The objects of a batch, which the parts pass on from one to the next."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor

from vrdgraph.errors import InputError
from vrdgraph.ops.assignment import map_relations, match_boxes
from vrdgraph.ops.ranking import select_top_relations
from vrdgraph.ops.roi import pool_regions
from vrdgraph.structures.base import SHARED, Columns
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.images import Images
from vrdgraph.structures.pyramid import Pyramid


@dataclass
class Objects(Columns):
    """The ``N`` objects of a batch, with the named features that the parts have computed so far.

    Attributes:
        boxes: ``[N, 4]`` x1, y1, x2, y2 in pixels.
        labels: ``[N]`` class ids. Those from ``C`` up are outside the vocabulary.
        scores: ``[N]`` the detector's confidences.
        batch: ``[N]`` each object's image, sorted.
        images: The pixels, if a part needs them.
        label_logits: ``[N, C + 1]`` with the background last; None if the labels were given.
        label_mix: ``[C + 1]`` class weights whose average embedding replaces every label's.
        new_vectors: As in ``Inputs``.
        pyramid: The detector's feature maps.
        features: ``[N, channels]`` tensors by name.
        maps: ``[B, channels, h, w]`` feature maps by name, each of which spans its whole image.
        targets: In training, the truth with a row for each object; otherwise None.
        losses: The scalars from ``add_loss``. All copies of a batch's objects share this dict.
    """

    boxes: Tensor
    labels: Tensor
    scores: Tensor
    batch: Tensor
    images: Images | None = field(default=None, metadata=SHARED)
    label_logits: Tensor | None = None
    label_mix: Tensor | None = field(default=None, metadata=SHARED)
    new_vectors: Tensor | None = field(default=None, metadata=SHARED)
    pyramid: Pyramid | None = field(default=None, metadata=SHARED)
    features: dict[str, Tensor] = field(default_factory=dict)
    maps: dict[str, Tensor] = field(default_factory=dict, metadata=SHARED)
    targets: FlatScenes | None = field(default=None, metadata=SHARED)
    losses: dict[str, Tensor] = field(default_factory=dict, metadata=SHARED)

    def __len__(self) -> int:
        return len(self.boxes)

    @classmethod
    def from_flat_scenes(cls, scenes: FlatScenes) -> Self:
        """Take the objects of scenes.

        Args:
            scenes: ``N`` objects. Their relations are ignored.

        Returns:
            The objects, without features.
        """
        return cls(scenes.boxes, scenes.labels, scenes.object_scores, scenes.batch)

    def to_flat_scenes(self, pairs: Tensor, predicates: Tensor, **fields: Any) -> FlatScenes:
        """Combine the objects with relations.

        Args:
            pairs: ``[2, E]``.
            predicates: ``[E]``.
            **fields: Further fields of ``FlatScenes``.

        Returns:
            The scenes.
        """
        return FlatScenes(self.boxes, self.labels, self.scores, self.batch, pairs, predicates, **fields)

    # Features

    def with_features(self, name: str, features: Tensor) -> "Objects":
        """Add or replace features.

        Args:
            name: Their key in ``features``.
            features: ``[N, channels]``.

        Returns:
            A copy that has them.
        """
        return replace(self, features={**self.features, name: features})

    def with_map(self, name: str, maps: Tensor) -> "Objects":
        """Add or replace a feature map, whose width ``Channels.with_map`` declares to later parts.

        Args:
            name: Its key in ``maps``.
            maps: ``[B, channels, h, w]``.

        Returns:
            A copy that has it.
        """
        return replace(self, maps={**self.maps, name: maps})

    def joined(self) -> Tensor:
        """Concatenate all features.

        Returns:
            ``[N, channels]``, in the order in which they were added.
        """
        return torch.cat(list(self.features.values()) or [self.boxes[:, :0]], dim=1)

    def pool_map(
        self, name: str, boxes: Tensor, batch: Tensor, size: int, mode: Literal["average", "max"] = "average"
    ) -> Tensor:
        """Pool regions from one of ``maps``.

        Args:
            name: Its key.
            boxes: ``[R, 4]`` in pixels.
            batch: ``[R]`` each box's image.
            size: The side of a pooled region.
            mode: ``average`` for RoIAlign, or ``max`` for RoIPool.

        Returns:
            ``[R, channels, size, size]`` float32.
        """
        if self.images is None:
            raise InputError(f"Pooling the map {name!r} needs the image sizes. Set needs_pixels on its part.")
        return pool_regions(self.maps[name], boxes, batch, self.images.sizes, size, mode)

    # Training

    def add_loss(self, name: str, value: Tensor) -> None:
        """Add a term to the training loss, from the ``forward`` of any part.

        Args:
            name: It is logged as ``train/<name>``. Terms of one name are summed.
            value: A scalar, already weighted.
        """
        self.losses[name] = self.losses[name] + value if name in self.losses else value

    def align_targets(self, truth: FlatScenes, background: int) -> FlatScenes:
        """Restate the truth on these objects' rows.

        An object takes the label of the true box that it overlaps best, if their IoU is at least 0.5. It
        inherits the relations of every true box of that label that it overlaps so much.

        Args:
            truth: The true scenes of the same images.
            background: The label of an object that matches no true box.

        Returns:
            Scenes with ``N`` objects.
        """
        if torch.equal(self.batch, truth.batch) and torch.equal(self.boxes, truth.boxes):
            return truth  # a true box matches itself only, even if another coincides with it
        matches = match_boxes(self.boxes, self.labels, self.batch, truth.boxes, truth.labels, truth.batch)
        labels = torch.full_like(self.labels, background)
        labels[matches[0]] = truth.labels[matches[1]]
        pairs, relations = map_relations(truth.pairs, matches)
        return replace(self, labels=labels).to_flat_scenes(pairs, truth.predicates[relations])

    # Ranking

    def log_confidence(self, pairs: Tensor) -> Tensor:
        """Compute the log of the product of each pair's two detector confidences.

        Args:
            pairs: ``[2, E]``.

        Returns:
            ``[E, 1]`` finite values.
        """
        return self.scores.float().clamp(min=1e-12).log()[pairs].sum(dim=0)[:, None]

    def rank_relations(self, pairs: Tensor, scores: Tensor, top: int) -> FlatScenes:
        """Keep each image's ``top`` best triplets, and the best predicate of its ``top`` best pairs.

        Args:
            pairs: ``[2, E]`` the scored pairs.
            scores: ``[E, P]``; higher is better.
            top: How many to keep of each kind.

        Returns:
            The objects with those relations and their scores.
        """
        rows, predicates = select_top_relations(scores, self.batch[pairs[0]], top)
        return self.to_flat_scenes(pairs[:, rows], predicates, relation_scores=scores[rows, predicates])
