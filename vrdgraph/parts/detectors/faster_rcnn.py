"""A Faster R-CNN that was trained with ``DetectionModel``, frozen for reuse."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from vrdgraph.checkpoint.format import unpack_vocabulary
from vrdgraph.checkpoint.loading import load_unbuilt_model
from vrdgraph.errors import DataNotFoundError, InputError
from vrdgraph.nn.rcnn import RCNN
from vrdgraph.parts.base import Channels
from vrdgraph.parts.detectors.network import NetworkDetector
from vrdgraph.structures.images import Images
from vrdgraph.structures.objects import Objects
from vrdgraph.structures.pyramid import Pyramid
from vrdgraph.vocabulary import Vocabulary

REMEDY = "Train one with `lightning fit --model vrdgraph.DetectionModel`, and give its best.ckpt."


class FasterRCNN(NetworkDetector):
    """Finds and classifies objects, and shares its feature pyramid with ``Appearance("detector")``.

    Args:
        checkpoint: A ``DetectionModel``'s. Only a new model reads it: a trained one stores its own copy.
        score_threshold: Keep the objects that score above this.
        nms_threshold: Suppress a box that overlaps a better one of its class by more than this IoU.
        max_objects: Keep at most this many objects of an image.
        architecture: Leave it out: it is read from the checkpoint, and stored with the model.
    """

    fetched_arguments = ("architecture",)
    mutable_attributes = (*NetworkDetector.mutable_attributes, "nms_threshold")
    network: RCNN

    def __init__(
        self,
        checkpoint: str | Path,
        *,
        score_threshold: float = 0.01,
        nms_threshold: float = 0.3,
        max_objects: int = 80,
        architecture: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(score_threshold, max_objects)
        self.checkpoint, self.nms_threshold = checkpoint, nms_threshold
        if architecture is None:
            architecture, _ = self._read_checkpoint()
            self.record_arguments(architecture=architecture)
        self.architecture = dict(architecture)
        self.labels = self.architecture.pop("labels")

    def create_network(self) -> RCNN:
        return RCNN(len(self.labels), **self.architecture)

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        return replace(super().build(vocabulary, channels), pyramid=self.network.out_channels)

    def load_pretrained(self) -> None:
        architecture, weights = self._read_checkpoint()
        if architecture != {"labels": self.labels, **self.architecture}:
            raise InputError(
                f"{self.checkpoint} has another architecture or other labels than the detector was given. "
                "Set the detector's architecture to null."
            )
        self.network.load_state_dict({name.removeprefix("network."): x for name, x in weights.items()})

    def has_other_weights(self, state_dict: dict[str, Tensor]) -> bool:
        """Compare the file ``checkpoint`` with the detector that a relation model stores.

        Args:
            state_dict: The relation model's.

        Returns:
            Whether the file exists and has other weights.
        """
        if not Path(self.checkpoint).expanduser().is_file():
            return False
        weights = {f"detector.{name}": x for name, x in self._read_checkpoint()[1].items()}
        return not all(name in state_dict and x.equal(state_dict[name]) for name, x in weights.items())

    def encode(self, images: Images | None) -> Pyramid:
        assert images is not None
        return self.network.encode_images(images)

    def detect_objects(self, images: Images, pyramid: Pyramid | None) -> Iterator[tuple[Tensor, Tensor]]:
        assert pyramid is not None
        return self.network.detect_objects(pyramid, self.score_threshold, self.nms_threshold)

    def classify(
        self, boxes: Tensor, batch: Tensor, images: Images | None, pyramid: Pyramid | None
    ) -> Objects:
        assert pyramid is not None
        return self.from_probabilities(boxes, batch, self.network.classify_boxes(pyramid, boxes, batch)[0])

    def _read_checkpoint(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """The architecture and the weights."""
        if not Path(self.checkpoint).expanduser().is_file():
            raise DataNotFoundError(f"The detector {self.checkpoint} is not a file. {REMEDY}")
        model, contents = load_unbuilt_model(self.checkpoint)
        if not hasattr(model, "architecture"):
            raise InputError(f"{self.checkpoint} holds a {type(model).__name__}, not a detector. {REMEDY}")
        return {"labels": unpack_vocabulary(contents).objects, **model.architecture}, contents["state_dict"]
