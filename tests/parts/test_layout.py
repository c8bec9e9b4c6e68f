import math

import pytest
import torch

from tests.helpers import get_true_objects, make_batch, make_random_scenes
from vrdgraph import Vocabulary
from vrdgraph.ops.geometry import compute_box_geometry, compute_pair_geometry
from vrdgraph.parts import Channels, Layout


def test_geometry_equals_manually_computed_values():
    a, b = torch.tensor([[0.0, 0, 19, 9]]), torch.tensor([[10.0, 5, 19, 44]])  # 20 x 10 and 10 x 40
    relative_box = [0.25, 0.1, 0.5, 0.9, 0.375, 0.5, 0.25, 0.8]
    expected = [*(4 * x - 2 for x in relative_box), math.log(0.25) + 2, math.log(0.8) + 2, math.log(4)]
    assert compute_box_geometry(b, torch.tensor([[40.0, 50]]))[0].tolist() == pytest.approx(
        expected, abs=1e-6
    )

    relative_boxes = [0, 0, 19 / 20, 9 / 45, 10 / 20, 5 / 45, 19 / 20, 44 / 45]
    overlaps = [50 / 200, 50 / 400, 50 / 550]
    ratios = [-5 / 20, -20 / 10, -5 / 10, -20 / 40, -10 / 10, -5 / 10]
    logs = [2, 1 / 4, 0.5**0.5, 45 / 20]
    expected = [
        *(4 * x - 2 for x in relative_boxes),
        *(3 * x for x in overlaps),
        *map(math.asinh, ratios),
        *map(math.log, logs),
    ]
    assert compute_pair_geometry(a, b)[0].tolist() == pytest.approx(expected, abs=1e-6)


def test_boxes_are_normalised_for_each_image(device):
    scenes = make_random_scenes(0)
    vocabulary, part = Vocabulary.from_scenes(scenes), Layout(8, 8)
    part.build(vocabulary, Channels())
    together = part.to(device)(get_true_objects(make_batch(scenes, vocabulary).to(device))).joined()
    alone = [part(get_true_objects(make_batch([scene], vocabulary).to(device))).joined() for scene in scenes]
    torch.testing.assert_close(together, torch.cat(alone))
