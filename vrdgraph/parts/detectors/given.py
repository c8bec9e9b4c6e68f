"""Objects that come with the data, and the handling of the three tasks that all detectors share."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor

from vrdgraph.errors import InputError
from vrdgraph.ops.assignment import MATCH_IOU
from vrdgraph.ops.boxes import iou
from vrdgraph.ops.segments import match_keys
from vrdgraph.parts.base import Channels, Detector
from vrdgraph.structures.batch import Inputs
from vrdgraph.structures.flat import UNLABELLED_ID
from vrdgraph.structures.images import Images
from vrdgraph.structures.names import Names
from vrdgraph.structures.objects import Objects
from vrdgraph.structures.pyramid import Pyramid
from vrdgraph.utils.text import format_names
from vrdgraph.vocabulary import Vocabulary

MIN_PROBABILITY = 1e-4  # keeps every label logit finite, so that a context can choose any class


class GivenBoxes(Detector):
    """Takes the objects that come with the data: the truth, or a detections file.

    A subclass that sets ``labels`` and overrides ``find`` is a detector for all three tasks.
    """

    label_ids: Tensor  # [len(labels)] the model's id of each

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.num_classes, names = len(vocabulary.objects), Names(vocabulary.objects)
        ids = names.get_ids(self.labels)
        self.register_constant("label_ids", torch.tensor(ids, dtype=torch.long))
        if extra := names.spellings[self.num_classes :]:
            warnings.warn(
                f"{len(extra)} of the detector's labels are not in the model's vocabulary, and count as "
                f"{vocabulary.stand_in}: {format_names(extra, 100)}.",
                stacklevel=2,
            )
        if ids and (missing := [name for i, name in enumerate(vocabulary.objects) if i not in ids]):
            warnings.warn(f"The detector has no label for {format_names(missing)}.", stacklevel=2)
        return channels

    def forward(self, inputs: Inputs) -> Objects:
        pyramid, groups = self.encode(inputs.images), []
        if inputs.boxes is not None and inputs.batch is not None:
            if inputs.labels is not None and inputs.scores is not None:
                groups.append(Objects(inputs.boxes, inputs.labels, inputs.scores, inputs.batch))
            elif inputs.detections is not None:
                groups.append(self.label_by_overlap(inputs.boxes, inputs.batch, inputs.detections))
            else:
                groups.append(self.classify(inputs.boxes, inputs.batch, inputs.images, pyramid))
        if inputs.detect:
            groups.append(
                self.find(inputs.images, pyramid) if inputs.detections is None else inputs.detections
            )
        objects = groups[0]
        if len(groups) > 1:
            objects = Objects.concatenate(groups)
            objects = objects.select(objects.batch.argsort(stable=True))
        losses = {name: x for group in groups for name, x in group.losses.items()}
        return replace(
            objects, images=inputs.images, pyramid=pyramid, new_vectors=inputs.new_vectors, losses=losses
        )

    def encode(self, images: Images | None) -> Pyramid | None:
        """Compute the feature maps that this detector shares with later parts.

        Args:
            images: The batch's images, if a part needs pixels.

        Returns:
            The maps; by default None.
        """
        return None

    def find(self, images: Images | None, pyramid: Pyramid | None) -> Objects:
        """Detect objects.

        Args:
            images: The batch's images.
            pyramid: The result of ``encode``.

        Returns:
            ``N`` objects sorted by image, usually from ``from_probabilities``.
        """
        raise InputError(
            "This model cannot find or classify objects by itself. Give it a detector (--model.detector, or "
            "--detector for vrdgraph predict), a detections file (--data.detections, or a scene file for "
            "vrdgraph predict), or true objects (--data.task predcls, or boxes= and labels= for "
            "model.predict)."
        )

    def classify(
        self, boxes: Tensor, batch: Tensor, images: Images | None, pyramid: Pyramid | None
    ) -> Objects:
        """Classify given boxes; by default with ``label_by_overlap`` on the result of ``find``.

        Args:
            boxes: ``[N, 4]``.
            batch: ``[N]`` each box's image.
            images: The batch's images.
            pyramid: The result of ``encode``.

        Returns:
            ``N`` objects.
        """
        return self.label_by_overlap(boxes, batch, self.find(images, pyramid))

    def label_by_overlap(self, boxes: Tensor, batch: Tensor, detections: Objects) -> Objects:
        """Give each box the class distribution of the detected box that it overlaps best.

        Args:
            boxes: ``[N, 4]``.
            batch: ``[N]`` each box's image.
            detections: May list a box once for each of several labels. The probability that their scores
                leave is spread evenly over all classes.

        Returns:
            ``N`` objects. One that overlaps no detection with an IoU of 0.5 is labelled ``unknown``.
        """
        rows, matches = match_keys(batch, detections.batch)
        overlap = iou(boxes[rows], detections.boxes[matches])
        is_best = (
            overlap
            == overlap.new_full((len(boxes),), MATCH_IOU).scatter_reduce(0, rows, overlap, "amax")[rows]
        )
        rows, matches = rows[is_best], matches[is_best]
        probs = self._scatter_scores(len(boxes), rows, detections.labels[matches], detections.scores[matches])
        total = probs.sum(dim=1, keepdim=True)
        return self._create_objects(boxes, batch, probs / total.clamp(min=1), (1 - total).clamp(min=0))

    def from_probabilities(self, boxes: Tensor, batch: Tensor, probs: Tensor) -> Objects:
        """Create objects from the detector's own class probabilities.

        Args:
            boxes: ``[N, 4]``.
            batch: ``[N]`` each box's image, sorted.
            probs: ``[N, len(labels)]``. The rest of a row's probability is the background's.

        Returns:
            ``N`` objects with the model's label ids.
        """
        rows = torch.arange(len(probs), device=probs.device).repeat_interleave(probs.size(1))
        probs = self._scatter_scores(len(probs), rows, self.label_ids.repeat(len(probs)), probs.flatten())
        return self._create_objects(boxes, batch, probs)

    def _scatter_scores(self, row_count: int, rows: Tensor, labels: Tensor, scores: Tensor) -> Tensor:
        """``[row_count, C or more]`` the highest score of each label in each row."""
        width = max(self.num_classes, int(labels.max()) + 1 if len(labels) else 0)
        probs = scores.new_zeros(row_count * width).scatter_reduce(0, rows * width + labels, scores, "amax")
        return probs.view(row_count, width)

    def _create_objects(
        self, boxes: Tensor, batch: Tensor, probs: Tensor, remainder: Tensor | float = 0.0
    ) -> Objects:
        """``remainder``, ``[N, 1]``, is spread over the classes and the background, and selects no label."""
        best, labels = probs.max(dim=1)
        class_probs = probs[:, : self.num_classes] + remainder / (self.num_classes + 1)
        scores = torch.where(labels < self.num_classes, class_probs.amax(dim=1), best)
        labels = labels.masked_fill(best == 0, UNLABELLED_ID)
        all_probs = torch.cat([class_probs, 1 - class_probs.sum(dim=1, keepdim=True)], dim=1)
        return Objects(boxes, labels, scores, batch, label_logits=all_probs.clamp(min=MIN_PROBABILITY).log())
