"""An augmentation that simulates a detector's false positives among an object's neighbours."""

from dataclasses import replace

import torch
from torch import Tensor

from vrdgraph.ops.geometry import compute_extents
from vrdgraph.structures.objects import Objects

MAX_DISTRACTOR_RATE = 1.5  # each augmented image draws its probability of a distractor an object up to this
DUPLICATE_BOX_PROBABILITY = 0.3  # that a distractor takes a real object's box, as a second label would


def add_distractors(objects: Objects, probability: float) -> tuple[Objects, Tensor]:
    """Lower the scores in some images, and add random objects of the batch to them with low scores.

    Args:
        objects: ``N`` objects; at least one.
        probability: The probability that an image is augmented.

    Returns:
        The ``N`` objects followed by ``K`` distractors, and ``[N + K]`` the original row of each.
    """
    boxes, scores, batch = objects.boxes, objects.scores.float(), objects.batch
    rows = torch.arange(len(objects), device=boxes.device)
    image_draws = torch.rand(2, max(len(rows), int(batch[-1]) + 1), device=boxes.device)
    augmentation_draw, rate = image_draws[:, batch]  # equal for all objects of an image
    anchor_draw, duplicate_draw, score_scale, distractor_noise = torch.rand(4, len(rows), device=boxes.device)
    is_augmented = augmentation_draw < probability
    anchor_index = rows[is_augmented & (anchor_draw < MAX_DISTRACTOR_RATE * rate)]  # one distractor for each
    distractor_index = torch.randint_like(anchor_index, len(rows))

    extents = compute_extents(boxes, batch).repeat(1, 2)
    rescaled = boxes[distractor_index] / extents[distractor_index] * extents[anchor_index]
    is_duplicate = duplicate_draw[anchor_index, None] < DUPLICATE_BOX_PROBABILITY
    source_index = torch.cat([rows, distractor_index])
    augmented = replace(
        replace(objects, features={}).select(source_index),
        boxes=torch.cat([boxes, torch.where(is_duplicate, boxes[anchor_index], rescaled)]),
        scores=torch.cat(
            [
                torch.where(is_augmented, scores * score_scale.sqrt(), scores),
                1 - distractor_noise[anchor_index].sqrt(),
            ]
        ),
        batch=torch.cat([batch, batch[anchor_index]]),
    )
    return augmented, source_index
