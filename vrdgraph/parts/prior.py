"""The frequency prior: how often each predicate relates two classes in training."""

import torch
from torch import Tensor

from vrdgraph.errors import InputError
from vrdgraph.nn.constants import ConstantsModule
from vrdgraph.ops.pairs import encode_pairs
from vrdgraph.ops.segments import match_sorted_keys
from vrdgraph.vocabulary import Vocabulary


class FrequencyPrior(ConstantsModule):
    """P(predicate | subject class, object class), from the vocabulary's counts and without a dense table.

    Args:
        vocabulary: The source of the counts.
        smoothing: The pseudo-count of each class pair, distributed by the overall predicate frequencies.
        background: Divide by how often the two classes co-occur in an image, not by how often they are
            related. Pairs that are seldom related then score low for every predicate.
    """

    triplets: Tensor  # [3, T] class pair, predicate, count; sorted by class pair
    totals: Tensor  # [2, U] class pair, denominator; likewise
    predicate_totals: Tensor  # [P] counts

    def __init__(self, vocabulary: Vocabulary, smoothing: float = 1.0, background: bool = False) -> None:
        super().__init__()
        if smoothing <= 0:
            raise InputError(f"smoothing must be above 0; got {smoothing}.")
        self.unknown_id, self.smoothing = len(vocabulary.objects), smoothing
        ids, counts = torch.tensor(vocabulary.triplets).T, torch.tensor(vocabulary.counts)
        triplets = torch.stack([self._encode_labels(ids[[0, 2]]), ids[1], counts], dim=1)
        meetings = torch.tensor(vocabulary.meetings).T
        totals = (
            torch.stack([self._encode_labels(meetings), meetings[2]], dim=1)
            if background
            else triplets[:, ::2]
        )
        predicate_totals = torch.tensor(vocabulary.predicate_counts())
        self.pseudo_total = smoothing * max(1.0, float(totals[:, 1].sum() / counts.sum()))
        self.register_constant("predicate_totals", predicate_totals)
        for name, rows in (("triplets", triplets), ("totals", totals)):
            self.register_constant(name, rows[rows[:, 0].argsort()].T.contiguous())

    def forward(self, labels: Tensor) -> Tensor:
        """Look up the prior.

        Args:
            labels: ``[2, E]`` the classes of the subjects and the objects.

        Returns:
            ``[E, P]`` probabilities.
        """
        probs, rows = self._compute_unique(labels)
        return probs[rows]

    def compute_relatedness(self, labels: Tensor) -> Tensor:
        """Look up the probability that two classes are related by any predicate.

        Args:
            labels: ``[2, E]`` the classes of the subjects and the objects.

        Returns:
            ``[E]`` the row sums of ``forward``.
        """
        probs, rows = self._compute_unique(labels)
        return probs.sum(dim=1)[rows]

    def _compute_unique(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """``[U, P]`` probabilities of the unique class pairs, and ``[E]`` each pair's index among them."""
        keys, inverse = self._encode_labels(labels.clamp(max=self.unknown_id)).unique(return_inverse=True)
        counts = (self.smoothing * self.predicate_totals / self.predicate_totals.sum()).repeat(len(keys), 1)
        rows, matches = match_sorted_keys(keys, self.triplets[0])
        counts[rows, self.triplets[1, matches]] += self.triplets[2, matches]
        rows, matches = match_sorted_keys(keys, self.totals[0])
        totals = torch.zeros_like(keys).index_add_(0, rows, self.totals[1, matches]) + self.pseudo_total
        return counts / totals[:, None], inverse

    def _encode_labels(self, labels: Tensor) -> Tensor:
        return encode_pairs(labels, self.unknown_id + 1)
