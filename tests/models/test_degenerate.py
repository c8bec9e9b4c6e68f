"""Every model, in every task, on degenerate but valid scenes."""

import math

import pytest
from PIL import Image

from tests.helpers import SMALL_KVCD, TINY, fit
from vrdgraph import CDDN, KVCD, RelationModel, Scene, SceneDataModule, parts, write_scenes
from vrdgraph.nn.backbone import Backbone

BOX, OTHER = [1, 1, 9, 9], [3, 3, 20, 20]
DEGENERATE_SCENES = {
    "no objects": ([], []),
    "one object": ([BOX], ["star"]),
    "related to itself": ([BOX], ["star"], [[0], [0]], ["above"]),
    "no relations": ([BOX, OTHER], ["star", "circle"]),
    "identical, so tied": ([BOX] * 3, ["star"] * 3, [[0, 0], [1, 1]], ["above"] * 2),
    "without area": ([[5, 5, 5, 5], [5, 5, 5, 9]], ["star", "circle"], [[0], [1]], ["above"]),
    "overhanging": ([[-50, -50, 900, 900], [700, 700, 800, 800]], ["star"] * 2, [[0], [1]], ["below"]),
}
NEW = ([BOX, OTHER], ["moon", "star"], [[0, 1], [1, 0]], ["above", "orbits"])
MODELS = {
    "layout": RelationModel,
    "default": lambda **x: RelationModel(
        features=[
            parts.WordVectors(8),
            parts.Layout(8, 8),
            parts.FrozenAppearance("test_resnet", image_size=32),
        ],
        **x,
    ),
    "CDDN": lambda **x: CDDN(**TINY, pair_budget=2, **x),
    "KVCD": lambda **x: KVCD("test_resnet", image_size=32, hidden_channels=8, pair_channels=8, **x),
    "KVCD without pixels": lambda **x: KVCD(**SMALL_KVCD, dependency="vis+ctx", **x),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory, found = tmp_path_factory.mktemp("odd"), []
    for split in ("train", "val", "test"):
        kinds = [*DEGENERATE_SCENES.values(), *[NEW] * (split == "test")]
        write_scenes(
            scenes := [Scene(f"{split}{i}.png", *x) for i, x in enumerate(kinds)],
            directory / f"{split}.jsonl",
        )
        for scene in scenes:
            Image.new("RGB", (64, 48)).save(directory / scene.image)
        # Tied confidences, one of them 0, and for the first image objects where the truth has none.
        for scene, guess in zip(scenes, [scenes[3], *scenes[1:3], scenes[0], *scenes[4:]], strict=True):
            scores = [0, 0.5, 0.5][: len(guess.labels)]
            found.append(Scene(scene.image, guess.boxes, guess.labels, object_scores=scores))
    write_scenes(found, directory / "found.jsonl")
    return directory


@pytest.mark.filterwarnings("ignore:.*(unknown objects|detector)")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("task", ["predcls", "sgcls", "sgdet", "sgdet by a network"])
def test_it_trains_tests_and_predicts_finite_numbers(root, detector, name, task, device, monkeypatch):
    monkeypatch.setattr(Backbone, "load_pretrained", lambda self: None)
    by_network = task.endswith("network")
    model = MODELS[name](detector=parts.FasterRCNN(detector, max_objects=4) if by_network else None)
    detections = None if by_network or task == "predcls" else root / "found.jsonl"
    protocol = "vrd" if name in ("CDDN", "layout") else "vg"
    # One image a batch, so that each kind is a whole batch.
    data = SceneDataModule(root, task=task.split()[0], detections=detections, protocol=protocol, batch_size=1)
    trainer = fit(model, data, accelerator=device, devices=1, num_sanity_val_steps=0, limit_val_batches=0)
    assert all(x.isfinite().all() for x in model.state_dict().values())
    (metrics,) = trainer.test(model, data)
    assert all(math.isfinite(x) for x in metrics.values())
    data.batch_size = 8
    (scenes,) = trainer.predict(model, data)  # a scene refuses a number that is not finite
    assert len(scenes) == 8
    assert any(scene.predicates for scene in scenes) or by_network
