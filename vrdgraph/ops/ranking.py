"""Selecting each image's best relations from a score for every predicate on every pair."""

import torch
from torch import Tensor

from vrdgraph.ops.segments import argsort_segments, enumerate_segments, select_top_k

PREFILTER_TOP_K = 5  # affects the speed only


def select_top_relations(scores: Tensor, batch: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Select each image's ``k`` best triplets, and the best predicate of each of its ``k`` best pairs.

    That suffices to compute recall up to ``k``, with and without the graph constraint.

    Args:
        scores: ``[E, P]``; higher is better.
        batch: ``[E]`` each pair's image.
        k: How many to select of each kind.

    Returns:
        ``[K]`` pair indices and ``[K]`` predicates, sorted by image and then by descending score.
    """
    top_pairs = select_top_k(batch, scores.amax(dim=1), k)  # the best triplets all lie on the best pairs
    scores, batch = scores[top_pairs], batch[top_pairs]

    # Sorting dominates the time, so a few scores of each pair first give a lower bound on the k-th best.
    candidates = scores.topk(min(PREFILTER_TOP_K, scores.size(1)), dim=1).values
    candidate_batch, candidates = batch.repeat_interleave(candidates.size(1)), candidates.flatten()
    order = argsort_segments(candidate_batch, candidates)
    kth = order[enumerate_segments(candidate_batch[order]) == k - 1]
    thresholds = torch.full_like(batch.bincount(), -torch.inf, dtype=scores.dtype)  # [B]
    thresholds[candidate_batch[kth]] = candidates[kth]
    best = scores.argmax(dim=1, keepdim=True)
    rows, predicates = (scores >= thresholds[batch, None]).scatter(1, best, True).nonzero().unbind(dim=1)

    order = argsort_segments(batch[rows], scores[rows, predicates])
    rows, predicates = rows[order], predicates[order]
    is_selected = (enumerate_segments(batch[rows]) < k) | (predicates == best[rows, 0])
    return top_pairs[rows[is_selected]], predicates[is_selected]
