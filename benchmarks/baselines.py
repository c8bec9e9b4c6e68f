"""Alternatives to the default parts, which ablation.py compares with them on validation data."""

import torch
from torch import nn

from vrdgraph.nn import DiffusionConv
from vrdgraph.nn.layers import Residual
from vrdgraph.ops.geometry import PAIR_GEOMETRY_CHANNELS, compute_pair_geometry
from vrdgraph.ops.pairs import enumerate_pairs
from vrdgraph.parts import Context, Head, RelatednessLoss, WithoutRepeats


class LearnedDiffusion(Context):
    """Two hops of DiffusionConv over all pairs, each weighted by its geometry and its two objects."""

    def build(self, vocabulary, channels):
        self.input_mlp = nn.Sequential(nn.Linear(channels.joined, 128), Residual(128, 0.1), nn.LayerNorm(128))
        self.node_projection, self.geometry_projection = (
            nn.Linear(128, 2 * 48),
            nn.Linear(PAIR_GEOMETRY_CHANNELS, 48),
        )
        self.edge_mlp = nn.Sequential(nn.GELU(), nn.Linear(48, 1))
        self.conv = DiffusionConv(128, 128, hops=2)
        self.output_mlp = nn.Sequential(Residual(128, 0.1), nn.LayerNorm(128))
        return channels.with_features("diffused", 128)

    def forward(self, objects):
        x, edges = self.input_mlp(objects.joined()), enumerate_pairs(objects.batch)
        as_source, as_target = self.node_projection(x).chunk(2, dim=1)
        edge_features = (
            as_source[edges[0]]
            + as_target[edges[1]]
            + self.geometry_projection(compute_pair_geometry(*objects.boxes[edges]))
        )
        weights = self.edge_mlp(edge_features)[:, 0].clamp(-20, 20).exp() * objects.scores[edges[0]]
        return objects.with_features(
            "diffused", self.output_mlp(x + self.conv(x, edges, weights, objects.batch))
        )


class ScoreExponents(WithoutRepeats):
    """Raises the detector's confidences and the pair's relatedness to powers."""

    def __init__(self, head: Head, confidence: float = 1.0, relatedness: float = 1.0):
        super().__init__(head)
        self.confidence, self.relatedness = confidence, relatedness

    def scores(self, output):
        extra = (self.confidence - 1) * output.objects.log_confidence(output.pairs)
        extra += (self.relatedness - 1) * torch.logsumexp(output.logits, dim=1, keepdim=True)
        return super().scores(output) + extra


class UnconditionalRelatednessLoss(RelatednessLoss):
    """Multiplies by the relatedness also where the protocol specifies the pairs."""

    def normalise(self, logits, related=False):
        return super().normalise(logits)
