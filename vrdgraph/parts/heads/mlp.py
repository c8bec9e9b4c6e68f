"""The default head."""

import torch
from torch import Tensor, nn

from vrdgraph.nn.layers import Residual, SubjectObjectProjection
from vrdgraph.ops.pairs import add_reverse_pairs
from vrdgraph.parts.base import Channels, Head
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary

INITIAL_RELATEDNESS_LOGIT = -2.0  # about one pair in eight is related


class MLPHead(Head):
    """A residual MLP that predicts whether a pair is related, and its predicate if it is.

    A logit is the log odds of the first plus the log probability of the second, so a row's ``logsumexp`` is
    the pair's relatedness logit. The predicate logits of ``(i, j)`` are averaged with the reverse logits of
    ``(j, i)``, so "cup on desk" also trains "desk under cup".

    Args:
        channels: The MLP's width. Pair features of another width are projected to it.
        blocks: The number of residual blocks.
        dropout: Their dropout probability.
        reverses: False omits the reverse logits, which trains faster.
    """

    independent_pairs = True
    vocabulary_axes = dict.fromkeys(
        ("linear.weight", "linear.bias", "reverse_linear.weight", "reverse_linear.bias"), ("predicates",)
    )

    def __init__(
        self, channels: int = 192, blocks: int = 2, dropout: float = 0.1, reverses: bool = True
    ) -> None:
        super().__init__()
        self.channels, self.blocks, self.dropout = channels, blocks, dropout
        self.needs_reverses = reverses

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.require_object_features(channels)
        width = self.channels
        self.subject_object_projection = SubjectObjectProjection(channels.joined, width)
        self.pair_projection = (
            nn.Identity() if channels.pairs in (0, width) else nn.Linear(channels.pairs, width)
        )
        self.mlp = nn.Sequential(
            *(Residual(width, self.dropout) for _ in range(self.blocks)), nn.LayerNorm(width)
        )
        self.linear = nn.Linear(width, len(vocabulary.predicates) + 1)
        counts = torch.tensor(vocabulary.predicate_counts()).clamp(min=1)
        log_frequencies = (counts / counts.sum()).log()
        self.linear.bias.data = nn.functional.pad(log_frequencies, (0, 1), value=INITIAL_RELATEDNESS_LOGIT)
        if self.needs_reverses:
            self.reverse_linear = nn.Linear(width, len(vocabulary.predicates))
            self.reverse_linear.bias.data = log_frequencies
        return channels

    def forward(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> Tensor:
        embeddings = self.embed(objects, pairs, pair_features)
        logits = self.linear(embeddings).float()  # [E, P + 1]
        predicate_logits, relatedness_logit = logits[:, :-1], logits[:, -1:]
        if self.needs_reverses:
            symmetric_pairs, (rows, reverse_rows) = add_reverse_pairs(pairs, objects.boxes.size(0))
            reverse_logits = predicate_logits.new_zeros(symmetric_pairs.size(1), predicate_logits.size(1))
            reverse_logits = reverse_logits.index_add(
                0, reverse_rows, self.reverse_linear(embeddings).float()
            )
            predicate_logits = (predicate_logits + reverse_logits.index_select(0, rows)) / 2
        return predicate_logits.log_softmax(dim=1) + relatedness_logit

    def embed(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> Tensor:
        x = torch.add(*self.subject_object_projection(objects.joined(), pairs))
        return self.mlp(x + self.pair_projection(pair_features) if pair_features.size(1) else x)
