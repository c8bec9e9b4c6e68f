"""Several scenes as one set of tensors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vrdgraph.ops.pairs import match_pairs
from vrdgraph.structures.base import Structure
from vrdgraph.structures.names import NamedTriplet, Names
from vrdgraph.structures.scene import Scene
from vrdgraph.structures.table import SceneTable

# The label of a box for which the detector has no class. Its id is larger than any vocabulary's.
UNLABELLED_ID, UNLABELLED_NAME = 2**20, "unknown"


@dataclass
class FlatScenes(Structure):
    """The ``N`` objects and ``E`` relations of several images, concatenated image by image.

    Attributes:
        boxes: ``[N, 4]`` float32.
        labels: ``[N]`` class ids.
        object_scores: ``[N]`` float32.
        batch: ``[N]`` each object's image.
        pairs: ``[2, E]`` indices into ``boxes``, with the subjects in row zero.
        predicates: ``[E]`` predicate ids.
        relation_scores: ``[E]``; without them, the relations rank in their order.
        unseen: ``[E]`` bool, for the truth: whether no training relation has the triplet.
        object_features: ``[N, channels]``, on request.
        relation_features: ``[E, channels]``, on request.
    """

    boxes: Tensor
    labels: Tensor
    object_scores: Tensor
    batch: Tensor
    pairs: Tensor
    predicates: Tensor
    relation_scores: Tensor | None = None
    unseen: Tensor | None = None
    object_features: Tensor | None = None
    relation_features: Tensor | None = None

    def __post_init__(self) -> None:
        n, e = len(self.labels), len(self.predicates)
        if self.boxes.shape != (n, 4) or self.batch.shape != (n,) or self.pairs.shape != (2, e):
            shapes = ", ".join(str(tuple(x.shape)) for x in (self.boxes, self.batch, self.pairs))
            raise ValueError(f"boxes, batch and pairs must be ({n}, 4), ({n},) and (2, {e}); got {shapes}.")

    @property
    def relation_batch(self) -> Tensor:
        """``[E]`` each relation's image."""
        return self.batch[self.pairs[0]]

    @classmethod
    def from_scenes(
        cls,
        scenes: Sequence[Scene],
        objects: Names,
        predicates: Names,
        seen: Collection[NamedTriplet] | None = None,
    ) -> "FlatScenes":
        """Concatenate true scenes.

        Args:
            scenes: The scenes.
            objects: Maps labels to ids. New names are added to it.
            predicates: The same for predicates.
            seen: The training triplets, from which ``unseen`` is computed.

        Returns:
            The scenes without relation scores.
        """
        table = SceneTable.from_scenes(scenes)
        return cls(
            boxes=torch.from_numpy(table.boxes).float(),
            labels=torch.from_numpy(table.labels.get_ids(objects)),
            object_scores=torch.from_numpy(table.object_scores).nan_to_num(1).float(),
            batch=torch.from_numpy(table.batch),
            pairs=torch.from_numpy(table.pairs),
            predicates=torch.from_numpy(table.predicates.get_ids(predicates)),
            unseen=None if seen is None else torch.from_numpy(table.find_unseen(seen)),
        )

    @classmethod
    def from_predictions(cls, scenes: Sequence[Scene], objects: Names, predicates: Names) -> "FlatScenes":
        """Concatenate predicted scenes.

        Args:
            scenes: The scenes.
            objects: Maps labels to ids. New names are added to it.
            predicates: The same for predicates.

        Returns:
            The scenes with relation scores, which stay float64 so that rounding creates no ties.
        """
        table = SceneTable.from_scenes(scenes)
        scores = torch.from_numpy(table.relation_scores).nan_to_num(1)
        return replace(cls.from_scenes(table, objects, predicates), relation_scores=scores)

    def to_multi_hot(self, pairs: Tensor, num_predicates: int) -> Tensor:
        """Look up the relations of some pairs.

        Args:
            pairs: ``[2, K]`` indices into ``boxes``.
            num_predicates: ``P``. A predicate id from ``P`` up has no column.

        Returns:
            ``[K, P]`` bool: whether each pair has each predicate.
        """
        rows, relations = match_pairs(pairs, self.pairs, len(self.labels))
        multi_hot = pairs.new_zeros(pairs.size(1), num_predicates + 1, dtype=torch.bool)
        multi_hot[rows, self.predicates[relations].clamp(max=num_predicates)] = True
        return multi_hot[:, :-1]

    def to_scenes(self, sources: Sequence[Scene], objects: list[str], predicates: list[str]) -> list[Scene]:
        """Split into scenes.

        Args:
            sources: ``B`` scenes from which the image names and sizes are copied.
            objects: The name of each label id.
            predicates: The name of each predicate id.

        Returns:
            ``B`` scenes.
        """
        flat = self.to("cpu")
        images = np.arange(len(sources) + 1)
        object_starts = np.searchsorted(flat.batch.numpy(), images)
        relation_starts = np.searchsorted(flat.relation_batch.numpy(), images)
        boxes, object_scores = _to_shortest_decimals(flat.boxes), _to_shortest_decimals(flat.object_scores)
        scores = None if flat.relation_scores is None else _to_shortest_decimals(flat.relation_scores)
        labels = [UNLABELLED_NAME if i == UNLABELLED_ID else objects[i] for i in flat.labels.tolist()]
        predicate_names = [predicates[i] for i in flat.predicates.tolist()]
        scenes = []
        for i, source in enumerate(sources):
            rows, relations = slice(*object_starts[i : i + 2]), slice(*relation_starts[i : i + 2])
            scene = Scene(
                source.image,
                boxes[rows],
                labels[rows],
                flat.pairs.numpy()[:, relations] - rows.start,
                predicate_names[relations],
                object_scores=None if (object_scores[rows] == 1).all() else object_scores[rows],
                relation_scores=None if scores is None else scores[relations],
                width=source.width,
                height=source.height,
            )
            if flat.object_features is not None and flat.relation_features is not None:
                scene.object_features = flat.object_features[rows].float().numpy().copy()
                scene.relation_features = flat.relation_features[relations].float().numpy().copy()
            scenes.append(scene)
        return scenes


def _to_shortest_decimals(values: Tensor) -> NDArray[np.float64]:
    """The shortest decimals that round to the same float32 values: 239.4, not 239.39999389648438."""
    return values.numpy().astype(str).astype(np.float64)
