import pytest

from tests import reference
from tests.helpers import make_batch, make_random_scenes
from vrdgraph import Vocabulary
from vrdgraph.parts import Objects


@pytest.mark.parametrize("seed", range(5))
def test_detections_inherit_labels_and_relations_as_in_the_reference(seed, device):
    truth, detections = make_random_scenes(seed, count=30), make_random_scenes(seed + 100, count=30)
    vocabulary = Vocabulary.from_scenes(truth)
    batch = make_batch(truth, vocabulary, task="sgdet", detections=detections).to(device)
    result = batch.inputs.detections.align_targets(batch.targets, background=2)

    labels, relations = [], []
    for detected, true in zip(detections, truth, strict=True):
        names, inherited = reference.assign_targets(detected, true)
        relations += [(len(labels) + i, "pqr".index(p), len(labels) + j) for i, p, j in inherited]
        labels += [2 if name is None else "ab".index(name) for name in names]
    assert (result.labels.tolist(), set(labels)) == (labels, {0, 1, 2})
    rows = zip(result.pairs[0].tolist(), result.predicates.tolist(), result.pairs[1].tolist(), strict=True)
    assert sorted(rows) == sorted(relations) != []


def test_true_boxes_match_themselves_even_when_they_coincide():
    scenes = make_random_scenes(0, count=30)
    truth = make_batch(scenes, Vocabulary.from_scenes(scenes)).targets
    mislabelled = Objects(truth.boxes.clone(), 1 - truth.labels, truth.object_scores, truth.batch)
    result = mislabelled.align_targets(truth, background=2)
    assert (result.labels.tolist(), result.pairs.tolist()) == (truth.labels.tolist(), truth.pairs.tolist())
