"""KVCD's head."""

from typing import Literal, get_args

from torch import Tensor, nn

from vrdgraph.errors import require_one_of
from vrdgraph.nn.layers import SubjectObjectProjection
from vrdgraph.parts.base import Channels, Head
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary

Fusion = Literal["product", "sum"]


class ProductHead(Head):
    """KVCD's Eqs. 7 and 8: a linear layer on the product of the subject's, object's and pair's features.

    Subjects and objects have separate projections, without which a pair and its reverse would score equally.

    Args:
        channels: The width of the product. Pair features of another width are projected to it.
        fusion: "sum" adds the three in place of multiplying them.
    """

    independent_pairs = True
    vocabulary_axes = dict.fromkeys(("linear.weight", "linear.bias"), ("predicates",))

    def __init__(self, channels: int = 512, fusion: Fusion = "product") -> None:
        super().__init__()
        require_one_of("fusion", fusion, get_args(Fusion))
        self.channels, self.fusion = channels, fusion

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.require_object_features(channels)
        self.subject_object_projection = SubjectObjectProjection(channels.joined, self.channels)
        if self.fusion == "product":  # a product of small factors would pass almost no gradient
            nn.init.ones_(self.subject_object_projection.bias)
        has_width = channels.pairs in (0, self.channels)
        self.pair_projection = nn.Identity() if has_width else nn.Linear(channels.pairs, self.channels)
        self.linear = nn.Linear(self.channels, len(vocabulary.predicates))
        return channels

    def forward(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> Tensor:
        fuse = Tensor.mul if self.fusion == "product" else Tensor.add
        fused = fuse(*self.subject_object_projection(objects.joined(), pairs))
        return self.linear(
            fuse(fused, self.pair_projection(pair_features)) if pair_features.size(1) else fused
        )
