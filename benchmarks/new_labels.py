"""How well a text encoder relates ten classes of VRD that training never saw, on test data."""

import random
import warnings
from dataclasses import replace

import numpy as np
from common import CONFIGS, parse_arguments, print_header, print_row, train_seeds

from vrdgraph import RelationModel, Scene, write_scenes
from vrdgraph.data import open_dataset
from vrdgraph.data.frequent import restrict_scenes
from vrdgraph.inference.prediction import predict_scenes
from vrdgraph.metrics import scene_graph_metrics

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
KEYS = ["R@50", "ngR@50", "ngR@100"]


def select_relations(scene, labels):
    """The scene with only the relations that have one of the labels at either end."""
    kept = np.isin(scene.labels, labels)[scene.pairs].any(axis=0)
    return Scene(
        scene.image, scene.boxes, scene.labels, scene.pairs[:, kept], np.array(scene.predicates)[kept]
    )


def evaluate_held_out_labels(options):
    vrd = open_dataset(options.data / "vrd")
    names = sorted({name for scene in vrd.read("train") for name in scene.labels})
    held_out = random.Random(0).sample(names, 10)
    reduced = options.out / "vrd_without_ten"
    write_scenes(
        restrict_scenes(vrd.read("train"), frozenset(names) - set(held_out), None), reduced / "train.jsonl"
    )
    test = vrd.read("test")
    truth = [select_relations(scene, held_out) for scene in test]
    print(f"Held out: {', '.join(sorted(held_out))}; {sum(len(x.predicates) for x in truth)} test relations")

    def compute_metrics(path, encoder):
        model = RelationModel.load_from_checkpoint(path)
        model._vocabulary = replace(model.vocabulary, encoder=encoder)
        with warnings.catch_warnings(action="ignore"):
            predicted = list(predict_scenes(model, test, annotated_pairs=True))
        return {key: x.item() for key, x in scene_graph_metrics(predicted, truth, protocol="vrd").items()}

    flags = [f"--config={CONFIGS / 'layout.yaml'}", f"--data.word_vectors={ENCODER}"]
    without, whole = (train_seeds(options, *flags, f"--data.root={root}") for root in (reduced, vrd.root))
    rows = {"Unknown": (without, None), "By the encoder": (without, ENCODER), "Trained on": (whole, ENCODER)}
    print_header("The ten classes are", KEYS)
    for name, (checkpoints, encoder) in rows.items():
        print_row(name, [compute_metrics(path, encoder) for path in checkpoints], KEYS)


if __name__ == "__main__":
    evaluate_held_out_labels(parse_arguments(__doc__, ["vrd"]))
