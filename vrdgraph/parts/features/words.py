"""Features from an object's label."""

import torch
from torch import Tensor, nn

from vrdgraph.parts.base import Channels, Features
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary

LEARNED_CHANNELS = 300  # as wide as the usual pretrained vectors
UNKNOWN_RATE = 0.01  # the fraction of training labels that are replaced by "unknown", to train it


class ClassEmbedding(nn.Module):
    """A vector for each class, fixed if the vocabulary has word vectors, and a learned one for "unknown".

    Args:
        vocabulary: The ``C`` classes.
    """

    vocabulary_axes = {"known": ("objects",)}

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.known: Tensor
        if vocabulary.vectors is None:
            self.known = nn.Parameter(torch.randn(len(vocabulary.objects), LEARNED_CHANNELS))
        else:
            self.register_buffer(
                "known", _normalize_vectors(torch.tensor(vocabulary.vectors)), persistent=False
            )
        self.out_channels = self.known.size(1)
        self.unknown = nn.Parameter(torch.zeros(1, self.out_channels))

    def forward(self, new_vectors: Tensor | None = None) -> Tensor:
        """Assemble the embedding table.

        Args:
            new_vectors: ``[K, D]`` the vectors of labels outside the vocabulary.

        Returns:
            ``[C + 1 + K, out_channels]``: the classes, "unknown" and the new labels.
        """
        return torch.cat(
            [self.known, self.unknown, *([] if new_vectors is None else [_normalize_vectors(new_vectors)])]
        )

    def look_up_labels(self, table: Tensor, objects: Objects) -> Tensor:
        """Look up each object's label.

        Args:
            table: ``[C + 1 + K, channels]``, with the rows of ``forward``.
            objects: ``N`` objects.

        Returns:
            ``[N, channels]``.
        """
        if objects.label_mix is not None:
            return (objects.label_mix @ table[: len(objects.label_mix)]).expand(len(objects), -1)
        unknown = len(self.known)
        labels = objects.labels + (objects.labels >= unknown)
        labels = labels.masked_fill(labels >= len(table), unknown)
        if self.training:
            labels = labels.masked_fill(torch.rand(len(labels), device=labels.device) < UNKNOWN_RATE, unknown)
        return table.index_select(0, labels)


class WordVectors(Features):
    """Adds the features ``words``: the label's word vector through one fully connected layer.

    Args:
        out_channels: The layer's width.
    """

    def __init__(self, out_channels: int = 256) -> None:
        super().__init__()
        self.out_channels = out_channels

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.embedding = ClassEmbedding(vocabulary)
        self.linear = nn.Linear(self.embedding.out_channels, self.out_channels)
        return channels.with_features("words", self.out_channels)

    def forward(self, objects: Objects) -> Objects:
        table = self.linear(self.embedding(objects.new_vectors)).relu()  # once a class, not once an object
        return objects.with_features("words", self.embedding.look_up_labels(table, objects))


def _normalize_vectors(vectors: Tensor) -> Tensor:
    """Scale vectors to entries of about unit size, because their norms differ between sources."""
    return nn.functional.normalize(vectors) * vectors.size(1) ** 0.5
