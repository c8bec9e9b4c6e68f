"""CDDN's head (Cui et al., 2018)."""

from torch import Tensor, nn

from vrdgraph.parts.base import Channels, Head
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary


class LinearHead(Head):
    """CDDN's Eq. 7: one linear layer on the subject's, the object's and the pair's features."""

    independent_pairs = True
    vocabulary_axes = dict.fromkeys(("linear.weight", "linear.bias"), ("predicates",))

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.require_object_features(channels)
        self.widths = [channels.joined, channels.joined, channels.pairs]
        self.linear = nn.Linear(sum(self.widths), len(vocabulary.predicates))
        return channels

    def forward(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> Tensor:
        # The layer splits into three terms, of which two are computed once an object, not once a pair.
        subject_weight, object_weight, pair_weight = self.linear.weight.split(self.widths, dim=1)
        features = objects.joined()
        logits = nn.functional.linear(features, subject_weight, self.linear.bias).index_select(0, pairs[0])
        logits = logits + nn.functional.linear(features, object_weight).index_select(0, pairs[1])
        return logits + nn.functional.linear(pair_features, pair_weight)
