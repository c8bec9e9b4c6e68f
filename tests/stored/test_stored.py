"""Each format's checkpoints give what the release that wrote them gave."""

from pathlib import Path

import pytest
import torch

from tests.stored.make import MODELS, predict_scene, resume_run, write_dataset
from vrdgraph import DetectionModel, RelationModel, read_scenes
from vrdgraph.checkpoint.format import FORMAT_VERSION

pytestmark = pytest.mark.parametrize(
    "directory",
    [Path(__file__).with_name(f"format_{version}") for version in range(1, FORMAT_VERSION + 1)],
    ids=lambda directory: directory.name,
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("stored"))


def assert_same_scene(actual, path):
    (expected,) = read_scenes(path)
    assert expected.labels
    assert (actual.labels, actual.predicates) == (expected.labels, expected.predicates)
    assert actual.pairs.tolist() == expected.pairs.tolist()
    assert actual.boxes == pytest.approx(expected.boxes, abs=1e-2)
    for name in ("object_scores", "relation_scores"):
        torch.testing.assert_close(getattr(actual, name), getattr(expected, name), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_predictions_are_unchanged(directory, root, name):
    model = (DetectionModel if name == "detector" else RelationModel).load_from_checkpoint(
        directory / f"{name}.ckpt"
    )
    assert_same_scene(predict_scene(model, name, root), directory / f"{name}.jsonl")


def test_a_resumed_run_gives_the_same_predictions(directory, root):
    model = resume_run(directory / "resumable.ckpt", root)
    assert_same_scene(predict_scene(model, "", root), directory / "resumed.jsonl")
