import math

import pytest
import torch

from tests.helpers import get_true_objects, make_batch
from vrdgraph import InputError, Scene, Vocabulary
from vrdgraph.parts import LinearHead, Output, WithoutRepeats

MAN, SHIFTED, FURTHER, HAT = [0, 0, 99, 99], [20, 0, 121, 99], [45, 0, 144, 99], [200, 0, 220, 20]


def compute_factors(scenes, pairs, probs, device, related=False):
    """The factor that WithoutRepeats applies to each pair's probabilities."""
    vocabulary = Vocabulary.from_scenes([Scene("x", [MAN, HAT], ["man", "hat"], [[0], [1]], ["has"])])
    objects = get_true_objects(make_batch(scenes, vocabulary, task="sgcls").to(device))
    logits = torch.tensor(probs, device=device).log()
    output = Output(objects, torch.tensor(pairs, device=device).T, logits, logits, objects, related=related)
    change = WithoutRepeats(LinearHead(), 0.1).scores(output) - logits
    torch.testing.assert_close(change[:, 0], change[:, 1])
    return [round(math.exp(x), 4) for x in change[:, 0].tolist()]


@pytest.mark.parametrize(
    ("box", "label", "probs", "expected"),
    [
        (SHIFTED, "man", [0.4, 0.1], [1, 0.1]),
        (SHIFTED, "man", [0.6, 0.1], [0.1, 1]),
        (MAN, "man", [0.5, 0.2], [1, 0.1]),
        (SHIFTED, "man", [0.1, 0.4], [1, 1]),
        (SHIFTED, "boy", [0.4, 0.1], [1, 1]),
        (FURTHER, "man", [0.4, 0.1], [1, 1]),
    ],
    ids=["weaker", "stronger", "tied", "another predicate", "another label", "another box"],
)
def test_only_the_lower_scored_duplicate_is_suppressed(box, label, probs, expected, device):
    scenes = [Scene("x", [MAN, box, HAT], ["man", label, "hat"])]
    assert compute_factors(scenes, [[0, 2], [1, 2]], [[0.5, 0.2], probs], device) == expected
    assert compute_factors(scenes, [[0, 2], [1, 2]], [[0.5, 0.2], probs], device, related=True) == [1, 1]


def test_suppression_is_not_transitive(device):
    scenes = [Scene("x", [MAN, SHIFTED, FURTHER, HAT], ["man", "man", "man", "hat"])]
    probs = [[0.5, 0.1], [0.4, 0.1], [0.3, 0.1]]
    assert compute_factors(scenes, [[0, 3], [1, 3], [2, 3]], probs, device) == [1, 0.1, 1]


def test_other_images_and_the_reverse_pair_are_not_duplicates(device):
    scenes = [Scene(name, [MAN, HAT], ["man", "hat"]) for name in "xy"]
    assert compute_factors(scenes, [[0, 1], [1, 0], [2, 3]], [[0.5, 0.1]] * 3, device) == [1, 1, 1]


def test_a_weight_outside_0_to_1_is_refused():
    with pytest.raises(InputError, match="above 0 and at most 1; got 0"):
        WithoutRepeats(LinearHead(), 0)
