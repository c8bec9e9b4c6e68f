"""The two graphs of CDDN (Cui et al., 2018). Both are symmetric and have no loops."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from vrdgraph.ops.boxes import compute_centers, compute_union, iou
from vrdgraph.ops.pairs import enumerate_pairs


def semantic_graph(triplets: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    """Eq. 1: link two classes once for each two triplets that differ only in having one for the other.

    "person ride horse" and "person ride elephant" link horse and elephant.

    Args:
        triplets: ``[T, 3]`` subject, predicate and object ids.
        num_classes: The number of nodes.

    Returns:
        ``edge_index`` as ``[2, E]``, and ``edge_weight`` as ``[E]`` float32 that sums to 1.
    """
    s, p, o = triplets.cpu().numpy().T
    # A role is a triplet without its subject or its object, such as "person ride _" or "_ ride horse".
    roles = np.concatenate([2 * (p * num_classes + o), 2 * (p * num_classes + s) + 1])
    unique_roles, roles = np.unique(roles, return_inverse=True)
    incidence = sparse.csr_array(
        (np.ones(len(roles)), (np.concatenate([s, o]), roles)), shape=(num_classes, len(unique_roles))
    )
    shared = (incidence @ incidence.T).tocoo()  # [C, C]
    is_edge = shared.row != shared.col
    edge_index = torch.from_numpy(np.stack([shared.row[is_edge], shared.col[is_edge]]))
    edge_weight = torch.from_numpy(shared.data[is_edge])
    return edge_index.to(triplets), (edge_weight / edge_weight.sum()).float().to(triplets.device)


def scene_graph(
    boxes: Tensor, batch: Tensor | None = None, iou_threshold: float = 0.5, distance_threshold: float = 0.5
) -> Tensor:
    """Eqs. 4 and 5: link two objects of one image whose boxes overlap or lie close.

    Args:
        boxes: ``[N, 4]`` x1, y1, x2, y2.
        batch: ``[N]`` each box's image; one image by default.
        iou_threshold: Link boxes whose IoU is above this.
        distance_threshold: Link boxes whose centres are closer than this fraction of their union's diagonal.

    Returns:
        ``edge_index`` as ``[2, E]``.
    """
    pairs = enumerate_pairs(boxes.new_zeros(len(boxes), dtype=torch.long) if batch is None else batch)
    a, b = boxes[pairs]
    unions = compute_union(a, b)
    distance, diagonal = (
        (compute_centers(a) - compute_centers(b)).norm(dim=1),
        (unions[:, 2:] - unions[:, :2]).norm(dim=1),
    )
    return pairs[:, (iou(a, b) > iou_threshold) | (distance < distance_threshold * diagonal)]
