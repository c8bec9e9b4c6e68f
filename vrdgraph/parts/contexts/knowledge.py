"""KVCD's relational reasoning (its section 3.2, Eqs. 2 to 6)."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from vrdgraph.ops.boxes import compute_centers
from vrdgraph.ops.segments import argsort_segments, enumerate_segments, get_segment_sizes
from vrdgraph.parts.base import Channels, Context
from vrdgraph.parts.features.words import ClassEmbedding
from vrdgraph.structures.flat import UNLABELLED_ID
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary


class KnowledgeContext(Context):
    """Replaces all features by ``context``, and corrects the labels unless they were given.

    A BiLSTM reads an image's objects from left to right, each as its features and the word vector of its
    best class. A GRU adds a correction to the detector's log probabilities. A second BiLSTM reads the
    first one's output and the word vectors of the corrected labels.

    Args:
        hidden_channels: The width of each direction of the LSTMs, and of the GRU.
        knowledge: False puts zeros in place of the word vectors: the paper's baseline.
        dropout: The dropout probability of each recurrent layer's output.
    """

    vocabulary_axes = dict.fromkeys(("classifier.weight", "classifier.bias"), ("objects",))

    def __init__(self, hidden_channels: int = 512, knowledge: bool = True, dropout: float = 0.2) -> None:
        super().__init__()
        self.hidden_channels, self.knowledge = hidden_channels, knowledge
        self.dropout = nn.Dropout(dropout)

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.embedding = ClassEmbedding(vocabulary)
        hidden, words = self.hidden_channels, self.embedding.out_channels
        self.object_lstm = nn.LSTM(channels.joined + words, hidden, bidirectional=True)
        self.decoder = nn.GRU(2 * hidden, hidden)
        self.classifier = nn.Linear(hidden, len(vocabulary.objects) + 1)
        for parameter in self.classifier.parameters():  # so that it initially changes no label
            nn.init.zeros_(parameter)
        self.relation_lstm = nn.LSTM(2 * hidden + words, hidden, bidirectional=True)
        return replace(channels, objects={"context": 2 * hidden}, relabels=True)

    def forward(self, objects: Objects) -> Objects:
        if not len(objects):  # the recurrent layers reject an empty batch
            return replace(
                objects, features={"context": objects.boxes.new_empty(0, 2 * self.hidden_channels)}
            )
        rows, batch_sizes, inverse = pack_objects(objects)

        def run_rnn(layer: nn.Module, *columns: Tensor) -> Tensor:
            packed, _ = layer(PackedSequence(torch.cat(columns, dim=1).index_select(0, rows), batch_sizes))
            return self.dropout(packed.data.index_select(0, inverse))

        context = run_rnn(self.object_lstm, objects.joined(), self._embed_labels(objects))
        if objects.label_logits is not None:
            objects = relabel_objects(
                objects, objects.label_logits + self.classifier(run_rnn(self.decoder, context))
            )
        return replace(
            objects, features={"context": run_rnn(self.relation_lstm, context, self._embed_labels(objects))}
        )

    def _embed_labels(self, objects: Objects) -> Tensor:
        return self.embedding.look_up_labels(self.embedding(objects.new_vectors), objects) * self.knowledge


def pack_objects(objects: Objects) -> tuple[Tensor, Tensor, Tensor]:
    """Arrange each image's objects as a packed sequence, sorted by the x of their centres.

    Args:
        objects: ``N`` objects; at least one.

    Returns:
        ``[N + 1]`` the object of each packed row, ``[steps]`` the batch sizes, and ``[N]`` each object's
        packed row.
    """
    order = torch.arange(len(objects), device=objects.batch.device)
    for key in (*objects.boxes.T, compute_centers(objects.boxes)[:, 0]):  # the corners only break ties
        order = order[argsort_segments(objects.batch[order], -key[order])]
    steps = enumerate_segments(objects.batch[order])
    longest_first = argsort_segments(steps, get_segment_sizes(objects.batch[order]))
    rows, batch_sizes = order[longest_first], steps.bincount().cpu()
    # Add a dummy sequence of one row. With equal lengths, as for one image, torch would dispatch to oneDNN,
    # which copies all the weights in each call and is several times slower at the paper's widths.
    packed_rows, dummy_row = rows.argsort(), int(batch_sizes[0])
    batch_sizes[0] += 1
    return (
        torch.cat([rows[:dummy_row], rows[:1], rows[dummy_row:]]),
        batch_sizes,
        packed_rows + (packed_rows >= dummy_row),
    )


def relabel_objects(objects: Objects, logits: Tensor) -> Objects:
    """Replace the labels by the most probable classes. A label outside the vocabulary is kept.

    Args:
        objects: ``N`` objects.
        logits: ``[N, C + 1]``.

    Returns:
        The objects with new labels, scores and label logits.
    """
    scores, labels = logits.detach().float().softmax(dim=1)[:, :-1].max(dim=1)
    is_in_vocabulary = (objects.labels < logits.size(1) - 1) | (objects.labels == UNLABELLED_ID)
    labels, scores = (
        labels.where(is_in_vocabulary, objects.labels),
        scores.where(is_in_vocabulary, objects.scores),
    )
    return replace(objects, labels=labels, scores=scores, label_logits=logits)
