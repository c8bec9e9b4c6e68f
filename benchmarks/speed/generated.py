"""Seeded input with about the sizes and skew of Visual Genome."""

import json

import h5py
import numpy as np
from PIL import Image

from vrdgraph import Scene, write_scenes

WIDTH, HEIGHT = 800, 600


def sample_zipf(rng, choices, count):
    """Ids whose frequencies follow Zipf's law."""
    weights = 1 / np.arange(1, choices + 1)
    return rng.choice(choices, count, p=weights / weights.sum())


def make_boxes(rng, count):
    """Whole pixels. The median side is a quarter of the image's."""
    sides = np.exp(rng.normal(-1.4, 0.8, (count, 1)) + rng.normal(0, 0.4, (count, 2))).clip(0.01, 1)
    corners = rng.random((count, 2)) * (1 - sides)
    return (np.hstack([corners, corners + sides]) * ([WIDTH - 1, HEIGHT - 1] * 2)).round()


def make_scenes(count, objects=None, classes=150, predicates=50, seed=0):
    """Each has that many objects, or 11 on average, and two relations for every three objects."""
    rng = np.random.default_rng(seed)
    scenes = []
    for i in range(count):
        n = objects or 2 + rng.negative_binomial(3, 0.25)
        subjects = rng.integers(n, size=max(1, 2 * n // 3))
        scenes.append(
            Scene(
                f"{seed}-{i}.jpg",
                make_boxes(rng, n),
                [f"class {x}" for x in sample_zipf(rng, classes, n)],
                [subjects, (subjects + rng.integers(1, n, len(subjects))) % n],
                [f"predicate {x}" for x in sample_zipf(rng, predicates, len(subjects))],
                width=WIDTH,
                height=HEIGHT,
            )
        )
    return scenes


def make_predictions(truth, seed=1):
    """100 predictions for each scene on jittered boxes. About half of the truth is among them."""
    rng = np.random.default_rng(seed)
    for scene in truth:
        pairs = rng.integers(len(scene.labels), size=(2, 100))
        names = [f"predicate {x}" for x in sample_zipf(rng, 50, 100)]
        correct_count = min(100, (len(scene.predicates) + 1) // 2)
        pairs[:, :correct_count], names[:correct_count] = (
            scene.pairs[:, :correct_count],
            scene.predicates[:correct_count],
        )
        jittered = (scene.boxes + np.tile(rng.normal(0, 3, (len(scene.labels), 2)), 2)).round(1)
        scores = np.sort(rng.random(100).round(6))[::-1]
        order = rng.permutation(100)
        yield Scene(
            scene.image,
            jittered,
            scene.labels,
            pairs[:, order],
            [names[i] for i in order],
            relation_scores=scores,
        )


def write_dataset(directory, images=False, **counts):
    """Scene files with those numbers of scenes, and photograph-sized JPEG files if asked."""
    for split, count in counts.items():
        seed = ("train", "val", "test").index(split)
        write_scenes(scenes := make_scenes(count, seed=seed), directory / f"{split}.jsonl")
        rng = np.random.default_rng(seed)
        for scene in scenes if images else ():
            coarse = Image.fromarray(rng.integers(256, size=(75, 100, 3), dtype=np.uint8))
            coarse.resize((WIDTH, HEIGHT)).save(directory / scene.image)
    return directory


def write_vg150(directory, count):
    """VG150's three files, with 10 boxes and 6 relations an image on average."""
    rng = np.random.default_rng(0)
    objects, relations = 2 + rng.negative_binomial(3, 0.268, count), rng.negative_binomial(2, 0.26, count)
    first, first_relation = objects.cumsum() - objects, relations.cumsum() - relations
    corners = make_boxes(rng, objects.sum()) * 1024 / WIDTH
    ends = rng.integers(objects.repeat(relations), size=(2, relations.sum())) + first.repeat(relations)
    arrays = {
        "split": 2 * (rng.random(count) < 0.3),
        "img_to_first_box": first,
        "img_to_last_box": first + objects - 1,
        "img_to_first_rel": np.where(relations, first_relation, -1),
        "img_to_last_rel": np.where(relations, first_relation + relations - 1, -1),
        "boxes_1024": np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]),
        "labels": 1 + sample_zipf(rng, 150, (objects.sum(), 1)),
        "relationships": ends.T,
        "predicates": 1 + sample_zipf(rng, 50, (relations.sum(), 1)),
    }
    directory.mkdir(exist_ok=True)
    with h5py.File(directory / "VG-SGG.h5", "w") as file:
        file.update({name: x.astype(np.int32) for name, x in arrays.items()})
    names = {"idx_to_label": 150, "idx_to_predicate": 50}
    names = {key: {i + 1: f"{key[7:]} {i}" for i in range(size)} for key, size in names.items()}
    (directory / "VG-SGG-dicts.json").write_text(json.dumps(names))
    shared = {"width": WIDTH, "height": HEIGHT, "coco_id": None, "flickr_id": None}
    url = "https://example.org/visual-genome/VG_100K/{}.jpg"
    image_data = [{"image_id": i, "url": url.format(i), **shared} for i in range(10**4, 10**4 + count)]
    (directory / "image_data.json").write_text(json.dumps(image_data))
    return directory


def write_glove(path, words):
    """A text file of 300-wide vectors. The numbers repeat, which does not reduce the parsing time."""
    rng = np.random.default_rng(0)
    rows = [" ".join(f"{x:.5g}" for x in rng.normal(0, 0.4, 300)) for _ in range(997)]
    with path.open("w") as file:
        file.writelines(f"word{i} {rows[i % 997]}\n" for i in range(words))
    return path
