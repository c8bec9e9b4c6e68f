"""The diffusion layer of CDDN."""

import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from vrdgraph.ops.segments import enumerate_segments

# Multiplying by a padded adjacency matrix is faster from about this fraction of non-zero entries, as measured
# on a CPU with 512 channels: compared with fused message passing, and with unfused.
MIN_DENSITY_FUSED, MIN_DENSITY_UNFUSED = 1 / 2, 1 / 64


class DiffusionConv(MessagePassing):
    r"""Eq. 6 of "Context-Dependent Diffusion Network for Visual Relationship Detection" (Cui et al., 2018).

    .. math:: Z = \mathrm{Linear}\left(W \odot [X, AX, \dots, A^H X]\right)

    An edge carries features from ``edge_index[0]`` to ``edge_index[1]``. ``A`` holds the edge weights,
    scaled so that those arriving at a node sum to 1; repeated edges add up, and a node at which nothing
    arrives keeps its own features. As in other torch-geometric layers, there is no activation.

    Args:
        in_channels: Size of a node's input.
        out_channels: Size of a node's output.
        hops: ``H``, the highest power of ``A``.
        num_nodes: Give ``W`` a row for each node, for graphs that all have these nodes in one order.
            By default all nodes share one row, which makes the layer invariant to node order.
        bias: Whether the linear layer has one.
        dense: Force padded matrix products (True) or message passing (False). The results are the
            same; by default each call takes the faster.

    Shapes:
        - ``x``: ``[N, in_channels]``
        - ``edge_index``: ``[2, E]``, int64
        - ``edge_weight``: ``[E]``, not negative; 1 by default
        - ``batch``: ``[N]``, each node's graph; one graph by default. No edge may join two graphs.
        - output: ``[N, out_channels]``

    Example:
        >>> conv = DiffusionConv(8, 4, hops=2)
        >>> conv(torch.randn(3, 8), torch.tensor([[0, 1], [1, 2]])).shape
        torch.Size([3, 4])
    """

    SUPPORTS_FUSED_EDGE_INDEX = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hops: int,
        *,
        num_nodes: int | None = None,
        bias: bool = True,
        dense: bool | None = None,
    ) -> None:
        super().__init__(aggr="sum")
        if hops < 0:
            raise ValueError(f"hops must be 0 or more; got {hops}.")
        self.in_channels, self.out_channels, self.hops = in_channels, out_channels, hops
        self.num_nodes, self.dense = num_nodes, dense
        self.weight = nn.Parameter(torch.empty(num_nodes or 1, hops + 1, in_channels))
        self.linear = nn.Linear((hops + 1) * in_channels, out_channels, bias=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.ones_(self.weight)
        self.linear.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None, batch: Tensor | None = None
    ) -> Tensor:
        if batch is None:
            batch = edge_index.new_zeros(len(x))
        elif not torch.equal(*batch[edge_index]):
            raise ValueError(
                "An edge joins two graphs of the batch. Offset each graph's edge_index by its first node."
            )
        sizes = batch.bincount(minlength=1)
        num_graphs, size = len(sizes), int(sizes.max())
        position = enumerate_segments(batch)
        edge_index, edge_weight = _compute_transitions(x, edge_index, edge_weight)

        dense, fused = self.dense, x.is_cpu and not torch.compiler.is_compiling()
        if dense is None:
            density = MIN_DENSITY_FUSED if fused else MIN_DENSITY_UNFUSED
            dense = len(edge_weight) >= density * num_graphs * size**2
        if dense:
            hops = self._propagate_dense(
                x, edge_index, edge_weight, batch * size + position, num_graphs, size
            )
        else:
            if fused:  # torch-geometric requires sorted edges
                order, shape = edge_index[1].argsort(stable=True), (len(x), len(x))
                edge_index = EdgeIndex(edge_index[:, order], sparse_size=shape, sort_order="col")
                edge_weight = edge_weight[order]
            hops = [x]
            for _ in range(self.hops):
                hops.append(self.propagate(edge_index, x=hops[-1], edge_weight=edge_weight))
        diffused, weight = torch.cat(hops, dim=1), self.weight.flatten(1)  # [N or rows, (H + 1) * channels]

        if self.num_nodes is not None:
            if (sizes != self.num_nodes).any():
                raise ValueError(f"Each graph must have num_nodes={self.num_nodes}; got {sizes.tolist()}.")
            return self.linear(diffused * weight.index_select(0, position))
        if len(x) > self.out_channels:  # a shared W can scale either factor, so scale the smaller
            return nn.functional.linear(diffused, self.linear.weight * weight, self.linear.bias)
        return self.linear(diffused * weight)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight[:, None] * x_j

    def message_and_aggregate(self, edge_index: EdgeIndex, x: Tensor, edge_weight: Tensor) -> Tensor:
        # A weighted sum of rows, without a message for each edge in memory. Sparse products lack bfloat16.
        sources, starts = edge_index.as_tensor()[0], edge_index.get_indptr()[:-1]
        return nn.functional.embedding_bag(sources, x, starts, mode="sum", per_sample_weights=edge_weight)

    def _propagate_dense(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor, slots: Tensor, num_graphs: int, size: int
    ) -> list[Tensor]:
        """The hops of ``x``, with each graph padded to ``size`` nodes and node ``i`` in row ``slots[i]``."""
        source, target = slots[edge_index]
        adjacency = x.new_zeros(num_graphs * size * size).index_add(
            0, target * size + source % size, edge_weight
        )
        adjacency = adjacency.view(num_graphs, size, size)
        padded = x.new_zeros(num_graphs * size, x.size(1)).index_copy(0, slots, x)
        padded = padded.view(num_graphs, size, x.size(1))
        hops = [x]
        for _ in range(self.hops):
            padded = adjacency @ padded
            hops.append(padded.flatten(0, 1).index_select(0, slots))
        return hops

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, hops={self.hops})"


def _compute_transitions(x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> tuple[Tensor, Tensor]:
    """The entries of ``A``: normalised edges, then a loop on each node at which nothing arrives."""
    # Summed in at least float32: bfloat16 cannot count past 256.
    dtype = torch.promote_types(x.dtype, torch.float32)
    weights = x.new_ones(edge_index.size(1), dtype=dtype) if edge_weight is None else edge_weight.to(dtype)
    degree = weights.new_zeros(len(x)).index_add(0, edge_index[1], weights)
    is_isolated = degree == 0
    weights = weights / degree.masked_fill(is_isolated, 1).index_select(0, edge_index[1])
    loops = is_isolated.nonzero().T.expand(2, -1)
    weights = torch.cat([weights, weights.new_ones(loops.size(1))])
    return torch.cat([edge_index, loops], dim=1), weights.to(x.dtype)
