"""A simulated classifier, for SGCls on annotations that come without images."""

from collections import Counter

import numpy as np
from scipy.special import softmax

from vrdgraph import Scene, write_scenes
from vrdgraph.data import open_dataset

SIGNAL, TOP_K = 3.0, 10


def write_noisy_labels(root, path, seed=0):
    """A detections file that lists each true box of each split with its ten likeliest labels.

    Each class gets unit Gaussian evidence, and the true one ``SIGNAL`` more. The scores are the exact
    posterior under the training frequencies, so only an object's position and neighbours can improve them.
    """
    reader, rng = open_dataset(root), np.random.default_rng(seed)
    counts = Counter(name for scene in reader.read("train") for name in scene.labels)
    names, log_prior = np.array(list(counts)), np.log(list(counts.values()))
    detections = []
    for scene in (scene for split in reader.splits for scene in reader.read(split)):
        is_true = np.array(scene.labels, dtype=str)[:, None] == names
        probs = softmax(SIGNAL * (rng.normal(size=is_true.shape) + SIGNAL * is_true) + log_prior, axis=1)
        top = np.argsort(-probs, axis=1)[:, :TOP_K]
        scores = np.take_along_axis(probs, top, axis=1).ravel().round(5)
        boxes = scene.boxes.repeat(top.shape[1], axis=0)
        detections.append(Scene(scene.image, boxes, names[top].ravel().tolist(), object_scores=scores))
    write_scenes(detections, path)
    return path
