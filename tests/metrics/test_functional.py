import math

import pytest

from tests import reference
from tests.helpers import make_random_scenes
from vrdgraph import InputError, Scene
from vrdgraph.metrics import functional, mean_recall, recall, scene_graph_metrics, zero_shot_recall
from vrdgraph.vocabulary import seen_triplets

BOXES, LABELS = [[0, 0, 9, 9], [20, 0, 29, 9]], ["cat", "mat"]


def make_scene(image, predicates, scores=None, boxes=BOXES):
    return Scene(
        image,
        boxes,
        LABELS,
        [[0] * len(predicates), [1] * len(predicates)],
        predicates,
        relation_scores=scores,
    )


@pytest.mark.parametrize("protocol", ["vg", "vrd"])
@pytest.mark.parametrize("match", ["triplet", "phrase"])
@pytest.mark.parametrize("seed", range(5))
def test_every_key_equals_the_plain_reference(protocol, match, seed, monkeypatch):
    monkeypatch.setattr(functional, "IMAGE_CHUNK_SIZE", 7)
    target = make_random_scenes(seed, count=30)
    preds = make_random_scenes(seed + 100, count=27, relations=40, scored=True, predicates="pqrs")[::-1]
    settings = {"protocol": protocol, "match": match, "ks": (2, 5, 30), "seen": seen_triplets(target[:3])}
    result = scene_graph_metrics(preds, target, **settings, per_predicate=True)
    expected = reference.compute_recalls(preds, target, **settings)
    assert 0 < expected["R@30"] < expected["ngR@30"] < 1
    assert {key: x.item() for key, x in result.items()} == pytest.approx(expected, abs=1e-8, nan_ok=True)


def test_vrd_pools_and_vg_averages_images():
    target = [make_scene("a", ["on"]), make_scene("b", ["on", "near", "by"]), make_scene("empty", [])]
    assert recall([target[0]], target, protocol="vrd") == 1 / 4
    assert recall([target[0]], target, protocol="vg") == pytest.approx(1 / 2)
    assert mean_recall([target[0]], target, protocol="vrd") == pytest.approx(1 / 6)


def test_one_prediction_finds_a_repeated_truth_once_in_vrd_and_twice_in_vg():
    preds, target = [make_scene("a", ["on"])], [make_scene("a", ["on", "on"])]
    assert (recall(preds, target, protocol="vrd"), recall(preds, target, protocol="vg")) == (0.5, 1)


def test_graph_constraint_keeps_the_first_of_tied_predicates():
    preds, target = [make_scene("a", ["near", "ON "], [1, 1])], [make_scene("a", ["on"])]
    assert (recall(preds, target), recall(preds, target, graph_constraint=False)) == (0, 1)


def test_scores_that_differ_only_in_float64_are_not_tied():
    assert recall([make_scene("a", ["near", "on"], [1, 1 + 1e-12])], [make_scene("a", ["on"])]) == 1


@pytest.mark.parametrize(("right", "expected"), [(4, 1), (3.9, 0)])
def test_half_the_pixels_counted_inclusively_is_a_match(right, expected):
    assert (
        recall([make_scene("a", ["on"], boxes=[[0, 0, right, 9], BOXES[1]])], [make_scene("a", ["on"])])
        == expected
    )


def test_zero_shot_recall_is_of_unseen_triplets_and_nan_without_any():
    preds, target = [make_scene("a", ["on"])], [make_scene("a", ["on", "near"])]
    assert zero_shot_recall(preds, target, seen=seen_triplets([make_scene("t", ["Near"])])) == 1
    assert math.isnan(zero_shot_recall(preds, target, seen=seen_triplets(target)))
    assert all(math.isnan(x) for x in scene_graph_metrics([], []).values())


@pytest.mark.parametrize(
    ("preds", "settings", "message"),
    [
        ([make_scene("z", [])], {}, "predictions for 'z', but no truth"),
        ([make_scene("a", [])] * 2, {}, "'a' appears twice in the predictions"),
        ([], {"protocol": "VG"}, "protocol must be one of vg, vrd; got 'VG'"),
        ([], {"k": 0}, "k must be at least 1"),
    ],
)
def test_bad_arguments(preds, settings, message):
    with pytest.raises(InputError, match=message):
        recall(preds, [make_scene("a", ["on"])], **settings)


@pytest.mark.parametrize("protocol", ["vg", "vrd"])
@pytest.mark.parametrize("seed", range(3))
def test_properties_on_random_scenes(protocol, seed):
    def metrics(preds, target):
        result = scene_graph_metrics(preds, target, protocol=protocol, ks=(1, 4, 50))
        return {key: x.item() for key, x in result.items()}

    def transform_scene(x):
        """Other spellings, objects in reverse, all boxes moved, and scores on another scale."""
        scores = None if x.relation_scores is None else 3 * x.relation_scores - 50
        labels, predicates = (
            [f" {name.upper()}" for name in x.labels[::-1]],
            list(map(str.upper, x.predicates)),
        )
        return Scene(
            x.image, x.boxes[::-1] + 7, labels, len(labels) - 1 - x.pairs, predicates, relation_scores=scores
        )

    target, preds = (
        make_random_scenes(seed, count=20),
        make_random_scenes(seed + 100, 20, relations=40, scored=True),
    )
    plain = metrics(preds, target)
    assert 0 < plain["ngR@50"] < 1
    assert all(plain[f"{x}@1"] <= plain[f"{x}@4"] <= plain[f"{x}@50"] for x in ("R", "mR", "ngR"))
    assert metrics(iter(preds[::-1]), target[5:] + target[:5]) == plain
    assert metrics(map(transform_scene, preds), list(map(transform_scene, target))) == plain
    assert metrics(preds[:10], target)["ngR@50"] <= plain["ngR@50"]
    assert (metrics(target, target)["ngR@50"], metrics([], target)["ngR@50"]) == (1, 0)
