"""Training a Faster R-CNN on a dataset's boxes, for the ``FasterRCNN`` part to reuse."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from vrdgraph.data.readers.base import Split
from vrdgraph.errors import InputError
from vrdgraph.models.base import SceneModel
from vrdgraph.models.schedule import add_cosine_schedule
from vrdgraph.nn.rcnn import RCNN
from vrdgraph.parts.detectors.network import select_detections
from vrdgraph.structures.batch import Batch, Inputs
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.utils.distributed import gather_objects
from vrdgraph.vocabulary import Vocabulary

# COCO's settings, under which mAP is published.
SCORE_THRESHOLD, NMS_THRESHOLD, MAX_OBJECTS = 0.05, 0.5, 100
METRIC_KEYS = {"mAP": "map", "mAP@50": "map_50", "mAP@75": "map_75", "mAR": "mar_100"}


@dataclass(frozen=True)
class DetectionResult:
    """COCO's mean average precision and recall, as fractions."""

    dataset: str
    split: str
    num_images: int
    model: dict[str, float]

    def __str__(self) -> str:
        metrics = "   ".join(f"{key} {100 * value:.2f}" for key, value in self.model.items())
        return f"{self.split}: object detection, {self.num_images:,} images of {self.dataset}\n{metrics}"


class DetectionModel(SceneModel):
    """torchvision's Faster R-CNN with a feature pyramid. It learns a dataset's objects, not its relations.

    Args:
        backbone: A timm model whose last four stages each halve the resolution.
        pretrained: Start it from its published weights, and keep its batch normalisation statistics.
        frozen_layers: How many of a pretrained backbone's first convolutions are frozen.
        min_size: The short side to which images are resized.
        max_size: The maximum long side after resizing.
        pyramid_channels: The width of the feature pyramid.
        head_channels: The width of the two layers that classify a region.
        smallest_anchor: The anchors' side on the finest level, in pixels of the resized image.
        proposals: The regions classified in an image. Training samples half as many from twice as many.
        lr: AdamW's peak learning rate, which warms up for a twentieth of the run and then falls as a cosine.
        weight_decay: AdamW's.
    """

    monitor = "val/mAP"
    mutable_attributes = ("lr", "weight_decay")
    needs_pixels = True

    def __init__(
        self,
        backbone: str = "resnet50.a1_in1k",
        *,
        pretrained: bool = True,
        frozen_layers: int = 1,
        min_size: int = 600,
        max_size: int = 1000,
        pyramid_channels: int = 256,
        head_channels: int = 1024,
        smallest_anchor: int = 32,
        proposals: int = 1000,
        lr: float = 1e-4,
        weight_decay: float = 0.05,
    ) -> None:
        super().__init__()
        self.architecture: dict[str, Any] = {
            "backbone": backbone,
            "pretrained": pretrained,
            "frozen_layers": frozen_layers,
            "min_size": min_size,
            "max_size": max_size,
            "pyramid_channels": pyramid_channels,
            "head_channels": head_channels,
            "smallest_anchor": smallest_anchor,
            "proposals": proposals,
        }
        self.lr, self.weight_decay = lr, weight_decay

    def make_layers(self, vocabulary: Vocabulary) -> None:
        self.network = RCNN(len(vocabulary.objects), **self.architecture)

    def load_pretrained(self) -> None:
        if self.architecture["pretrained"]:
            self.network.body.load_pretrained()

    def decode(self, inputs: Inputs, top: int = 0, features: bool = False) -> FlatScenes:
        """Detect the objects of one batch.

        Args:
            inputs: ``B`` images. Any given objects are ignored.
            top: Ignored.
            features: Must be False.

        Returns:
            Each image's objects, without relations.
        """
        if features:
            raise InputError(
                "DetectionModel does not support features=True; use RelationModel.predict(detector=...)."
            )
        assert inputs.images is not None
        detections = self.network.detect_objects(
            self.network.encode_images(inputs.images), SCORE_THRESHOLD, NMS_THRESHOLD
        )
        boxes, batch, probs = select_detections(detections, SCORE_THRESHOLD, MAX_OBJECTS)
        scores, labels = probs.max(dim=1)
        return FlatScenes(boxes, labels, scores, batch, labels.new_empty(2, 0), labels.new_empty(0))

    # Training

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(trainable, self.lr, weight_decay=self.weight_decay)
        return add_cosine_schedule(optimizer, self.trainer.estimated_stepping_batches)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        images = batch.inputs.images
        assert images is not None
        pixels, boxes, labels = [], [], []
        for image, size, truth in zip(
            map(self.network.downscale_image, images.iterate_pixels()),
            images.sizes,
            _split_by_image(batch.targets, batch),
            strict=True,
        ):
            image_size = size.new_tensor([image.size(2), image.size(1)]).repeat(2)
            clipped = (truth["boxes"] * image_size / size.repeat(2)).clamp(min=0).minimum(image_size)
            if torch.rand(()) < 0.5:  # horizontal flip
                image, clipped[:, ::2] = image.flip(2), image_size[0] - clipped[:, ::2].flip(1)
            has_area = (clipped[:, 2:] - clipped[:, :2] >= 1).all(dim=1)
            pixels.append(image)
            boxes.append(clipped[has_area])
            labels.append(truth["labels"][has_area])
        losses = self.network.compute_losses(pixels, boxes, labels)
        return self.total_loss([(name.removeprefix("loss_"), 1.0, x) for name, x in losses.items()], batch)

    # Evaluation

    def on_validation_epoch_start(self) -> None:
        self._image_results: list[tuple[str, dict[str, Tensor], dict[str, Tensor]]] = []

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        if batch.scenes and dataloader_idx == 0:
            scenes = (_split_by_image(x.to("cpu"), batch) for x in (self.decode(batch.inputs), batch.targets))
            self._image_results += zip(batch.scenes.images, *scenes, strict=True)

    def on_validation_epoch_end(self) -> None:
        self._finish_evaluation("val")

    def on_test_epoch_end(self) -> None:
        self._finish_evaluation("test")

    def _finish_evaluation(self, split: Split) -> None:
        from torchmetrics.detection import MeanAveragePrecision

        # Gathered here, because torchmetrics fails if the processes have unequal numbers of images.
        image_results = sorted(
            gather_objects(self._image_results, self.trainer.world_size), key=lambda row: row[0]
        )
        # COCO's own thresholds: torchmetrics rounds them to float32, which moves mAP by tenths of a point.
        iou_thresholds, recall_thresholds = (
            np.linspace(0.5, 0.95, 10).tolist(),
            np.linspace(0, 1, 101).tolist(),
        )
        metric = MeanAveragePrecision(
            iou_thresholds=iou_thresholds, rec_thresholds=recall_thresholds, sync_on_compute=False
        )
        metric.update(
            [detections for _, detections, _ in image_results], [truth for _, _, truth in image_results]
        )
        computed = metric.compute()
        # torchmetrics gives -1 when there is nothing to average.
        metrics = {
            name: x if (x := computed[key].item()) >= 0 else math.nan for name, key in METRIC_KEYS.items()
        }
        self.results = [
            DetectionResult(self.data.describe_dataset(split, self), split, len(image_results), metrics)
        ]
        self.log_dict({f"{split}/{key}": x for key, x in metrics.items()}, sync_dist=True, reduce_fx="max")


def _split_by_image(scenes: FlatScenes, batch: Batch) -> list[dict[str, Tensor]]:
    counts = scenes.batch.bincount(minlength=len(batch.scenes)).tolist()
    columns = (x.split(counts) for x in (scenes.boxes, scenes.labels, scenes.object_scores))
    return [{"boxes": b, "labels": y, "scores": s} for b, y, s in zip(*columns, strict=True)]
