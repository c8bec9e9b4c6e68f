"""Pruning the pairs that are unlikely to be related, before an expensive head scores them."""

from functools import partial

import torch
from torch import Tensor, nn

from vrdgraph.errors import InputError
from vrdgraph.nn.layers import SubjectObjectProjection
from vrdgraph.ops.chunking import get_pair_chunk_size, map_chunks
from vrdgraph.ops.geometry import PAIR_GEOMETRY_CHANNELS, compute_pair_geometry
from vrdgraph.ops.pairs import encode_pairs, enumerate_pairs, find_unique_pairs
from vrdgraph.ops.segments import select_top_k
from vrdgraph.parts.base import Channels, Pairs
from vrdgraph.parts.prior import FrequencyPrior
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary

HIDDEN_CHANNELS = 64
SMOOTHING = 20  # the counts include a training pair's own relation, which inflates rare class pairs


class PrunedPairs(Pairs):
    """Outside training, keeps each image's likeliest pairs by a cheap relatedness score.

    The score starts from how often the two classes are related in training, and learns from their features
    and their relative geometry. A pair is kept or dropped with its reverse, which has the same union box.

    Args:
        pairs: Selects the pairs in training, and the candidates otherwise.
        budget: The maximum number of ordered pairs of an image. It can be changed on a trained model.
    """

    mutable_attributes = ("budget",)

    def __init__(self, pairs: Pairs, budget: int = 320) -> None:
        super().__init__()
        if not isinstance(pairs, Pairs) or budget < 2:
            raise InputError(f"pairs must be a Pairs, and budget at least 2; got {pairs!r} and {budget}.")
        self.pairs, self.budget = pairs, budget

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.require_object_features(channels)
        self.prior = FrequencyPrior(vocabulary, SMOOTHING, background=True)
        self.subject_object_projection = SubjectObjectProjection(channels.joined, HIDDEN_CHANNELS)
        self.geometry_projection = nn.Linear(PAIR_GEOMETRY_CHANNELS + 1, HIDDEN_CHANNELS)
        self.correction = nn.Linear(HIDDEN_CHANNELS, 1)
        return self.pairs.build(vocabulary, channels)

    def forward(self, objects: Objects, targets: FlatScenes | None) -> Tensor:
        pairs = self.pairs(objects, targets)
        if targets is not None:
            return pairs
        scores = nn.functional.logsigmoid(self.log_odds(objects, pairs)) + objects.log_confidence(pairs)[:, 0]
        unordered_pairs, rows = find_unique_pairs(pairs.sort(dim=0).values, len(objects))
        max_scores = scores.new_full(unordered_pairs.shape[1:], -torch.inf).scatter_reduce(
            0, rows, scores, "amax"
        )
        images = objects.batch[unordered_pairs[0]]
        return pairs[:, torch.isin(rows, select_top_k(images, max_scores, self.budget // 2))]

    def losses(self, objects: Objects, targets: FlatScenes) -> dict[str, Tensor]:
        pairs = enumerate_pairs(objects.batch)
        is_related = torch.isin(encode_pairs(pairs, len(objects)), encode_pairs(targets.pairs, len(objects)))
        logits = self.log_odds(objects, pairs)
        total = nn.functional.softplus(torch.where(is_related, -logits, logits)).sum()
        return {**self.pairs.losses(objects, targets), "pruning": total / is_related.sum().clamp(min=1)}

    def log_odds(self, objects: Objects, pairs: Tensor) -> Tensor:
        """Compute the relatedness logits.

        Args:
            objects: ``N`` objects.
            pairs: ``[2, E]``.

        Returns:
            ``[E]`` log odds that each pair is related.
        """
        chunks = pairs.split(get_pair_chunk_size(pairs.device), dim=1)
        return map_chunks(partial(self._compute_log_odds, objects), chunks)

    def _compute_log_odds(self, objects: Objects, pairs: Tensor) -> Tensor:
        prior = self.prior.compute_relatedness(objects.labels[pairs]).log()[:, None]
        features = torch.cat([compute_pair_geometry(*objects.boxes[pairs]), prior + 3], dim=1)
        # Detached, so that pruning changes nothing that the other parts learn.
        x_subject, x_object = self.subject_object_projection(objects.joined().detach(), pairs)
        x = self.geometry_projection(features) + x_subject + x_object
        return (prior + self.correction(x.relu()).float())[:, 0]
