"""KVCD's correction ``V - V1`` (its section 3.3), a kind of Total Direct Effect (Tang et al., 2020)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from vrdgraph.errors import InputError, require_one_of
from vrdgraph.parts.balance import copy_relatedness
from vrdgraph.parts.base import Channels, Part
from vrdgraph.structures.objects import Objects
from vrdgraph.utils.distributed import is_distributed
from vrdgraph.vocabulary import Vocabulary

Averaged = Literal["objects", "labels", "pairs"]
DECAY = 0.99  # for each step, because the features change during training


class RunningMean(nn.Module):
    """An exponential moving average of rows over all processes. As a ratio of sums, it has no initial bias.

    Args:
        channels: The width of a row.
    """

    totals: Tensor  # [channels + 1] the decayed sums, and the decayed row count

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("totals", torch.zeros(channels + 1))

    def update(self, rows: Tensor) -> None:
        """Add one step's rows.

        Args:
            rows: ``[R, channels]``.
        """
        totals = nn.functional.pad(rows.detach().float().sum(dim=0), (0, 1), value=len(rows))
        if is_distributed():
            torch.distributed.all_reduce(totals)
        self.totals.mul_(DECAY).add_(totals)

    def forward(self) -> Tensor:
        return self.totals[:-1] / self.totals[-1].clamp(min=1e-12)


class Counterfactual(Part):
    """Outside training, subtracts the logits of a second pass in which some inputs are their training means.

    It tracks all three means, so each argument can be changed on a trained checkpoint.

    Args:
        averaged: The inputs that the second pass replaces: the object features before the contexts, the
            labels that the contexts embed, or the pair features. With none, there is no second pass.
        strength: The factor on the second pass's logits.
        keep_relatedness: Shift each pair's corrected logits to their original ``logsumexp``, so that only the
            distribution over its predicates changes.
    """

    independent_pairs = True
    mutable_attributes = ("averaged", "strength", "keep_relatedness")
    vocabulary_axes = {"label_mean.totals": ("objects",)}

    def __init__(
        self,
        averaged: Sequence[Averaged] = ("objects", "labels"),
        strength: float = 1.0,
        keep_relatedness: bool = False,
    ) -> None:
        super().__init__()
        for name in [averaged] if isinstance(averaged, str) else averaged:
            require_one_of("each of averaged", name, get_args(Averaged))
        self.averaged, self.strength, self.keep_relatedness = averaged, strength, keep_relatedness

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        if "pairs" in self.averaged and not channels.pairs:
            raise InputError("Counterfactual has no pair features to average. Add Appearance or Layout.")
        self.feature_widths, self.unknown_id = channels.objects, len(vocabulary.objects)
        self.object_mean, self.pair_mean = RunningMean(channels.joined), RunningMean(channels.pairs)
        self.label_mean = RunningMean(self.unknown_id + 1)
        return channels

    def track(self, described: Objects, pair_features: Tensor) -> None:
        """Update the means in training.

        Args:
            described: The objects before the contexts.
            pair_features: ``[E, channels]`` before the pair contexts.
        """
        labels = described.labels.clamp(max=self.unknown_id)
        self.object_mean.update(described.joined())
        self.label_mean.update(nn.functional.one_hot(labels, self.unknown_id + 1))
        self.pair_mean.update(pair_features)

    def imagine(
        self, described: Objects, objects: Objects, contexts: Callable[[Objects], Objects]
    ) -> Objects | None:
        """Compute the objects of the second pass.

        Args:
            described: The objects before the contexts.
            objects: The objects after them.
            contexts: Applies the contexts.

        Returns:
            The counterfactual objects after the contexts, or None if there is no second pass.
        """
        if not self.averaged or not self.strength:
            return None
        if "objects" in self.averaged:
            means = (
                self.object_mean().expand(len(described), -1).split(list(self.feature_widths.values()), dim=1)
            )
            described = replace(described, features=dict(zip(self.feature_widths, means, strict=False)))
        if "labels" in self.averaged:
            described = replace(described, label_mix=self.label_mean(), label_logits=None)
        return contexts(described) if "objects" in self.averaged or "labels" in self.averaged else objects

    def forward(
        self,
        logits: Tensor,
        imagined: Objects,
        pairs: Tensor,
        pair_features: Tensor,
        head: Callable[[Objects, Tensor, Tensor], Tensor],
    ) -> Tensor:
        """Correct the logits.

        Args:
            logits: ``[E, P]`` from the first pass.
            imagined: The result of ``imagine``.
            pairs: ``[2, E]``.
            pair_features: ``[E, channels]`` before the pair contexts.
            head: Applies the pair contexts and the head.

        Returns:
            ``[E, P]`` corrected logits.
        """
        if "pairs" in self.averaged:
            pair_features = self.pair_mean().expand(len(pair_features), -1)
        factual = logits.float()
        corrected = factual - self.strength * head(imagined, pairs, pair_features)
        return copy_relatedness(factual, corrected) if self.keep_relatedness else corrected
