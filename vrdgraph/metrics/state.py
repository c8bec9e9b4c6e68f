"""The arithmetic that the functions and the classes share: matches to sums, and sums to metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import torch
from torch import Tensor

from vrdgraph.errors import InputError, require_one_of
from vrdgraph.metrics.matching import Match, compute_match_ranks
from vrdgraph.ops.segments import get_segment_sizes
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.scene import Protocol

KS = (20, 50, 100)

# Sums are fixed-point integers. Unlike floats they add up the same in any order, so metrics do not
# depend on batching or on the number of processes. They overflow at two billion relations.
UNIT = 2**32

# Columns of the state: all truth, unseen truth, then one for each predicate.
ALL, UNSEEN, PREDICATES = 0, 1, 2


@dataclass(frozen=True)
class RecallConfig:
    """How predictions are scored. ``docs/protocols.md`` defines each field."""

    protocol: Protocol = "vg"
    match: Match = "triplet"
    ks: tuple[int, ...] = KS
    iou_threshold: float = 0.5

    def __post_init__(self) -> None:
        require_one_of("protocol", self.protocol, get_args(Protocol))
        require_one_of("match", self.match, get_args(Match))
        if not self.ks or min(self.ks) < 1:
            raise InputError(f"k must be at least 1; got {self.ks}.")
        if not 0 < self.iou_threshold <= 1:
            raise InputError(f"iou_threshold must be above 0 and at most 1; got {self.iou_threshold}.")


def create_empty_state(config: RecallConfig, num_predicates: int) -> tuple[Tensor, Tensor]:
    """Create the sums of no images.

    Args:
        config: The scoring settings, with ``K`` values of k.
        num_predicates: ``P``.

    Returns:
        ``hits``, ``[2, K, P + 2]`` with and without the graph constraint, and ``total``, ``[P + 2]``.
    """
    total = torch.zeros(PREDICATES + num_predicates, dtype=torch.long)
    return total.repeat(2, len(config.ks), 1), total


def count_matches(
    preds: FlatScenes, target: FlatScenes, config: RecallConfig, num_predicates: int
) -> tuple[Tensor, Tensor]:
    """Compute one batch's sums.

    Args:
        preds: The predictions.
        target: The truth of the same images.
        config: The scoring settings.
        num_predicates: ``P``. With 0, there are no per-predicate sums.

    Returns:
        ``hits`` and ``total``, as from ``create_empty_state``.
    """
    ranks = compute_match_ranks(
        preds,
        target,
        top=max(config.ks),
        one_to_one=config.protocol == "vrd",
        match=config.match,
        iou_threshold=config.iou_threshold,
    )
    is_hit = ranks[:, None] < ranks.new_tensor(config.ks)[:, None]  # [2, K, E]

    # A true relation counts in up to three columns.
    all_rows = torch.arange(len(target.predicates), device=ranks.device)
    unseen = all_rows[:0] if target.unseen is None else all_rows[target.unseen]
    predicate_rows = all_rows if num_predicates else all_rows[:0]
    rows = torch.cat([all_rows, unseen, predicate_rows])
    columns = torch.cat(
        [
            torch.full_like(all_rows, ALL),
            torch.full_like(unseen, UNSEEN),
            PREDICATES + target.predicates[predicate_rows],
        ]
    )

    hits, total = (sums.to(ranks.device) for sums in create_empty_state(config, num_predicates))
    weights = torch.full_like(rows, UNIT)
    if config.protocol == "vg":  # a mean over images: in each column, an image's relations share one unit
        weights //= get_segment_sizes(target.relation_batch[rows] * len(total) + columns)
    return hits.index_add_(2, columns, is_hit[:, :, rows] * weights), total.index_add_(0, columns, weights)


def compute_metrics(
    hits: Tensor,
    total: Tensor,
    config: RecallConfig,
    predicates: Sequence[str],
    zero_shot: bool,
    per_predicate: bool,
) -> dict[str, Tensor]:
    """Compute the metrics from their sums.

    Args:
        hits: ``[2, K, P + 2]``.
        total: ``[P + 2]``.
        config: The scoring settings.
        predicates: ``P`` names.
        zero_shot: Whether to add the zero-shot keys.
        per_predicate: Whether to add each predicate's keys.

    Returns:
        Fractions by key, as float64 scalars on the CPU. One with nothing to average is NaN.
    """
    hits, total = hits.cpu(), total.cpu()
    recalls = hits.double() / total  # [2, K, columns]
    predicate_recalls = (
        recalls[..., PREDICATES:][..., total[PREDICATES:] > 0].sort().values
    )  # a fixed order of summation
    kinds = {"R": recalls[..., ALL], "mR": predicate_recalls.mean(dim=2)}
    if zero_shot:
        kinds["zR"] = recalls[..., UNSEEN]
    rows = {prefix + kind: x[row] for row, prefix in enumerate(("", "ng")) for kind, x in kinds.items()}
    rows["F"] = 2 / (1 / rows["R"] + 1 / rows["mR"])
    result = {f"{kind}@{k}": x[i] for kind, x in rows.items() for i, k in enumerate(config.ks)}
    if per_predicate:
        result |= {
            f"{kind}@{k}/{name}": recalls[row, i, column]
            for column, name in enumerate(predicates, start=PREDICATES)
            if total[column]
            for row, kind in enumerate(("R", "ngR"))
            for i, k in enumerate(config.ks)
        }
    return result
