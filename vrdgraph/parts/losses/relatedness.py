"""The default loss."""

import torch
from torch import Tensor, nn

from vrdgraph.ops.pairs import find_unique_pairs
from vrdgraph.ops.segments import get_segment_sizes
from vrdgraph.parts.losses.cross_entropy import CrossEntropyLoss
from vrdgraph.structures.batch import Output
from vrdgraph.structures.flat import FlatScenes


class RelatednessLoss(CrossEntropyLoss):
    """Cross-entropy in two terms: whether a pair is related, and by which predicate if it is.

    Each pair is weighted by its inverse sampling probability, so the sampling does not bias the scores.
    Both terms are divided by the number of related pairs.

    Args:
        weight: The factor on this loss.
        relatedness: The factor on the first term. At 0, all pairs count as related.
    """

    def __init__(self, weight: float = 1.0, relatedness: float = 0.3) -> None:
        super().__init__(weight)
        self.relatedness = relatedness

    def forward(self, output: Output, targets: FlatScenes) -> dict[str, Tensor]:
        logits, pair_targets = output.logits.float(), output.get_pair_targets(targets)
        related = pair_targets.any(dim=1)
        weights = _compute_sample_weights(output, targets, related)
        weights = weights / (weights * related).sum().clamp(min=1)
        relatedness_logits = logits.logsumexp(dim=1)
        predicate_losses = ((relatedness_logits[:, None] - logits) * pair_targets).sum(
            dim=1
        )  # summed over a pair's predicates
        relatedness_losses = nn.functional.softplus(
            torch.where(related, -relatedness_logits, relatedness_logits)
        )
        return {
            "predicate": (weights * predicate_losses).sum(),
            "relatedness": self.relatedness * (weights * relatedness_losses).sum(),
        }

    def normalise(self, logits: Tensor, related: bool = False) -> Tensor:
        return super().normalise(logits, related or not self.relatedness)


def _compute_sample_weights(output: Output, targets: FlatScenes, related: Tensor) -> Tensor:
    """``[E]`` inverse sampling probabilities, estimated for each image's related and unrelated pairs."""
    batch = output.objects.batch
    images = batch[output.pairs[0]]
    subjects, objects = find_unique_pairs(targets.pairs, len(batch))[0]
    sizes = batch.bincount()
    num_related = batch[subjects[subjects != objects]].bincount(minlength=len(sizes))[images]
    num_objects = sizes[images]
    total = torch.where(related, num_related, num_objects * (num_objects - 1) - num_related)
    return (total / get_segment_sizes(2 * images + related)).clamp(min=1)
