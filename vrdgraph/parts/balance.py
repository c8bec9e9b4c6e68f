"""The trade-off between recall and mean recall."""

from torch import Tensor

from vrdgraph.errors import InputError


def rebalance_scores(scores: Tensor, counts: Tensor, balance: float) -> Tensor:
    """Shift each pair's probability towards the rare predicates.

    A hit adds the same to recall whatever its predicate, and to mean recall in inverse proportion to that
    predicate's frequency. So the weights maximise the expected ``(1 - balance) R + balance mR``.

    Args:
        scores: ``[E, P]`` log probabilities.
        counts: ``[P]`` how often each predicate occurs in training.
        balance: From 0, which changes nothing, to 1.

    Returns:
        ``[E, P]`` log probabilities, with each row's ``logsumexp`` unchanged.
    """
    check_balance(balance)
    if not balance:
        return scores
    counts = counts.clamp(min=1).to(scores)
    shifted = scores + (1 - balance + balance * counts.mean() / counts).log()
    return copy_relatedness(scores, shifted)


def copy_relatedness(original: Tensor, changed: Tensor) -> Tensor:
    """Combine the relatedness of some logits with the predicate distribution of others.

    Args:
        original: ``[E, P]`` logits whose ``logsumexp`` is kept.
        changed: ``[E, P]`` logits whose softmax is kept.

    Returns:
        ``[E, P]`` logits.
    """
    return changed.log_softmax(dim=1) + original.logsumexp(dim=1, keepdim=True)


def check_balance(balance: float) -> None:
    """Raise an ``InputError`` for an invalid ``balance``.

    Args:
        balance: Must be from 0 to 1.
    """
    if not 0 <= balance <= 1:
        raise InputError(f"balance must be from 0 (for recall) to 1 (for mean recall); got {balance}.")
