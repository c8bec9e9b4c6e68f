import numpy as np
import pytest
from PIL import Image

from vrdgraph import InputError, SceneDataModule, read_scenes
from vrdgraph.data import write_shapes


def test_relations_are_true_of_the_pixels_and_boxes_and_shade_is_not_in_the_boxes():
    data, hints = SceneDataModule(), []
    for scene in data.scenes("train"):
        pixels = np.asarray(Image.open(data.reader.root / scene.image)).astype(int)
        x, y = ((scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2).astype(int).T
        light = pixels[y, x].max(axis=1) + pixels[y, x].min(axis=1)
        for (s, o), predicate in zip(scene.pairs.T, scene.predicates, strict=True):
            assert {
                "left of": x[s] < x[o],
                "right of": x[s] > x[o],
                "above": y[s] < y[o],
                "below": y[s] > y[o],
                "brighter than": light[s] > light[o],
                "darker than": light[s] < light[o],
                "pops": (scene.labels[s], scene.labels[o]) == ("triangle", "circle"),
                "decorates": (scene.labels[s], scene.labels[o]) == ("star", "square"),
            }[predicate]
            if predicate == "brighter than":
                width = scene.boxes[:, 2] - scene.boxes[:, 0]
                hints.append(np.sign([s - o, x[s] - x[o], y[s] - y[o], width[s] - width[o]]))
    assert len(hints) == 400
    assert np.abs(np.mean(hints, axis=0)).max() < 0.15  # three standard errors


def test_it_is_seeded_and_overwrites_nothing(shapes, tmp_path):
    write_shapes(tmp_path, train=0, val=0, test=7)
    assert read_scenes(tmp_path / "test.jsonl") == read_scenes(shapes / "test.jsonl")
    with pytest.raises(InputError, match="not empty"):
        write_shapes(tmp_path)
