"""Predictions and detections in other conventions than the truth's give the right value or an error."""

import json
from pathlib import Path

import pytest

from tests.helpers import capture_cli_error, make_riding_scene, run_vrdgraph
from vrdgraph import InputError, Scene, SceneDataModule, read_scenes
from vrdgraph.metrics import ZeroShotRecall, recall, zero_shot_recall

pytestmark = pytest.mark.usefixtures("working_directory")
TRUTH = {
    "image": "a.jpg",
    "width": 64,
    "height": 48,
    "objects": [{"label": "traffic light", "box": [1, 1, 9, 9]}, {"label": "car", "box": [20, 5, 40, 30]}],
    "relations": [{"subject": 0, "predicate": "next to", "object": 1}],
}
PREDICTION = TRUTH | {
    "objects": [item | {"score": 0.8} for item in TRUTH["objects"]],
    "relations": [TRUTH["relations"][0] | x for x in ({"predicate": "on", "score": 0.1}, {"score": 0.9})],
}


def write_files(replacements):
    text = json.dumps(PREDICTION)
    for old, new in replacements.items():
        text = text.replace(old, new)
    Path("predictions.jsonl").write_text(text)
    Path("test.jsonl").write_text(json.dumps(TRUTH))


def compute_recall():
    return recall(read_scenes("predictions.jsonl"), read_scenes("test.jsonl")).item()


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({'"score"': '"confidence"'}, "unknown key 'confidence'. Rename that to 'score'"),
        ({'"score"': '"p"'}, "unknown key 'p'"),
        ({', "score": 0.1': "", ', "score": 0.9}]': '}], "rel_scores": [0.1, 0.9]'}, "key 'rel_scores'"),
        ({'"relations"': '"relationships"'}, "unknown key 'relationships'. Rename that to 'relations'"),
        ({'"relations"': '"graph"'}, "unknown key 'graph'"),
        ({"next to": "next_to"}, "'next_to' where the truth has 'next to'"),
        ({"traffic light": "trafficLight"}, "'trafficlight' where the truth has 'traffic light'"),
        ({"traffic light": "10", "car": "3"}, "Replace the class ids by names"),
        ({"next to": "LABEL_4", '"on"': '"LABEL_1"'}, "Replace the class ids by names"),
        ({"64": "128", "48": "96"}, "stated as 128 x 96, but its truth as 64 x 48"),
    ],
)
def test_invalid_predictions_are_refused_by_the_command_and_the_function(capsys, replacements, message):
    write_files(replacements)
    assert message in capture_cli_error(run_vrdgraph, ["evaluate", "test.jsonl", "predictions.jsonl"], capsys)
    with pytest.raises(InputError, match=message):
        compute_recall()


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({}, 1),
        ({'"score": 0.9': '"score": 0.9, "confidence": 0.01', '"width"': '"tags": ["x"], "width"'}, 1),
        ({'"score": 0.1': '"id": 1', '"score": 0.9': '"id": 2'}, 0),  # unscored relations rank in order
        ({'"on"': '"next_to"'}, 1),  # both spellings occur, so they are two predicates
        ({"next to": "under"}, 0),
    ],
)
def test_equivalent_conventions_are_scored(replacements, expected):
    write_files(replacements)
    assert compute_recall() == expected


def test_swapped_arguments_are_refused(capsys):
    write_files({})
    assert "swapped" in capture_cli_error(
        run_vrdgraph, ["evaluate", "predictions.jsonl", "test.jsonl"], capsys
    )


def test_truth_with_relations_under_another_key_is_refused(capsys):
    write_files({})
    Path("test.jsonl").write_text(json.dumps(TRUTH).replace("relations", "rels"))
    for truth in ("test.jsonl", "."):
        assert "test.jsonl: image 'a.jpg'" in capture_cli_error(
            run_vrdgraph, ["evaluate", truth, "predictions.jsonl"], capsys
        )


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({'"score"': '"conf"'}, r"no objects\[\].score, but has the unknown key 'conf'"),
        ({"traffic light": "traffic_light"}, "'traffic_light' where the truth has 'traffic light'"),
        ({"traffic light": "10", "car": "3"}, "class ids"),
        ({"64": "128"}, "stated as 128 x 48"),
    ],
)
def test_invalid_detections_are_refused(replacements, message):
    write_files(replacements)
    with pytest.raises(InputError, match=f"predictions.jsonl: .*{message}"):
        SceneDataModule(".", task="sgdet", detections="predictions.jsonl").setup("test")


@pytest.mark.parametrize(
    "seen",
    [
        [make_riding_scene("train")],
        [["person", "ride", "horse"]],
        {("Person", " Ride", "HORSE")},
        make_riding_scene("train").triplets(),
    ],
    ids=["scenes", "lists", "title case", "triplets"],
)
def test_seen_takes_any_form_of_the_training_triplets(seen):
    preds = [make_riding_scene("a")]
    target = [Scene("a", preds[0].boxes, preds[0].labels, relations=[(0, "ride", 1), (1, "carry", 0)])]
    assert (recall(preds, target), zero_shot_recall(preds, target, seen=seen)) == (0.5, 0)
    assert ZeroShotRecall(seen=seen)(preds, target) == 0


@pytest.mark.parametrize("seen", [[(0, 1, 2)], ["person ride horse"], "train.jsonl"])
def test_seen_in_another_form_is_refused(seen):
    with pytest.raises(InputError, match="seen must be scenes or"):
        zero_shot_recall([], [make_riding_scene("a")], seen=seen)
