"""The operations that are generic over a structure's fields."""

from dataclasses import dataclass, replace

import pytest
import torch
from torch import Tensor

from tests.helpers import make_batch, make_random_scenes
from vrdgraph import Vocabulary
from vrdgraph.parts import Objects
from vrdgraph.structures.pyramid import Pyramid


@dataclass
class MaskedObjects(Objects):
    masks: Tensor | None = None


@pytest.fixture
def objects():
    scenes, rows = make_random_scenes(0), torch.arange(4)
    return MaskedObjects(
        torch.rand(4, 4),
        rows,
        rows / 4,
        rows // 2,
        label_logits=torch.rand(4, 5),
        pyramid=Pyramid({4: torch.rand(2, 3, 8, 8)}, torch.ones(2, 2), torch.ones(2, 2)),
        features={"x": torch.rand(4, 3)},
        maps={"m": torch.rand(2, 3, 5, 5)},
        targets=make_batch(scenes, Vocabulary.from_scenes(scenes)).targets,
        masks=torch.rand(4, 6),
    )


def test_to_moves_nested_tensors_and_the_fields_of_a_subclass(objects):
    moved = objects.to("meta")
    tensors = [
        moved.boxes,
        moved.features["x"],
        moved.maps["m"],
        moved.pyramid.levels[4],
        moved.targets.pairs,
    ]
    assert {x.device.type for x in [*tensors, moved.masks]} == {"meta"}
    assert objects.features["x"].device.type == "cpu"


@pytest.mark.parametrize("index", [[1, 3], slice(1, None, 2), torch.tensor([False, True, False, True])])
def test_select_takes_the_rows_of_every_column_and_keeps_shared_fields(objects, index):
    selected = objects.select(index)
    assert selected.labels.tolist() == [1, 3]
    assert selected.features["x"].equal(objects.features["x"][[1, 3]])
    assert selected.masks.equal(objects.masks[[1, 3]])
    assert selected.maps["m"] is objects.maps["m"]


def test_concatenate_inverts_select_and_drops_incomplete_columns(objects):
    first, second = objects.select([0]), replace(objects.select([1, 2, 3]), label_logits=None)
    joined = MaskedObjects.concatenate([first, second])
    for name in ("boxes", "labels", "scores", "batch", "features", "masks"):
        torch.testing.assert_close(getattr(joined, name), getattr(objects, name))
    assert joined.label_logits is None
