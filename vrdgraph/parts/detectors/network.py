"""The base class of the detectors that run a frozen, pretrained network."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from vrdgraph.ops.segments import select_top_k
from vrdgraph.parts.base import Channels
from vrdgraph.parts.detectors.given import GivenBoxes
from vrdgraph.structures.batch import Inputs
from vrdgraph.structures.images import Images
from vrdgraph.structures.objects import Objects
from vrdgraph.structures.pyramid import Pyramid
from vrdgraph.vocabulary import Vocabulary


class NetworkDetector(GivenBoxes):
    """Freezes a network, and keeps each image's most confident detections.

    A subclass sets ``labels``, and implements ``create_network``, ``load_pretrained`` and ``detect_objects``.

    Args:
        score_threshold: Keep the objects that score above this.
        max_objects: Keep at most this many objects of an image.
    """

    needs_pixels = True
    mutable_attributes: tuple[str, ...] = ("score_threshold", "max_objects")
    network: Any

    def __init__(self, score_threshold: float = 0.5, max_objects: int = 80) -> None:
        super().__init__()
        self.score_threshold, self.max_objects = score_threshold, max_objects

    @abstractmethod
    def create_network(self) -> nn.Module:
        """Create the network without downloading anything: a checkpoint may be about to supply its weights.

        Returns:
            The module to store as ``network``.
        """

    @abstractmethod
    def detect_objects(self, images: Images, pyramid: Pyramid | None) -> Iterator[tuple[Tensor, Tensor]]:
        """Run the network.

        Args:
            images: ``B`` images. No image's result may depend on the others.
            pyramid: The result of ``encode``.

        Yields:
            For each image, ``[R, 4]`` boxes in its pixels and their ``[R, len(labels)]`` probabilities.
        """

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.network = self.create_network().requires_grad_(False).eval()
        return super().build(vocabulary, channels)

    def forward(self, inputs: Inputs) -> Objects:
        self.network.eval()  # whatever the model's mode
        return super().forward(inputs)

    def find(self, images: Images | None, pyramid: Pyramid | None) -> Objects:
        assert images is not None
        return self.from_probabilities(
            *select_detections(self.detect_objects(images, pyramid), self.score_threshold, self.max_objects)
        )


def select_detections(
    detections: Iterator[tuple[Tensor, Tensor]], score_threshold: float, max_objects: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Keep each image's most confident detections.

    Args:
        detections: For each image, ``[R, 4]`` boxes and ``[R, K]`` probabilities.
        score_threshold: The probability that a box's best class must exceed.
        max_objects: The maximum number of boxes of an image.

    Returns:
        ``[N, 4]`` boxes, ``[N]`` their images and ``[N, K]`` their probabilities, best first in each image.
    """
    columns = [
        (boxes, boxes.new_full((len(boxes),), i, dtype=torch.long), probs)
        for i, (boxes, probs) in enumerate(detections)
    ]
    boxes, batch, probs = map(torch.cat, zip(*columns, strict=True))
    scores = probs.amax(dim=1)
    rows = select_top_k(batch, scores, max_objects)
    rows = rows[scores[rows] > score_threshold]
    return boxes[rows], batch[rows], probs[rows]
