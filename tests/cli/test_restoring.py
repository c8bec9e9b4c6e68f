"""A command on a checkpoint scores the dataset, task and protocol that the user meant."""

import json
from pathlib import Path

import pytest
import torch

from tests.helpers import REPOSITORY, capture_cli_error, fit, read_result, run_lightning, run_vrdgraph
from vrdgraph import RelationModel, SceneDataModule, read_scenes, write_scenes
from vrdgraph.data import open_dataset, write_shapes

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.filterwarnings("ignore:.*unknown objects"),
]


@pytest.mark.parametrize("command", ["test", "validate", "predict", "fit", "finetune"])
def test_a_checkpoint_of_other_data_does_not_default_to_shapes(layout_checkpoint, capsys, command):
    args = ["fit", "--finetune"] if command == "finetune" else [command, "--ckpt_path"]
    assert "Name the dataset with --data.root" in capture_cli_error(
        run_lightning, [*args, layout_checkpoint], capsys
    )


def test_an_earlier_checkpoint_defaults_to_shapes_only_if_it_has_its_labels(capsys):
    path = REPOSITORY / "tests/stored/format_1/default.ckpt"
    assert read_result(run_lightning(["test", f"--ckpt_path={path}"]))["dataset"] == "Shapes"
    assert "100 images of Shapes" in capsys.readouterr().out
    contents = torch.load(path)
    contents["vrdgraph"]["vocabulary"]["objects"][0] = "bicycle"
    torch.save(contents, "other.ckpt")
    assert "--data.root" in capture_cli_error(run_lightning, ["test", "--ckpt_path=other.ckpt"], capsys)


@pytest.mark.parametrize("has_sample", [True, False], ids=["current", "earlier"])
def test_top_objects_is_restored_on_its_own_dataset_only(shapes, has_sample):
    fit(RelationModel(), SceneDataModule(shapes, top_objects=2)).save_checkpoint("a.ckpt")
    if not has_sample:
        del (contents := torch.load("a.ckpt"))["SceneDataModule"]["sample"]
        torch.save(contents, "a.ckpt")
    for split in ("train", "test"):
        text = (shapes / f"{split}.jsonl").read_text().replace("circle", "disc")
        Path("other").mkdir(exist_ok=True)
        Path(f"other/{split}.jsonl").write_text(text)
    results = [
        read_result(run_lightning(["test", "--ckpt_path=a.ckpt", f"--data.root={x}"]))
        for x in (shapes, "other")
    ]
    assert [result["dataset"] for result in results] == [f"{shapes} (top 2 objects)", "other"]


def test_the_task_and_the_protocol_are_restored_and_can_be_overridden(shapes):
    detections = f"--data.detections={shapes / 'test.jsonl'}"
    data = [f"--data.root={shapes}", detections]
    run = run_lightning(["fit", *data, "--data.task=sgcls", "--data.protocol=vrd"])
    test = ["test", f"--ckpt_path={run / 'checkpoints/best.ckpt'}"]
    assert read_result(run_lightning([*test, *data])) == read_result(run)
    assert (read_result(run)["task"], read_result(run)["protocol"]) == ("sgcls", "vrd")
    other = write_shapes("other", train=2, val=0, test=2, seed=1)
    for args in ([*data, "--data.protocol=vg"], [f"--data.root={other}"]):
        result = read_result(run_lightning([*test, *args, "--data.task=predcls"]))
        assert (result["task"], result["protocol"]) == ("predcls", "vg")


def test_convert_keeps_the_protocol_and_the_zero_shot_set(shapes, capsys):
    write_scenes(read_scenes(shapes / "train.jsonl")[:3], "source/train.jsonl")
    write_scenes(read_scenes(shapes / "test.jsonl"), "source/test.jsonl")
    Path("source/vrdgraph.json").write_text('{"protocol": "vrd"}')
    run_vrdgraph(["convert", "source", "out", "--val-images=2"])
    source, converted = open_dataset("source"), open_dataset("out")
    assert (converted.protocol, converted.read_seen_triplets()) == ("vrd", source.read_seen_triplets())
    run_vrdgraph(["evaluate", "out/test.jsonl", "out/test.jsonl"])
    assert "protocol vrd, triplet match, 7 images of out/test.jsonl" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("protocol", "expected", "other"), [("vrd", "annotated", "all"), ("vg", "all", "annotated")]
)
def test_evaluate_refuses_other_pairs_than_the_protocols(
    layout_checkpoint, capsys, protocol, expected, other
):
    root = write_shapes("data", train=0, val=0, test=20)
    for pairs in (expected, other):
        run_vrdgraph(
            ["predict", layout_checkpoint, root / "test.jsonl", f"--pairs={pairs}", f"--out={pairs}"]
        )
    evaluate = ["evaluate", root, f"--protocol={protocol}"]
    assert f"Predict with --pairs {expected}" in capture_cli_error(run_vrdgraph, [*evaluate, other], capsys)
    run_vrdgraph([*evaluate, other, f"--pairs={other}"])
    assert f"protocol {protocol} on {other} pairs" in capsys.readouterr().out
    run_vrdgraph([*evaluate, expected, "--json"])
    metrics = json.loads(capsys.readouterr().out)
    run = run_lightning(
        ["test", f"--ckpt_path={layout_checkpoint}", "--data.root=data", f"--data.protocol={protocol}"]
    )
    assert metrics["ngR@20"] == pytest.approx(read_result(run)["model"]["ngR@20"])
