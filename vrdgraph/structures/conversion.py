"""Converting scenes to the graph types of other libraries."""

from typing import TYPE_CHECKING

from vrdgraph.structures.scene_like import SceneLike

if TYPE_CHECKING:
    from networkx import MultiDiGraph
    from torch_geometric.data import Data


def to_networkx(scene: SceneLike, top: int | None) -> "MultiDiGraph":
    """Implement ``Scene.to_networkx``.

    Args:
        scene: The scene.
        top: How many of the best relations to keep; None for all.

    Returns:
        The graph.
    """
    from vrdgraph.structures.networkx_graph import (
        BOX_KEYS,  # networkx is slow to import
        SceneGraph,  # networkx is slow to import
    )

    graph = SceneGraph(image=scene.image)
    for i, (label, box) in enumerate(zip(scene.labels, scene.boxes.tolist(), strict=True)):
        score = {} if scene.object_scores is None else {"score": float(scene.object_scores[i])}
        graph.add_node(i, label=label, **dict(zip(BOX_KEYS, box, strict=True)), **score)
    for r in scene.ranked()[:top]:
        score = {} if scene.relation_scores is None else {"score": float(scene.relation_scores[r])}
        graph.add_edge(*scene.pairs[:, r].tolist(), predicate=scene.predicates[r], **score)
    return graph


def to_pyg(scene: SceneLike, top: int | None) -> "Data":
    """Implement ``Scene.to_pyg``.

    Args:
        scene: The scene.
        top: How many of the best relations to keep; None for all.

    Returns:
        The graph.
    """
    import torch
    from torch_geometric.data import Data

    relations = scene.ranked()[:top]
    object_arrays = {"boxes": scene.boxes, "x": scene.object_features, "object_scores": scene.object_scores}
    relation_arrays = {"edge_attr": scene.relation_features, "edge_scores": scene.relation_scores}
    arrays = object_arrays | {name: x[relations] for name, x in relation_arrays.items() if x is not None}
    # Every graph gets both kinds of score, because the graphs of a batch must have the same keys.
    tensors = {"object_scores": torch.ones(len(scene.labels)), "edge_scores": torch.ones(len(relations))}
    tensors |= {name: torch.tensor(x).float() for name, x in arrays.items() if x is not None}
    return Data(
        edge_index=torch.tensor(scene.pairs[:, relations]),
        labels=list(scene.labels),
        predicates=[scene.predicates[r] for r in relations],
        num_nodes=len(scene.labels),
        **tensors,
    )
