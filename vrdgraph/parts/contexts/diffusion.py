"""CDDN's two diffusions (Cui et al., 2018, sections 3.3 and 3.4)."""

from collections.abc import Hashable

import torch
from torch import Tensor

from vrdgraph import nn  # its names load on first use, because torch-geometric is slow to import
from vrdgraph.errors import InputError
from vrdgraph.nn.cache_key import get_cache_key
from vrdgraph.parts.base import Channels, Context
from vrdgraph.parts.features.words import ClassEmbedding
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary


class SemanticDiffusion(Context):
    """Adds the features ``semantic``: the label's word vector, diffused over the graph of all classes.

    Hop 0 is the class's own vector, so this part can replace ``WordVectors``.

    Args:
        hops: The longest walk.
        out_channels: The width of the features.
    """

    vocabulary_axes = {"conv.weight": ("objects",)}
    edge_index: Tensor
    edge_weight: Tensor

    def __init__(self, hops: int = 4, out_channels: int = 256) -> None:
        super().__init__()
        self.hops, self.out_channels = hops, out_channels

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        num_nodes = len(vocabulary.objects) + 1  # "unknown" is a node without edges
        edge_index, edge_weight = nn.semantic_graph(torch.tensor(vocabulary.triplets), num_nodes)
        self.register_constant("edge_index", edge_index)
        self.register_constant("edge_weight", edge_weight)
        self.embedding = ClassEmbedding(vocabulary)
        self.conv = nn.DiffusionConv(
            self.embedding.out_channels, self.out_channels, self.hops, num_nodes=num_nodes
        )
        self._cache: tuple[Hashable, Tensor] | None = None
        return channels.with_features("semantic", self.out_channels)

    def forward(self, objects: Objects) -> Objects:
        if torch.is_grad_enabled():
            self._cache, table = None, self._compute_table()
        else:  # it is the same for every batch until the weights change
            state = get_cache_key(self)
            if self._cache is None or self._cache[0] != state:
                self._cache = state, self._compute_table()
            table = self._cache[1]
        return objects.with_features("semantic", self.embedding.look_up_labels(table, objects))

    def _compute_table(self) -> Tensor:
        """``[C + 1, out_channels]`` the diffused vector of each class."""
        return self.conv(self.embedding(), self.edge_index, self.edge_weight).relu()


class SceneDiffusion(Context):
    """Replaces one kind of features by their diffusion among the objects that overlap or are close.

    Args:
        source: The name of the features.
        hops: The longest walk.
        out_channels: Their width afterwards.
        iou_threshold: The paper's t1.
        distance_threshold: The paper's t2.
    """

    def __init__(
        self,
        source: str = "appearance",
        hops: int = 1,
        out_channels: int = 256,
        iou_threshold: float = 0.5,
        distance_threshold: float = 0.5,
    ) -> None:
        super().__init__()
        self.source, self.hops, self.out_channels = source, hops, out_channels
        self.iou_threshold, self.distance_threshold = iou_threshold, distance_threshold

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        if self.source not in channels.objects:
            raise InputError(
                f"SceneDiffusion needs the features {self.source!r}, but the parts before it compute "
                f"{list(channels.objects)}. Add a part that computes them, or set source to one of those."
            )
        self.conv = nn.DiffusionConv(channels.objects[self.source], self.out_channels, self.hops)
        return channels.with_features(self.source, self.out_channels)

    def forward(self, objects: Objects) -> Objects:
        edge_index = nn.scene_graph(objects.boxes, objects.batch, self.iou_threshold, self.distance_threshold)
        diffused = self.conv(objects.features[self.source], edge_index, batch=objects.batch)
        return objects.with_features(self.source, diffused.relu())
