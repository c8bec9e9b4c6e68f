"""CDDN's loss (Cui et al., 2018, section 3.5)."""

import torch
from torch import Tensor

from vrdgraph.ops.segments import enumerate_segments, match_keys
from vrdgraph.parts.base import Channels, Loss
from vrdgraph.parts.prior import FrequencyPrior
from vrdgraph.structures.batch import Output
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.vocabulary import Vocabulary


class RankingLoss(Loss):
    """CDDN's Eqs. 8 and 9, summed within each image and averaged over the images that have relations.

    Each true triplet must outscore every unannotated predicate on every annotated pair of its image by
    ``1 + P(true) - P(other)``, so a likely but unannotated predicate adds little loss.

    Args:
        weight: The factor on this loss.
        dynamic_margin: False makes every margin 1.
    """

    def __init__(self, weight: float = 1.0, dynamic_margin: bool = True) -> None:
        super().__init__(weight)
        self.dynamic_margin = dynamic_margin

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.prior = FrequencyPrior(vocabulary, smoothing=1e-6)  # every training pair is in the counts
        return channels

    def forward(self, output: Output, targets: FlatScenes) -> dict[str, Tensor]:
        pair_targets, scores = output.get_pair_targets(targets), output.logits.float()
        if self.dynamic_margin:  # subtracting the prior from the scores leaves a hinge with margin 1
            scores = scores - self.prior(targets.labels[output.pairs])
        images = output.objects.batch[output.pairs[0]]
        rows, related_rows = pair_targets.nonzero()[:, 0], pair_targets.any(dim=1).nonzero()[:, 0]

        positive_index, pair_index = match_keys(
            images[rows], images[related_rows]
        )  # each true triplet with each pair of its image
        negatives = scores.masked_fill(pair_targets, -torch.inf).index_select(
            0, related_rows[pair_index]
        )  # [M, P]
        hinge = (1 + negatives - scores[pair_targets].index_select(0, positive_index)[:, None]).relu()
        num_images = (enumerate_segments(images[related_rows]) == 0).sum()
        return {"ranking": hinge.sum() / num_images.clamp(min=1)}
