"""The recalls as torchmetrics classes, whose state is two small tensors of sums."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor
from torchmetrics import Metric

from vrdgraph.errors import InputError
from vrdgraph.metrics.functional import align_scenes, count_scene_matches, format_key
from vrdgraph.metrics.matching import Match
from vrdgraph.metrics.state import KS, RecallConfig, compute_metrics, count_matches, create_empty_state
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.names import Names
from vrdgraph.structures.scene import Protocol, Scene
from vrdgraph.vocabulary import normalize_triplets


class _RecallBase(Metric):
    is_differentiable = False
    higher_is_better = True
    full_state_update = False

    def __init__(
        self,
        ks: Sequence[int],
        *,
        predicates: Sequence[str] | None = None,
        seen: Iterable[Any] | None = None,
        protocol: Protocol = "vg",
        match: Match = "triplet",
        iou_threshold: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if predicates is not None and not predicates:
            raise InputError("predicates must name every predicate in the truth; got none.")
        self.config = RecallConfig(protocol, match, tuple(ks), iou_threshold)
        self.predicates = Names(predicates or ()).spellings
        self.seen = None if seen is None else normalize_triplets(seen)
        # A MetricCollection merges metrics whose states have the same names and agree after one
        # batch, which would report R@50 as R@100. So only equal settings give equal names.
        settings = hash((self.config, tuple(self.predicates), self.seen)) % 2**64
        self._state_names = (f"hits_{settings:x}", f"total_{settings:x}")
        for name, zeros in zip(
            self._state_names, create_empty_state(self.config, len(self.predicates)), strict=True
        ):
            self.add_state(name, zeros, dist_reduce_fx="sum")

    def update(self, preds: Sequence[Scene] | FlatScenes, target: Sequence[Scene] | FlatScenes) -> None:
        """Add a batch.

        Args:
            preds: Predicted scenes, or a flat batch whose predicate ids follow ``predicates``.
            target: The truth, of the same type.
        """
        if isinstance(preds, FlatScenes) and isinstance(target, FlatScenes):
            sums = count_matches(preds, target, self.config, len(self.predicates))
        elif isinstance(preds, Sequence) and isinstance(target, Sequence):
            sums = count_scene_matches(align_scenes(preds, target), self.config, self.predicates, self.seen)
        else:
            raise InputError("preds and target must both be lists of scenes, or both be FlatScenes.")
        for name, batch_sums in zip(self._state_names, sums, strict=True):
            getattr(self, name).add_(batch_sums.to(self.device))

    def _compute_metrics(self, per_predicate: bool = False) -> dict[str, Tensor]:
        hits, total = (getattr(self, name) for name in self._state_names)
        return compute_metrics(
            hits, total, self.config, self.predicates, self.seen is not None, per_predicate
        )


class SceneGraphMetrics(_RecallBase):
    """Every recall for every K from one match. The arguments are those of ``scene_graph_metrics``.

    Args:
        predicates: Every predicate name in the truth. It fixes the size of the state.
    """

    def __init__(
        self, predicates: Sequence[str], *, ks: Sequence[int] = KS, per_predicate: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(ks, predicates=predicates, **kwargs)
        self.per_predicate = per_predicate

    def compute(self) -> dict[str, Tensor]:
        return self._compute_metrics(self.per_predicate)


class Recall(_RecallBase):
    """``R@k``, or ``ngR@k``. It also takes ``protocol``, ``match`` and ``iou_threshold``."""

    kind = "R"

    def __init__(self, k: int = 50, *, graph_constraint: bool = True, **kwargs: Any) -> None:
        super().__init__([k], **kwargs)
        self.key = format_key(self.kind, k, graph_constraint)

    def compute(self) -> Tensor:
        return self._compute_metrics()[self.key]


class MeanRecall(Recall):
    """``mR@k``, or ``ngmR@k``. ``predicates`` names every predicate in the truth."""

    kind = "mR"

    def __init__(self, k: int = 50, *, predicates: Sequence[str], **kwargs: Any) -> None:
        super().__init__(k, predicates=predicates, **kwargs)


class ZeroShotRecall(Recall):
    """``zR@k``, or ``ngzR@k``. ``seen`` is the training scenes, or their triplets of names."""

    kind = "zR"

    def __init__(self, k: int = 50, *, seen: Iterable[Any], **kwargs: Any) -> None:
        super().__init__(k, seen=seen, **kwargs)
