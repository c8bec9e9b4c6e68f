"""What a loader yields, and what a relation model takes and returns."""

from dataclasses import dataclass

from torch import Tensor

from vrdgraph.structures.base import Structure
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.images import Images
from vrdgraph.structures.objects import Objects
from vrdgraph.structures.table import SceneTable


@dataclass
class Inputs(Structure):
    """A model's input. The fields that the task withholds are None.

    Attributes:
        boxes: ``[N, 4]`` the given objects.
        labels: ``[N]`` their classes. Without them, the detector classifies the boxes.
        scores: ``[N]`` their confidences; 1 for true objects.
        batch: ``[N]`` their images.
        detect: Whether the detector is to find objects, in addition to any that are given.
        detections: Precomputed objects, which replace the detector's own.
        pairs: ``[2, E]`` the pairs to score, if the protocol specifies them.
        images: The pixels, if a part needs them.
        new_vectors: ``[K, D]`` a text encoder's vectors of the labels from ``C`` up.
        targets: The true scenes, which the model adds for its detector in training; otherwise None.
    """

    boxes: Tensor | None = None
    labels: Tensor | None = None
    scores: Tensor | None = None
    batch: Tensor | None = None
    detect: bool = False
    detections: Objects | None = None
    pairs: Tensor | None = None
    images: Images | None = None
    new_vectors: Tensor | None = None
    targets: FlatScenes | None = None


@dataclass
class Batch(Structure):
    """One item of a loader.

    Attributes:
        inputs: What the task lets a model see.
        targets: The truth by id.
        scenes: The truth by name.
        label_names: The name of each label id: the vocabulary's, then the detector's and the data's others.
    """

    inputs: Inputs
    targets: FlatScenes
    scenes: SceneTable
    label_names: list[str]


@dataclass
class Output(Structure):
    """The result of ``RelationModel.forward``.

    Attributes:
        objects: The objects after all contexts.
        pairs: ``[2, E]`` the scored pairs.
        logits: ``[E, P]``.
        pair_features: ``[E, channels]`` the head's input. It has no columns if it was computed in chunks.
        detected: The objects as the detector returned them, before any relabelling.
        targets: In training, the truth with a row for each object.
        related: Whether the inputs specified the pairs, which are then known to be related.
        pair_targets: In training, ``[E, P]`` bool: whether each scored pair has each predicate.
    """

    objects: Objects
    pairs: Tensor
    logits: Tensor
    pair_features: Tensor
    detected: Objects
    targets: FlatScenes | None = None
    related: bool = False
    pair_targets: Tensor | None = None

    def get_pair_targets(self, targets: FlatScenes) -> Tensor:
        """Get ``pair_targets``, also for an output that was computed without ``targets``.

        Args:
            targets: The truth with a row for each object.

        Returns:
            ``[E, P]`` bool.
        """
        if self.pair_targets is not None and targets is self.targets:
            return self.pair_targets
        return targets.to_multi_hot(self.pairs, self.logits.size(1))
