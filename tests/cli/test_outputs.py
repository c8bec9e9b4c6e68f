"""No command loses a file."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import onnx
import pytest

from tests.helpers import capture_cli_error, fit, make_riding_scene, run_vrdgraph
from vrdgraph import RelationModel, Scene, SceneDataModule, read_scenes, write_scenes
from vrdgraph.cli import export
from vrdgraph.data import open_dataset

pytestmark = pytest.mark.usefixtures("working_directory")
LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="it limits file sizes as Linux does")


@contextmanager
def limit_file_size(byte_count):
    """Writes past the limit fail as they do on a full disk."""
    import resource

    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)


def write_existing_file(kind, checkpoint):
    scored = make_riding_scene("a", relation_scores=[0.5])
    scenes = {
        "annotations": [make_riding_scene("a")],
        "partly scored": [scored, make_riding_scene("b")],
        "detections": [Scene("a", scored.boxes, scored.labels, object_scores=[0.9, 0.8])],
    }
    if kind in scenes:
        write_scenes(scenes[kind], "out")
    else:
        Path("out").write_bytes(checkpoint.read_bytes() if kind == "checkpoint" else b"notes\n")
    return Path("out").read_bytes()


@pytest.mark.parametrize("kind", ["annotations", "partly scored", "detections", "checkpoint", "text"])
def test_predict_replaces_another_kind_of_file_only_with_overwrite(layout_checkpoint, shapes, capsys, kind):
    before = write_existing_file(kind, layout_checkpoint)
    args = ["predict", layout_checkpoint, shapes / "val.jsonl", "--out=out"]
    assert "out exists, and is not a file of predictions" in capture_cli_error(run_vrdgraph, args, capsys)
    assert Path("out").read_bytes() == before
    run_vrdgraph([*args, "--overwrite"])
    assert len(read_scenes("out")) == 5


def test_predict_replaces_its_own_output_but_not_by_nothing(layout_checkpoint, shapes, capsys):
    Path("out").touch()
    for split, count in (("val", 5), ("test", 7)):
        run_vrdgraph(["predict", layout_checkpoint, shapes / f"{split}.jsonl", "--out=out"])
        assert len(read_scenes("out")) == count
    Path("empty.jsonl").write_text("\n")
    args = ["predict", layout_checkpoint, "empty.jsonl", "--out=out"]
    assert "empty.jsonl has no scenes" in capture_cli_error(run_vrdgraph, args, capsys)
    args = ["predict", layout_checkpoint, "out", "--out=out", "--overwrite"]
    assert "is also an input" in capture_cli_error(run_vrdgraph, args, capsys)
    assert len(read_scenes("out")) == 7


def test_export_replaces_only_its_own_output(layout_checkpoint, capsys, monkeypatch):
    monkeypatch.setattr(export, "export_onnx", lambda model, path: path.write_text("exported"))
    shutil.copy(layout_checkpoint, "last.ckpt")
    onnx.save(model := onnx.ModelProto(ir_version=9), "other.onnx")
    onnx.helper.set_model_props(model, {"objects": "[]", "predicates": "[]"})
    onnx.save(model, "own.onnx")
    for name in ("last.ckpt", "other.onnx"):
        assert "is not an exported model" in capture_cli_error(
            run_vrdgraph, ["export", layout_checkpoint, name], capsys
        )
    assert Path("last.ckpt").read_bytes() == layout_checkpoint.read_bytes()
    run_vrdgraph(["export", layout_checkpoint, "own.onnx"])
    run_vrdgraph(["export", layout_checkpoint, "other.onnx", "--overwrite"])
    assert Path("own.onnx").read_text() == Path("other.onnx").read_text() == "exported"


@LINUX_ONLY
def test_a_failed_convert_leaves_no_split_and_can_be_rerun(capsys):
    write_scenes([make_riding_scene("a")], "source/train.jsonl")
    write_scenes([make_riding_scene(str(i)) for i in range(2000)], "source/test.jsonl")
    with limit_file_size(10**5):
        message = capture_cli_error(run_vrdgraph, ["convert", "source", "out"], capsys)
    assert "Free some space" in message
    assert "test.jsonl" in message
    assert not list(Path("out").iterdir())
    run_vrdgraph(["convert", "source", "out"])
    assert open_dataset("out").splits == ["train", "test"]


def test_convert_with_overwrite_leaves_no_earlier_split(shapes, capsys):
    write_scenes([make_riding_scene("a")], "source/train.jsonl")
    run_vrdgraph(["convert", shapes, "out"])
    assert "--overwrite" in capture_cli_error(run_vrdgraph, ["convert", "source", "out"], capsys)
    assert "also an input" in capture_cli_error(
        run_vrdgraph, ["convert", "out", "out", "--overwrite"], capsys
    )
    run_vrdgraph(["convert", "source", "out", "--overwrite"])
    assert [path.name for path in Path("out").iterdir()] == ["train.jsonl"]


@LINUX_ONLY
def test_a_full_disk_is_named_and_keeps_the_earlier_checkpoint(shapes):
    (fitted := fit(RelationModel(), SceneDataModule(shapes))).save_checkpoint("a.ckpt")
    before = Path("a.ckpt").read_bytes()
    with limit_file_size(10**5), pytest.raises(OSError, match=r"Free some space.*a\.ckpt"):
        fitted.save_checkpoint("a.ckpt")
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("a.ckpt", before)]
