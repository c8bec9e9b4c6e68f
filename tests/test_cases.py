"""Inputs that reproduce faults reported against scene graph code. They lie beside the real data."""

import numpy as np
import pytest
import torch

from tests.helpers import TINY, capture_cli_error, fit, read_result, run_lightning, run_vrdgraph
from vrdgraph import CDDN, RelationModel, SceneDataModule, Vocabulary
from vrdgraph.data import open_dataset
from vrdgraph.data.images import load_image

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture
def cases(shared):
    return shared.parent / "cases"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("key_confidence", ["'confidence'", "'score'"]),
        ("key_relationships", ["'relationships'"]),
        ("underscore_names", ["'next_to'", "'next to'"]),
        ("other_stated_size", ["1280 x 960", "640 x 480"]),
    ],
)
def test_evaluate_names_the_cause(cases, capsys, name, expected):
    args = ["evaluate", cases / "evaluate/truth.jsonl", cases / f"evaluate/pred_{name}.jsonl"]
    message = capture_cli_error(run_vrdgraph, args, capsys)
    assert all(text in message for text in expected)


@pytest.mark.parametrize("name", ["leak_test_subset_of_train", "leak_other_path_spelling"])
def test_leaks_are_refused(cases, layout_checkpoint, capsys, name):
    assert "has 2 problems" in capture_cli_error(run_vrdgraph, ["check", cases / name], capsys)
    for args in (["fit"], ["test", f"--ckpt_path={layout_checkpoint}"]):
        assert "is also in train" in capture_cli_error(
            run_lightning, [*args, f"--data.root={cases / name}"], capsys
        )


def test_validation_without_relations_keeps_the_last_epoch(cases):
    run = run_lightning(["fit", f"--data.root={cases / 'val_without_relations'}", "--trainer.max_epochs=3"])
    assert torch.load(run / "checkpoints/best.ckpt")["epoch"] == 2


def test_fine_tuning_on_a_subset_of_vrds_names_takes_its_statistics(shared, cases):
    data = SceneDataModule(shared / "vrd", word_vectors=shared / "vectors/glove.6B.300d.vrd.txt")
    fit(RelationModel(), data, limit_train_batches=1, limit_val_batches=0).save_checkpoint("vrd.ckpt")
    root = cases / "finetune_subset_of_vrd_names"
    run = run_lightning(
        ["fit", "--config=layout", "--data.min_epoch=0", "--finetune=vrd.ckpt", f"--data.root={root}"]
    )
    vocabulary = RelationModel.load_from_checkpoint(run / "checkpoints/best.ckpt").vocabulary
    assert (vocabulary.predicates, vocabulary.counts.tolist()) == (["next to"], [10])
    assert read_result(run)["prior"]["R@20"] == 1


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("psg_same_photo_twice", [], {"train": (2, 2), "test": (1, 2)}),
        ("reltr_no_background", [], {"train": (2, 2)}),
        ("reltr_placeholder_relation", [], {"train": (2, 1)}),
        ("vg_layout_own_ids", ["--val-images=0"], {"train": (3, 3), "test": (1, 1)}),
        ("vg_layout_val_code", [], {"train": (2, 2), "val": (1, 1), "test": (1, 1)}),
    ],
)
def test_convert_keeps_the_images_and_relations(cases, name, flags, expected):
    run_vrdgraph(["convert", cases / name, "out", *flags])
    reader = open_dataset("out")
    assert {x: (len(reader.read(x)), reader.read(x).relation_counts.sum()) for x in reader.splits} == expected
    if name == "reltr_no_background":
        triplets = [" ".join(scene.triplets()[0][:3]) for scene in reader.read("train")]
        assert triplets == ["cat at sofa", "cat holds sofa"]


@pytest.mark.parametrize(
    ("source", "images", "expected"),
    [
        ("psg_sibling_coco/psg", None, 2),
        ("inline_images_elsewhere/data", "inline_images_elsewhere/VG_100K", 2),
        ("vg_layout_file_name", None, 3),
        ("vrd_exif_and_extension", None, 2),
    ],
)
def test_check_finds_the_images(cases, capsys, source, images, expected):
    run_vrdgraph(["check", cases / source, *([] if images is None else ["--images", cases / images])])
    lines = capsys.readouterr().out.splitlines()
    assert sum(int(line.split()[1]) for line in lines if line.startswith("Found")) == expected


def test_vrd_boxes_cover_their_pixels(cases):
    data = SceneDataModule(cases / "vrd_exif_and_extension")
    (batch,) = data.loader("test", CDDN(**TINY).build(Vocabulary.from_scenes(data.scenes("test"))))
    assert len(batch.scenes) == 2
    for scene, pixels in zip(batch.scenes, batch.inputs.images.pixels, strict=True):
        x1, y1, x2, y2 = scene.boxes[scene.labels.index("red")].astype(int)
        red, green, blue = pixels[:, y1:y2, x1:x2].float().mean(dim=(1, 2))
        assert red > 180 > 80 > max(green, blue)


@pytest.mark.parametrize("name", ["float_0_to_1", "int32_0_to_255"])
def test_32_bit_tiffs_are_grey_ramps(cases, name):
    assert np.asarray(load_image(cases / "images" / f"{name}.tif")).mean() == pytest.approx(127, abs=2)
