import math

import pytest
import torch

from tests import reference
from tests.helpers import make_batch, make_random_scenes
from vrdgraph import Scene, Vocabulary
from vrdgraph.parts import Channels, GivenBoxes, LinearHead, Output, WithPrior
from vrdgraph.parts.prior import FrequencyPrior

BOX = [0, 0, 1, 1]


def test_scores_add_the_weighted_prior_and_both_confidences_and_back_off_for_unknown_labels():
    train = make_random_scenes(0)
    vocabulary = Vocabulary.from_scenes(train)
    head = WithPrior(LinearHead(), weight=0.4, smoothing=2)
    head.build(vocabulary, Channels({"x": 1}))
    scene = Scene("a", [BOX] * 4, ["a", "b", "y", "z"], object_scores=[0.9, 0.5, 0.1, 1])
    with pytest.warns(UserWarning, match="unknown objects: 'y', 'z'"):
        objects = GivenBoxes()(make_batch([scene], vocabulary).inputs)
    pairs, logits = torch.tensor([[0, 1, 3, 0], [1, 0, 0, 3]]), torch.randn(4, 3)
    added = [
        [
            0.4 * math.log(reference.compute_prior(train, scene.labels[s], p, scene.labels[o], smoothing=2))
            + math.log(scene.object_scores[s] * scene.object_scores[o])
            for p in "pqr"
        ]
        for s, o in pairs.T.tolist()
    ]
    torch.testing.assert_close(
        head.scores(Output(objects, pairs, logits, logits[:, :0], objects)), logits + torch.tensor(added)
    )


def test_background_divides_by_the_class_cooccurrence_count():
    scene = Scene("a", [BOX] * 5, ["cat"] + ["mat"] * 4, [[0], [1]], ["on"])
    prior = FrequencyPrior(Vocabulary.from_scenes([scene]), smoothing=1, background=True)
    # One of the 20 ordered pairs is related, so the extra relation comes with 20 extra pairs.
    expected = [(1 + 1) / (4 + 20), 1 / (12 + 20), 1 / 20]
    assert prior(torch.tensor([[0, 1, 0], [1, 1, 0]])).flatten().tolist() == pytest.approx(expected)
