"""The stage of a relation model that runs for each pair: pair features, pair contexts and the head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from vrdgraph.ops.chunking import get_pair_chunk_size, map_pair_chunks
from vrdgraph.ops.pairs import add_reverse_pairs, find_unique_pairs, match_pairs
from vrdgraph.parts import Counterfactual, Features, Head, PairContext, Part
from vrdgraph.structures.batch import Output
from vrdgraph.structures.objects import Objects

CHUNK_VALUE_COUNT = 2**23  # of pair features on a CPU, where larger chunks take more memory and save no time
MIN_PAIR_WIDTH = 2048  # accounts for the hidden layers of a head on narrow features


class PairScores(NamedTuple):
    objects: Objects  # after the pair contexts
    logits: Tensor  # [E, P]
    features: Tensor  # [E, channels] after the pair contexts; [E, 0] if they were computed in chunks
    initial_features: Tensor  # [E, channels] before the pair contexts; likewise


@dataclass
class PairStage:
    """Runs a model's parts on pairs. A part gets a chunk of the pairs only if it sets ``independent_pairs``.

    Attributes:
        features: The model's feature parts.
        contexts: Its pair contexts.
        head: Its head.
        counterfactual: Its correction, if any.
        pair_channels: The largest width of the pair features.
    """

    features: Sequence[Features]
    contexts: Sequence[PairContext]
    head: Head
    counterfactual: Counterfactual | None
    pair_channels: int

    def score_pairs(
        self, objects: Objects, pairs: Tensor, counterfactual_objects: Objects | None, in_chunks: bool
    ) -> PairScores:
        """Compute the logits of pairs.

        Args:
            objects: ``N`` objects after the contexts.
            pairs: ``[2, E]``.
            counterfactual_objects: The objects of the correction's second pass, if it has one.
            in_chunks: Whether to bound the memory, which training cannot.

        Returns:
            A row for each pair.
        """
        score = partial(self._score_together, objects, counterfactual_objects)
        if not (in_chunks and self._are_all_independent()):
            return score(in_chunks, pairs)
        size = self._get_chunk_size(pairs)
        logits = map_pair_chunks(lambda chunk: score(False, chunk).logits, pairs, objects.boxes.size(0), size)
        return PairScores(objects, logits, logits[:, :0], logits[:, :0])

    def embed_pairs(self, output: Output, pairs: Tensor) -> Tensor:
        """Compute ``Head.embed`` of some of the scored pairs.

        Args:
            output: The model's output outside training.
            pairs: ``[2, K]`` pairs among ``output.pairs``, possibly repeated.

        Returns:
            ``[K, width]``.
        """
        objects = output.objects
        if not self._are_all_independent():
            rows = match_pairs(pairs, output.pairs, len(objects))[1]
            return self.head.embed(objects, output.pairs, output.pair_features)[rows]
        pairs, inverse = find_unique_pairs(pairs, len(objects))
        objects, features = self._apply_contexts(
            objects, pairs, self._compute_features(objects, pairs, False)
        )
        return self.head.embed(objects, pairs, features)[inverse]

    def _score_together(
        self, objects: Objects, counterfactual_objects: Objects | None, chunk_features: bool, pairs: Tensor
    ) -> PairScores:
        rows = None
        if self.head.needs_reverses:
            pairs, rows = add_reverse_pairs(pairs, objects.boxes.size(0))
        initial_features = self._compute_features(objects, pairs, chunk_features)
        objects, features = self._apply_contexts(objects, pairs, initial_features)
        logits = self.head(objects, pairs, features)
        if self.counterfactual is not None and counterfactual_objects is not None:
            logits = self.counterfactual(
                logits, counterfactual_objects, pairs, initial_features, self._compute_logits
            )
        if rows is not None:  # drop the added reverses
            logits, features = logits.index_select(0, rows[0]), features.index_select(0, rows[0])
            initial_features = initial_features.index_select(0, rows[0]) if self.contexts else features
        return PairScores(objects, logits, features, initial_features)

    def _compute_features(self, objects: Objects, pairs: Tensor, in_chunks: bool) -> Tensor:
        def compute_columns(part: Features, pairs: Tensor) -> Tensor:
            columns = part.pair_features(objects, pairs)
            return objects.boxes.new_empty(pairs.size(1), 0) if columns is None else columns

        columns = [
            map_pair_chunks(
                partial(compute_columns, part), pairs, objects.boxes.size(0), self._get_chunk_size(pairs)
            )
            if in_chunks and _is_independent(part)
            else compute_columns(part, pairs)
            for part in self._get_pair_feature_parts()
        ]
        columns = [x for x in columns if x.size(1)] or [objects.boxes.new_empty(pairs.size(1), 0)]
        return columns[0] if len(columns) == 1 else torch.cat(columns, dim=1)

    def _apply_contexts(self, objects: Objects, pairs: Tensor, features: Tensor) -> tuple[Objects, Tensor]:
        for context in self.contexts:
            objects, features = context(objects, pairs, features)
        return objects, features

    def _compute_logits(self, objects: Objects, pairs: Tensor, features: Tensor) -> Tensor:
        objects, features = self._apply_contexts(objects, pairs, features)
        return self.head(objects, pairs, features)

    def _get_pair_feature_parts(self) -> list[Features]:
        return [part for part in self.features if type(part).pair_features is not Features.pair_features]

    def _are_all_independent(self) -> bool:
        parts = [*self._get_pair_feature_parts(), *self.contexts, self.head, self.counterfactual]
        return all(_is_independent(part) for part in parts if part is not None)

    def _get_chunk_size(self, pairs: Tensor) -> int:
        size = CHUNK_VALUE_COUNT // max(self.pair_channels, MIN_PAIR_WIDTH)
        return get_pair_chunk_size(pairs.device, 2 * max(1, size // 2))  # even, to keep reverses together


def _is_independent(part: Part) -> bool:
    """Whether the part and all parts that it wraps have declared it."""
    return all(module.independent_pairs for module in part.modules() if isinstance(module, Part))
