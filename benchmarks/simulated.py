"""Detections simulated from true boxes, for choices on splits that no real detections cover."""

import numpy as np

from vrdgraph import Scene, write_scenes

# Boxes an image, and the share of true objects among them. They follow the two detections files of VRD test,
# whose best possible recalls, 33% and 57%, are about the squares of these shares.
DETECTORS = {"sparse": (7, 0.62), "dense": (20, 0.8)}
MISLABELLED_FRACTION = 0.35  # the fraction of false positives that are a true object under a similar label


def write_simulated(data, detector, path):
    """Detections for the validation images of a datamodule that has word vectors. Returns ``path``."""
    rng, (count, recall) = np.random.default_rng(0), DETECTORS[detector]
    names, vectors = data.vocabulary.objects, data.vocabulary.vectors
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    similar = dict(zip(names, np.array(names)[np.argsort(-vectors @ vectors.T)[:, 1:6]], strict=True))
    others = [(scene, set(scene.labels)) for scene in data.scenes("train") if scene.labels]

    def simulate_scene(scene):
        true = list(zip(scene.boxes, scene.labels, strict=True))
        detections = [
            (jitter_box(box, 0.08), label, rng.beta(3, 1.5)) for box, label in true if rng.random() < recall
        ]
        unannotated = generate_distractors(scene)
        while len(detections) < count:
            if rng.random() < MISLABELLED_FRACTION:
                box, label = true[rng.integers(len(true))]
                box, label = jitter_box(box, 0.12), str(rng.choice(similar.get(label, [label])))
            else:
                box, label = next(unannotated)
            detections.append((box, label, rng.beta(1.5, 2.5)))
        boxes, labels, scores = zip(*detections, strict=True)
        return Scene(scene.image, np.array(boxes), labels, object_scores=scores)

    def generate_distractors(scene):
        """Objects of the training images with the most labels in common, at their own positions."""
        labels = set(scene.labels)
        for other, _ in sorted(others, key=lambda x: -len(labels & x[1]) / len(labels | x[1])):
            scale = np.tile(scene.boxes[:, 2:].max(axis=0) / (other.boxes[:, 2:].max(axis=0) + 1), 2)
            yield from zip(other.boxes * scale, other.labels, strict=True)

    def jitter_box(box, spread):
        corners = box.reshape(2, 2)
        moved = corners + rng.normal(0, spread, (2, 2)) * (corners[1] - corners[0] + 1)
        return np.sort(moved, axis=0).clip(min=0).flatten()

    path.parent.mkdir(parents=True, exist_ok=True)
    write_scenes([simulate_scene(x) if x.labels else Scene(x.image) for x in data.scenes("val")], path)
    return path
