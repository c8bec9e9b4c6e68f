import json
import shutil
from pathlib import Path

import pytest

from tests.helpers import (
    capture_cli_error,
    fit,
    make_riding_scene,
    make_trainer,
    read_result,
    run_lightning,
    run_vrdgraph,
)
from vrdgraph import InputError, RelationModel, SceneDataModule, read_scenes, write_scenes

pytestmark = pytest.mark.usefixtures("working_directory")


def write_splits(train_name, test_name):
    write_scenes([make_riding_scene(train_name), make_riding_scene("other.jpg")], "data/train.jsonl")
    write_scenes([make_riding_scene(test_name)], "data/test.jsonl")
    return SceneDataModule("data")


def write_file(name, contents):
    (path := Path("data", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(contents)


@pytest.mark.parametrize(
    "spelling",
    [
        "images/a.jpg",
        "images\\a.jpg",
        "./images/a.jpg",
        "images//x/../a.jpg",
        "a.jpg",
        "Images/A.JPG",
        "absolute",
    ],
)
@pytest.mark.parametrize("split", ["train", "test"])
def test_any_spelling_of_a_training_image_in_test_is_refused(spelling, split):
    name = str(Path("data/images/a.jpg").absolute()) if spelling == "absolute" else spelling
    with pytest.raises(InputError, match=r"test: image .* is also in train.*allow_overlap"):
        write_splits("images/a.jpg", name).loader(split)


def test_existing_files_are_compared_by_content():
    write_file("images/a.jpg", "first")
    write_file("a.jpg", "other")
    write_file("copy/a.jpg", "first")
    Path("data/link.jpg").symlink_to("images/a.jpg")
    assert len(write_splits("images/a.jpg", "a.jpg").loader("test")) == 1
    for name in ("copy/a.jpg", "link.jpg"):
        with pytest.raises(InputError, match=f"'{name}' is also in train, as 'images/a.jpg'"):
            write_splits("images/a.jpg", name).loader("test")


def test_inline_coco_splits_that_share_an_id_and_a_file_name_are_refused(capsys):
    empty = {key: [] for key in ("annotations", "categories", "rel_categories", "rel_annotations")}
    for split in ("train", "test"):
        write_file(
            f"{split}/_annotations.coco.json",
            json.dumps({"images": [{"id": 1, "file_name": "1.jpg"}], **empty}),
        )
    assert "has 1 problems" in capture_cli_error(run_vrdgraph, ["check", "data"], capsys)
    with pytest.raises(InputError, match=r"'test/1.jpg' is also in train"):
        SceneDataModule("data").check_held_out("test")
    write_file("train/1.jpg", "first")
    write_file("test/1.jpg", "other")
    SceneDataModule("data").check_held_out("test")


@pytest.mark.parametrize(("command", "split"), [("fit", "test"), ("test", "test"), ("validate", "val")])
def test_each_command_refuses_a_subset_of_train_unless_it_is_allowed(
    layout_checkpoint, shapes, capsys, command, split
):
    write_scenes(scenes := read_scenes(shapes / "test.jsonl"), "data/train.jsonl")
    write_scenes(scenes[:2], f"data/{split}.jsonl")
    args = [command, "--data.root=data", *[f"--ckpt_path={layout_checkpoint}"] * (command != "fit")]
    assert "is also in train" in capture_cli_error(run_lightning, args, capsys)
    assert not list(Path().rglob("*.ckpt"))
    run = run_lightning([*args, "--data.allow_overlap=true"])
    assert read_result(run, "validate" if split == "val" else "test")["dataset"] == "data (not held out)"


def test_a_model_is_not_scored_on_its_training_scenes_in_another_directory(layout_checkpoint, shapes):
    Path("data").mkdir()
    shutil.copy(shapes / "train.jsonl", "data/test.jsonl")
    with pytest.raises(InputError, match="the model was trained on the test images 'images/train_0000"):
        make_trainer().test(RelationModel.load_from_checkpoint(layout_checkpoint), SceneDataModule("data"))


def test_a_larger_validation_slice_than_in_training_is_refused(shapes):
    write_scenes(read_scenes(shapes / "train.jsonl"), "data/train.jsonl")
    fit(model := RelationModel(), SceneDataModule("data", val_images=4))
    make_trainer().validate(model, SceneDataModule("data", val_images=3))
    with pytest.raises(InputError, match="the model was trained on the val images"):
        make_trainer().validate(model, SceneDataModule("data", val_images=5))
