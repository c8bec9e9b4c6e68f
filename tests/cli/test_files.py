import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.helpers import capture_cli_error
from vrdgraph import RelationModel, Scene, SceneDataModule, read_scenes, write_scenes
from vrdgraph.cli.files import main
from vrdgraph.data import open_dataset

COMMAND = Path(sys.executable).with_name("vrdgraph")


def run_command(*args):
    main([str(arg) for arg in args])


@pytest.mark.parametrize(
    ("case", "truth", "match"),
    [
        ("vrd_lu_predicates", "vrd", "triplet"),
        ("vrd_lu_predicates", "vrd", "phrase"),
        ("vrd_lu_relationships", "vrd", "triplet"),
        ("vrd_lu_relationships", "vrd", "phrase"),
        ("vg_predcls", "scoring/vg_truth.jsonl", "triplet"),
        ("vg_sgdet", "scoring/vg_truth.jsonl", "triplet"),
    ],
)
def test_evaluate_agrees_with_the_official_evaluators(shared, capsys, case, truth, match):
    expected = json.loads((shared / "scoring" / f"{case}.expected.json").read_text())
    expected = expected.get(match, expected)
    predictions = shared / "scoring" / f"{case}.jsonl"
    run_command(
        "evaluate", shared / truth, predictions, "--match", match, "--train", shared / "vrd", "--json"
    )
    result = json.loads(capsys.readouterr().out)
    assert {key: result[key] for key in expected} == pytest.approx(expected, abs=1e-6, rel=0)


def test_evaluate_prints_percentages_and_null_for_nothing_to_average(shapes, tmp_path, capsys):
    write_scenes(read_scenes(shapes / "test.jsonl")[:2], tmp_path / "two.jsonl")
    run_command("evaluate", shapes, tmp_path / "two.jsonl", "--train", shapes / "test.jsonl", "--json")
    result = json.loads(capsys.readouterr().out)
    assert (result["R@50"], result["zR@50"]) == (pytest.approx(2 / 7), None)
    run_command("evaluate", shapes, tmp_path / "two.jsonl", "--per-predicate")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["R", "28.57", "28.57", "28.57"] in lines
    assert ["darker", "than", *["28.57"] * 3, "|", *["28.57"] * 3] in lines


def test_convert_keeps_every_scene(shared, tmp_path, capsys):
    run_command("convert", shared / "vrd", tmp_path, "--val-images", 100)
    original, converted = SceneDataModule(shared / "vrd", val_images=100), open_dataset(tmp_path)
    assert all(converted.read(split) == original.scenes(split) for split in ("train", "val", "test"))
    assert "train.jsonl exists" in capture_cli_error(main, ["convert", shared / "vrd", tmp_path], capsys)


def test_a_checkpoint_copied_alone_predicts_and_draws_in_a_new_process(checkpoint, shapes, tmp_path):
    shutil.copy(checkpoint, tmp_path / "alone.ckpt")
    args = [
        "predict",
        "alone.ckpt",
        shapes / "val.jsonl",
        "--out",
        "out.jsonl",
        "--draw",
        "pictures",
        "--top",
        "3",
    ]
    subprocess.run([COMMAND, *args], cwd=tmp_path, check=True, env={"CUDA_VISIBLE_DEVICES": ""})
    truth, written = read_scenes(shapes / "val.jsonl")[4], read_scenes(tmp_path / "out.jsonl")[4]
    expected = RelationModel.load_from_checkpoint(checkpoint).predict(
        shapes / truth.image, truth.boxes, truth.labels, top=3
    )
    assert (written.image, written.predicates) == (truth.image, expected.predicates)
    assert written.relation_scores == pytest.approx(expected.relation_scores, abs=1e-4)
    assert Image.open(tmp_path / "pictures" / "val_0004.png").size == (1300, 600)


def test_annotated_pairs_are_scored_once_and_drawings_stay_in_their_directory(layout_checkpoint, tmp_path):
    given = {
        "boxes": [[0, 0, 5, 5]] * 3,
        "labels": ["star"] * 3,
        "pairs": [[0, 0, 2], [1, 1, 2]],
        "predicates": list("xyz"),
    }
    write_scenes([Scene("../up.jpg", **given), Scene("b/up.jpg", **given)], tmp_path / "in.jsonl")
    out = ["--out", tmp_path / "out.jsonl", "--draw", tmp_path / "pictures"]
    run_command("predict", layout_checkpoint, tmp_path / "in.jsonl", "--pairs", "annotated", *out)
    assert sorted(read_scenes(tmp_path / "out.jsonl")[0].pairs.T.tolist()) == [[0, 1]] * 8 + [[2, 2]] * 8
    assert sorted(path.name for path in tmp_path.glob("pictures/*")) == ["up-2.png", "up.png"]


def test_predict_prints_without_out(layout_checkpoint, shapes, capsys):
    run_command("predict", layout_checkpoint, shapes / "val.jsonl", "--top", 1)
    first = read_scenes(shapes / "val.jsonl")[0]
    (best,) = (
        RelationModel.load_from_checkpoint(layout_checkpoint)
        .predict("x", first.boxes, first.labels)
        .triplets(1)
    )
    name, line, *rest = capsys.readouterr().out.splitlines()
    assert name == f"{first.image}: {len(first.labels)} objects"
    assert (line.strip(), len(rest)) == (f"{best.score:.2f}  {' - '.join(best[:3])}", 8)


def test_bad_input_ends_with_status_2_and_a_message(layout_checkpoint, shapes, tmp_path, capsys):
    test, val = shapes / "test.jsonl", shapes / "val.jsonl"
    for args, message in [
        (["evaluate", test, val], "val.jsonl against"),
        (["evaluate", test, tmp_path / "absent.jsonl"], "absent.jsonl is not a file"),
        (["evaluate", tmp_path, test], "holds no dataset"),
        (["predict", test, test], "not a checkpoint"),
        (["predict", layout_checkpoint, test, "--out", test], "also an input"),
        (["predict", layout_checkpoint, test, test], "in two of the inputs"),
        (["predict", layout_checkpoint, test, "--top", 0], "top must be at least 1"),
        (["predict", layout_checkpoint, shapes / "images"], "cannot find or classify objects by itself"),
        (["predict", layout_checkpoint, test, "--import", "absent_module"], "--import absent_module"),
    ]:
        assert message in capture_cli_error(main, args, capsys)


def test_a_bad_image_in_a_directory_is_reported_and_the_rest_are_written(detector, shapes, tmp_path, capsys):
    photos, out = tmp_path / "my photos", tmp_path / "out.jsonl"
    photos.mkdir()
    for i in range(6):
        shutil.copy(shapes / "images" / f"test_000{i}.png", photos / f"{i}.png")
    run_command("predict", detector, photos, "--out", out)
    all_scenes = read_scenes(out)
    (photos / "1.png").write_bytes((photos / "1.png").read_bytes()[:200])
    message = capture_cli_error(main, ["predict", detector, photos, "--out", out, "--overwrite"], capsys)
    assert "1 of 6 images were left out" in message
    assert "1.png cannot be read" in message
    assert [(x.image, x.labels) for x in read_scenes(out)] == [
        (x.image, x.labels) for x in all_scenes[:1] + all_scenes[2:]
    ]

    before = out.read_bytes()
    assert "1.png cannot be read" in capture_cli_error(
        main, ["predict", detector, photos / "1.png", "--out", out, "--overwrite"], capsys
    )
    assert out.read_bytes() == before
    assert "also an input" in capture_cli_error(
        main, ["predict", detector, photos, "--out", photos / "0.png"], capsys
    )


def test_a_drawing_follows_no_symlink_out_of_its_directory(layout_checkpoint, tmp_path):
    write_scenes([Scene("a.jpg")], tmp_path / "in.jsonl")
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures" / "a.png").symlink_to(tmp_path / "outside.png")
    run_command("predict", layout_checkpoint, tmp_path / "in.jsonl", "--draw", tmp_path / "pictures")
    assert not (tmp_path / "outside.png").exists()
    assert (tmp_path / "pictures" / "a-2.png").is_file()


def test_image_names_match_across_systems(shapes, tmp_path, capsys):
    scenes = read_scenes(shapes / "test.jsonl")
    for scene in scenes:
        scene.image = scene.image.replace("/", "\\")
    write_scenes(scenes, tmp_path / "windows.jsonl")
    run_command("evaluate", shapes, tmp_path / "windows.jsonl", "--json")
    assert json.loads(capsys.readouterr().out)["ngR@100"] == 1
