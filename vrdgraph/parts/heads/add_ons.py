"""Heads that wrap another and adjust its scores. They do not affect training."""

import math

import torch
from torch import Tensor

from vrdgraph.errors import InputError
from vrdgraph.ops.assignment import MATCH_IOU
from vrdgraph.ops.boxes import compute_sizes, iou
from vrdgraph.ops.pairs import encode_pairs
from vrdgraph.ops.segments import argmax_segments, match_keys
from vrdgraph.parts.base import Channels, Head
from vrdgraph.parts.prior import FrequencyPrior
from vrdgraph.structures.batch import Output
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary


class AddOn(Head):
    """Delegates the logits to ``head``. A subclass overrides ``scores``.

    Args:
        head: The head whose logits are trained.
    """

    mutable_attributes = ("weight",)

    def __init__(self, head: Head) -> None:
        super().__init__()
        if not isinstance(head, Head):
            raise InputError(f"head must be a Head; got {head!r}.")
        self.head, self.needs_reverses = head, head.needs_reverses

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        return self.head.build(vocabulary, channels)

    def forward(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> Tensor:
        return self.head(objects, pairs, pair_features)

    def embed(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> Tensor:
        return self.head.embed(objects, pairs, pair_features)


class WithPrior(AddOn):
    """Adds the log of the frequency prior to another head's scores.

    Args:
        head: The head whose logits are trained.
        weight: The factor on the log prior.
        smoothing: The pseudo-count of each class pair, distributed by the overall predicate frequencies.
    """

    independent_pairs = True

    def __init__(self, head: Head, weight: float = 0.3, smoothing: float = 10.0) -> None:
        super().__init__(head)
        self.weight, self.smoothing = weight, smoothing

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.prior = FrequencyPrior(vocabulary, self.smoothing)
        return super().build(vocabulary, channels)

    def scores(self, output: Output) -> Tensor:
        if not self.weight:
            return self.head.scores(output)
        prior = self.prior(output.objects.labels[output.pairs])
        return self.head.scores(output) + self.weight * prior.log()


class WithoutRepeats(AddOn):
    """Down-weights a pair that duplicates a higher-scoring one.

    A duplicate has the same two labels and best predicate, and both IoUs at least 0.5. All its scores are
    scaled equally, so it cannot bypass the graph constraint with a second predicate.

    Args:
        head: The head whose logits are trained.
        weight: The factor on a duplicate's probabilities; 1 leaves them unchanged.
    """

    independent_pairs = True

    def __init__(self, head: Head, weight: float = 0.01) -> None:
        super().__init__(head)
        if not 0 < weight <= 1:
            raise InputError(f"weight must be above 0 and at most 1; got {weight}.")
        self.weight = weight

    def scores(self, output: Output) -> Tensor:
        scores, objects, pairs = self.head.scores(output), output.objects, output.pairs
        if output.related:  # each specified pair has its own true relation
            return scores
        max_scores, predicates = scores.max(dim=1)
        # Each pair is compared with the best of its group only, so the work is linear in the pairs.
        groups = (
            encode_pairs(_find_largest_duplicates(objects)[pairs], objects.boxes.size(0)) * scores.size(1)
            + predicates
        )
        best_rows = argmax_segments(groups, max_scores)
        overlap = iou(objects.boxes[pairs], objects.boxes[pairs[:, best_rows]]).amin(dim=0)
        is_duplicate = (overlap >= MATCH_IOU) & (
            best_rows != torch.arange(max_scores.size(0), device=max_scores.device)
        )
        return scores + math.log(self.weight) * is_duplicate[:, None]


def _find_largest_duplicates(objects: Objects) -> Tensor:
    """``[N]`` for each object, the largest one that has its label and matches its box; possibly itself."""
    rows, others = match_keys(objects.batch, objects.batch)
    boxes, labels = objects.boxes, objects.labels
    is_match = (labels[rows] == labels[others]) & (iou(boxes[rows], boxes[others]) >= MATCH_IOU)
    return others[argmax_segments(rows, compute_sizes(boxes).prod(dim=1)[others] * is_match)][rows == others]
