"""KVCD's four losses (its Eqs. 9 to 14).

"No relation" is a class whose logit is fixed at 0. A softmax ignores a common shift, so nothing is lost,
and every head can have just one output for each predicate.
"""

import torch
from torch import Tensor, nn

from vrdgraph.errors import InputError
from vrdgraph.parts.base import Channels, Loss
from vrdgraph.structures.batch import Output
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.vocabulary import Vocabulary


class CrossEntropyLoss(Loss):
    """Eq. 14: the mean over the scored pairs. A pair's several predicates share its target equally."""

    gives_probabilities = True

    def forward(self, output: Output, targets: FlatScenes) -> dict[str, Tensor]:
        return {"relation": cross_entropy(output.logits, output.get_pair_targets(targets))}

    def normalise(self, logits: Tensor, related: bool = False) -> Tensor:
        return logits.log_softmax(dim=1) if related else compute_log_probs(logits)[:, :-1]


class VisualLoss(Loss):
    """Eqs. 9 and 10: a linear layer predicts the predicate from the pair features alone."""

    trains_logits = False
    vocabulary_axes = dict.fromkeys(("linear.weight", "linear.bias"), ("predicates",))

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        if not channels.pairs:
            raise InputError("VisualLoss has no pair features to classify. Add Appearance or Layout.")
        self.linear = nn.Linear(channels.pairs, len(vocabulary.predicates))
        return channels

    def forward(self, output: Output, targets: FlatScenes) -> dict[str, Tensor]:
        return {"visual": cross_entropy(self.linear(output.pair_features), output.get_pair_targets(targets))}


class ContextLoss(Loss):
    """Eqs. 11 and 12: a linear layer predicts the predicate from the two objects' features alone."""

    trains_logits = False
    vocabulary_axes = dict.fromkeys(
        ("subject_classifier.weight", "subject_classifier.bias", "object_classifier.weight"), ("predicates",)
    )

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.subject_classifier = nn.Linear(channels.joined, len(vocabulary.predicates))
        self.object_classifier = nn.Linear(channels.joined, len(vocabulary.predicates), bias=False)
        return channels

    def forward(self, output: Output, targets: FlatScenes) -> dict[str, Tensor]:
        features, (subjects, objects) = output.objects.joined(), output.pairs
        logits = self.subject_classifier(features).index_select(0, subjects)
        logits = logits + self.object_classifier(features).index_select(0, objects)
        return {"context": cross_entropy(logits, output.get_pair_targets(targets))}


class ObjectLoss(Loss):
    """Eq. 13: trains a context to correct the labels. It is 0 when they were given."""

    trains_logits = False

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        if not channels.relabels:
            raise InputError(
                "ObjectLoss has nothing to train: no part corrects labels. Add KnowledgeContext."
            )
        return channels

    def forward(self, output: Output, targets: FlatScenes) -> dict[str, Tensor]:
        logits = output.objects.label_logits
        if logits is None or not len(logits):
            return {"object": output.objects.boxes.new_zeros(())}
        return {"object": nn.functional.cross_entropy(logits.float(), targets.labels)}


def compute_log_probs(logits: Tensor) -> Tensor:
    """Normalise logits together with "no relation".

    Args:
        logits: ``[E, P]``.

    Returns:
        ``[E, P + 1]`` log probabilities, with "no relation" last.
    """
    return nn.functional.pad(logits.float(), (0, 1)).log_softmax(dim=1)


def cross_entropy(logits: Tensor, pair_targets: Tensor) -> Tensor:
    """Compute the mean cross-entropy of pairs.

    Args:
        logits: ``[E, P]``.
        pair_targets: ``[E, P]`` bool. A row without a predicate means "no relation".

    Returns:
        A scalar.
    """
    target = torch.cat([pair_targets, ~pair_targets.any(dim=1, keepdim=True)], dim=1)
    return -((compute_log_probs(logits) * target).sum(dim=1) / target.sum(dim=1)).sum() / max(
        len(pair_targets), 1
    )
