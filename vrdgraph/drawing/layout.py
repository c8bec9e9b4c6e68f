"""Graph layout."""

import math
from collections.abc import Iterable

import networkx as nx
import numpy as np


def compute_layout(nodes: Iterable[int], edges: Iterable[tuple[int, int]]) -> dict[int, np.ndarray]:
    """Position the nodes of a graph. Each connected component gets a cell in proportion to its size.

    Args:
        nodes: The node ids.
        edges: The pairs of them that are linked.

    Returns:
        Each node's x and y in the unit square.
    """
    graph = nx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    components = sorted(
        nx.connected_components(graph), key=lambda component: (-len(component), min(component))
    )
    positions: dict[int, np.ndarray] = {}
    for component, (corner, extent) in zip(
        components, _split_rectangle(list(map(len, components)), np.zeros(2), np.ones(2)), strict=True
    ):
        order = list(nx.dfs_preorder_nodes(graph, min(component)))  # an initial layout with few crossings
        layout = nx.kamada_kawai_layout(graph.subgraph(component), pos=nx.circular_layout(order))
        points = np.array([layout[i] for i in order])
        points = points - points.mean(axis=0)
        points = points @ np.linalg.svd(points)[2].T  # its long axis first
        if extent[1] > 0.6 * extent[0]:  # texts are wide, so vertical edges leave more space for them
            points = points[:, ::-1]
        span = np.ptp(points, axis=0)
        points = (points - points.min(axis=0) - span / 2) / np.maximum(span, 0.3 * span.max() + 1e-9)
        positions |= dict(
            zip(order, corner + extent / 2 + points * (extent - [0.2, 0.12]).clip(min=0), strict=True)
        )
    return positions


def _split_rectangle(
    sizes: list[int], corner: np.ndarray, extent: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Bisect a rectangle recursively across its longer side, into one cell for each size."""
    if len(sizes) < 2:
        return [(corner, extent)] * len(sizes)
    split_index = max(1, int(np.searchsorted(np.cumsum(sizes), math.ceil(sum(sizes) / 2))))
    step = np.eye(2)[int(extent[1] >= extent[0])] * extent * sum(sizes[:split_index]) / sum(sizes)
    first = np.where(step > 0, step, extent)
    return _split_rectangle(sizes[:split_index], corner, first) + _split_rectangle(
        sizes[split_index:], corner + step, extent - step
    )
