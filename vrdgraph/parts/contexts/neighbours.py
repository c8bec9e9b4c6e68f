"""Attention among the objects of an image, the default context."""

from functools import partial

import torch
from torch import Tensor, nn

from vrdgraph.errors import InputError
from vrdgraph.nn.layers import Residual, SubjectObjectProjection
from vrdgraph.ops.chunking import get_pair_chunk_size, map_chunks
from vrdgraph.ops.geometry import PAIR_GEOMETRY_CHANNELS, compute_pair_geometry
from vrdgraph.ops.segments import match_keys
from vrdgraph.parts.base import Channels, Context
from vrdgraph.parts.contexts.distractors import add_distractors
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary


class NeighbourAttention(Context):
    """Adds the features ``neighbours``, by attention over the other objects of each image.

    Each edge is embedded from its two objects and their relative geometry. An object attends to its edges,
    each weighted by the neighbour's detector confidence.

    Args:
        out_channels: The width of the features.
        edge_channels: The width of an edge's embedding.
        heads: The number of attention heads, which divide that width.
        strangers: The fraction of training images to which ``add_distractors`` adds simulated false
            positives.
        dropout: The dropout probability of the residual blocks.
    """

    def __init__(
        self,
        out_channels: int = 128,
        edge_channels: int = 48,
        heads: int = 4,
        strangers: float = 0.5,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if heads < 1 or edge_channels % heads:
            raise InputError(f"heads must divide edge_channels; got {heads} and {edge_channels}.")
        self.out_channels, self.edge_channels, self.heads = out_channels, edge_channels, heads
        self.strangers, self.dropout = strangers, dropout

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.require_object_features(channels)
        width, edge_width = self.out_channels, self.edge_channels
        self.input_mlp = nn.Sequential(nn.Linear(channels.joined, width), Residual(width, self.dropout))
        self.node_norm, self.node_projection = nn.LayerNorm(width), SubjectObjectProjection(width, edge_width)
        self.geometry_projection = nn.Linear(PAIR_GEOMETRY_CHANNELS + 1, edge_width)
        self.attention, self.message = nn.Linear(edge_width, self.heads), nn.Linear(edge_width, edge_width)
        self.output_projection = nn.Linear(edge_width, width)
        self.output_mlp = nn.Sequential(Residual(width, self.dropout), nn.LayerNorm(width))
        return channels.with_features("neighbours", width)

    def forward(self, objects: Objects) -> Objects:
        x = self.input_mlp(objects.joined())
        if self.training and self.strangers and len(objects):
            neighbours, rows = add_distractors(objects, self.strangers)
        else:
            neighbours, rows = objects, torch.arange(x.size(0), device=x.device)
        aggregate = partial(self._aggregate_messages, self.node_norm(x), objects, neighbours, rows)
        messages = map_chunks(aggregate, _split_objects(x.size(0), neighbours.batch))
        return objects.with_features("neighbours", self.output_mlp(x + self.output_projection(messages)))

    def _aggregate_messages(
        self, x: Tensor, objects: Objects, neighbours: Objects, rows: Tensor, chunk: slice
    ) -> Tensor:
        """``[len(chunk), edge_channels]`` for a slice of the objects. ``x[rows]`` are the neighbours'."""
        batch = objects.batch[chunk]
        index, source = match_keys(batch, neighbours.batch)
        is_distinct = index + chunk.start != source
        index, source = index[is_distinct], source[is_distinct]
        target = index + chunk.start

        has_same_label = objects.labels[target] == neighbours.labels[source]
        geometry = compute_pair_geometry(objects.boxes[target], neighbours.boxes[source])
        x_target, x_source = self.node_projection(x, torch.stack([target, rows[source]]))
        edges = (
            x_target
            + x_source
            + self.geometry_projection(torch.cat([geometry, has_same_label[:, None]], dim=1))
        )
        edges = nn.functional.gelu(edges)  # [M, edge_channels]

        # A softmax with an extra logit of 0, so that an object can attend to nothing.
        weights = self.attention(edges).float().clamp(max=20).exp() * neighbours.scores[source, None].float()
        messages = self.message(edges).unflatten(1, (self.heads, -1)) * weights[:, :, None]
        denominators = weights.new_ones(batch.size(0), self.heads).index_add(0, index, weights)
        sums = messages.new_zeros(batch.size(0), *messages.shape[1:]).index_add(0, index, messages)
        return (sums / denominators[:, :, None]).flatten(1)


def _split_objects(num_objects: int, neighbour_batch: Tensor) -> list[slice]:
    """Slices of the objects, each with a bounded number of edges."""
    budget = get_pair_chunk_size(neighbour_batch.device)
    if (
        torch.compiler.is_exporting() or num_objects * len(neighbour_batch) <= budget
    ):  # no host synchronisation
        return [slice(0, None)]
    size = max(1, budget // int(neighbour_batch.bincount().max()))
    return [slice(start, start + size) for start in range(0, num_objects, size)]
