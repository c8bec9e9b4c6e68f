import json
import shutil

import pytest
import torch
from PIL import Image
from torchvision.ops import MultiScaleRoIAlign

from tests.helpers import SMALL_KVCD, capture_cli_error, fit, make_batch, make_trainer, run_lightning
from vrdgraph import (
    CDDN,
    KVCD,
    DetectionModel,
    InputError,
    RelationModel,
    Scene,
    SceneDataModule,
    Vocabulary,
    read_scenes,
    write_scenes,
)
from vrdgraph.cli import files
from vrdgraph.inference.prediction import predict_scenes
from vrdgraph.parts import Channels, FasterRCNN, GivenBoxes
from vrdgraph.structures.pyramid import Pyramid

MODELS = {
    "KVCD": lambda part: KVCD(**SMALL_KVCD | {"backbone": "auto"}, detector=part, optimizer="adamw"),
    "CDDN": lambda part: CDDN("detector", detector=part, appearance_channels=8, channels=8),
    "without features from pixels": lambda part: RelationModel(detector=part),
}


def test_a_file_assigns_each_true_box_the_labels_of_the_box_that_overlaps_it_best(device):
    truth = Scene("x", [[0, 0, 9, 9], [50, 50, 59, 59], [80, 0, 89, 9]], ["a", "b", "c"], [[0], [1]], ["p"])
    boxes = [[0, 0, 9, 10], [0, 0, 9, 10], [0, 0, 9, 12], [50, 50, 59, 59], [80, 0, 89, 29]]
    detected = Scene("x", boxes, ["b", "c", "a", "new", "a"], object_scores=[0.5, 0.3, 0.9, 0.6, 1])
    vocabulary, part = Vocabulary.from_scenes([truth]), GivenBoxes()
    part.build(vocabulary, Channels())
    with pytest.warns(UserWarning, match="unknown objects: 'new'"):
        batch = make_batch([truth], vocabulary, task="sgcls", detections=[detected]).to(device)
    objects = part.to(device)(batch.inputs)
    expected = [[0.05, 0.55, 0.35, 0.05], [0.1, 0.1, 0.1, 0.7], [0.25] * 4]
    torch.testing.assert_close(objects.label_logits.exp().cpu(), torch.tensor(expected))
    assert [batch.label_names[i] for i in objects.labels[:2]] == ["b", "new"]
    assert objects.scores.tolist() == pytest.approx([0.55, 0.6, 0.25])


def test_training_on_a_file_adds_the_true_boxes_to_each_image():
    truth = [Scene(str(i), [[i, 0, 9, 9]], ["a"], [[0], [0]], ["p"]) for i in range(2)]
    detected = [Scene(str(i), [[i, 5, 9, 9]], ["a"], object_scores=[0.5]) for i in range(2)]
    vocabulary = Vocabulary.from_scenes(truth)
    objects = GivenBoxes()(
        make_batch(truth, vocabulary, task="sgdet", training=True, detections=detected).inputs
    )
    assert objects.boxes[:, :2].tolist() == [[0, 0], [0, 5], [1, 0], [1, 5]]
    assert (objects.batch.tolist(), objects.scores.tolist()) == ([0, 0, 1, 1], [1, 0.5, 1, 0.5])


def test_the_pyramid_pools_as_torchvision_does_on_each_image_alone(device):
    sizes, strides, pyramids, expected, boxes = [(512, 640), (768, 512)], [4, 8, 16, 32], [], [], []
    for height, width in sizes:
        levels = [torch.randn(1, 3, height // s, width // s, device=device) for s in strides]
        frame = torch.tensor([width, height], device=device).float()
        corners = torch.rand(60, 2, 2, device=device).sort(dim=1).values.flatten(1)
        boxes.append(
            torch.cat([corners, torch.tensor([[0, 0, 1, 1], [0.9, 0.9, 1, 1]], device=device)])
            * frame.repeat(2)
        )
        pool = MultiScaleRoIAlign(list("0123"), 7, 2)
        expected.append(pool(dict(zip("0123", levels, strict=True)), boxes[-1:], [(height, width)]))
        pyramids.append(
            Pyramid(
                dict(zip(strides, levels, strict=True)), torch.full((1, 2), 2.0, device=device), frame[None]
            )
        )
    batch = torch.arange(2, device=device).repeat_interleave(62)
    result = Pyramid.concatenate(pyramids).pool(torch.cat(boxes) / 2, batch, 7)
    torch.testing.assert_close(result, torch.cat(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("task", ["predcls", "sgcls", "sgdet"])
@pytest.mark.parametrize("name", MODELS)
def test_each_model_trains_each_task_on_a_frozen_detector_and_loads_without_its_file(
    detector, shapes, tmp_path, name, task, device
):
    shutil.copy(detector, copy := tmp_path / "detector.ckpt")
    model, data = (
        MODELS[name](FasterRCNN(copy, max_objects=8)),
        SceneDataModule(shapes, task=task, batch_size=4),
    )
    trainer = fit(model, data, limit_train_batches=3, accelerator=device, devices=1)
    trainer.test(model, data)
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    trained = DetectionModel.load_from_checkpoint(copy).network.state_dict()
    torch.testing.assert_close(model.cpu().detector.network.state_dict(), trained, atol=0, rtol=0)
    assert model.results[0].prior["ngR@100"] > 0

    copy.unlink()
    loaded = RelationModel.load_from_checkpoint(tmp_path / "model.ckpt")
    make_trainer(accelerator=device, devices=1).test(loaded, data)
    assert str(loaded.results) == str(model.results)


@pytest.fixture(scope="module")
def sgdet_checkpoint(detector, shapes, tmp_path_factory):
    """The checkpoint of a KVCD that needs nothing but an image."""
    path, data = (
        tmp_path_factory.mktemp("sgdet") / "kvcd.ckpt",
        SceneDataModule(shapes, task="sgdet", batch_size=4),
    )
    fit(MODELS["KVCD"](FasterRCNN(detector, max_objects=8)), data).save_checkpoint(path)
    return path


@pytest.mark.parametrize("task", ["sgcls", "sgdet"])
def test_predictions_depend_neither_on_the_batch_nor_on_what_the_task_withholds(
    sgdet_checkpoint, shapes, task
):
    model, scenes = (
        RelationModel.load_from_checkpoint(sgdet_checkpoint),
        read_scenes(shapes / "test.jsonl")[:3],
    )
    images = [
        Image.open(shapes / s.image).crop((0, 0, *size))
        for s, size in zip(scenes, [(192, 192), (120, 192), (192, 100)], strict=True)
    ]
    given = [Scene(s.image, s.boxes, s.labels) for s in scenes]
    for scene, image, batched in zip(
        given, images, predict_scenes(model, given, images, task=task, top=5), strict=True
    ):
        alone = model.predict(image, scene.boxes if task == "sgcls" else None, top=5)
        assert (alone.labels, alone.pairs.tolist()) == (batched.labels, batched.pairs.tolist())
        assert alone.boxes == pytest.approx(batched.boxes, abs=1e-2)
        assert alone.relation_scores == pytest.approx(batched.relation_scores, abs=1e-4)


def test_predicting_a_directory_gives_the_metrics_of_a_test(
    sgdet_checkpoint, shapes, tmp_path, monkeypatch, capsys
):
    model = RelationModel.load_from_checkpoint(sgdet_checkpoint)
    make_trainer().test(model, SceneDataModule(shapes, task="sgdet"))
    monkeypatch.chdir(shapes)
    images = [scene.image for scene in read_scenes("test.jsonl")]
    files.main(["predict", str(sgdet_checkpoint), *images, f"--out={tmp_path / 'out.jsonl'}"])
    capsys.readouterr()
    files.main(["evaluate", "test.jsonl", str(tmp_path / "out.jsonl"), "--json"])
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["ngR@100"] == pytest.approx(model.results[0].model["ngR@100"])
    assert metrics["ngR@100"] > 0


@pytest.mark.parametrize("task", ["sgcls", "sgdet"])
@pytest.mark.parametrize("name", MODELS)
def test_degenerate_scenes_and_images_without_detections(detector, shapes, tmp_path, name, task):
    degenerate = Scene(
        "b.png",
        [[5, 5, 5, 5], [5, 5, 5, 5], [-50, -50, 900, 900], [700, 700, 800, 800]],
        ["star", "circle", "square", "triangle"],
        [[0, 2, 3], [1, 2, 0]],
        ["above"] * 3,
    )
    scenes = [Scene("a.png"), degenerate, Scene("c.png", [[1, 1, 9, 9]], ["star"])]
    for split in ("train", "val"):
        write_scenes(scenes, tmp_path / f"{split}.jsonl")
    for scene in scenes:
        Image.new("RGB", (64, 48)).save(tmp_path / scene.image)
    model = MODELS[name](FasterRCNN(detector, score_threshold=1))
    fit(model, SceneDataModule(tmp_path, task=task, batch_size=1, allow_overlap=True))
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert model.predict(tmp_path / "a.png") == Scene(str(tmp_path / "a.png"), width=64, height=48)


def test_labels_join_by_name_and_those_without_a_match_are_reported(detector, shapes):
    labels = ["moon", "STAR", "Circle"]
    vocabulary = Vocabulary.from_scenes([Scene("x", [[0, 0, 5, 5]] * 3, labels, [[0], [1]], ["near"])])
    with pytest.warns(UserWarning, match="detector") as warned:
        model = RelationModel(detector=FasterRCNN(detector)).build(vocabulary)
    assert [str(w.message).split(": ")[-1] for w in warned] == [
        "'square', 'triangle'.",
        "The detector has no label for 'moon'.",
    ]
    same = RelationModel(detector=FasterRCNN(detector)).build(SceneDataModule(shapes).vocabulary)
    detected, expected = (x.predict(shapes / "images" / "test_0000.png").labels for x in (model, same))
    assert [name.lower() for name in detected] == expected
    assert {"Circle", "square"} <= set(detected)


def test_a_model_without_a_detector_accepts_an_external_one(detector, checkpoint, shapes, tmp_path, capsys):
    image = shapes / "images" / "test_0000.png"
    files.main(
        ["predict", str(checkpoint), str(image), f"--detector={detector}", f"--out={tmp_path / 'a.jsonl'}"]
    )
    (detected_scene,), model = (
        read_scenes(tmp_path / "a.jsonl"),
        RelationModel.load_from_checkpoint(checkpoint),
    )
    assert detected_scene == model.predict(
        image, detected_scene.boxes, detected_scene.labels, scores=detected_scene.object_scores
    )
    other_model = RelationModel(detector=FasterRCNN(detector)).build(model.vocabulary)
    network = other_model.detector.network
    assert detected_scene == model.predict(image, detector=other_model.detector)
    assert other_model.detector.network is network
    args = ["predict", checkpoint, shapes / "test.jsonl", "--detector", detector]
    assert "is for images and directories" in capture_cli_error(files.main, args, capsys)


def test_what_is_not_a_trained_detector_is_refused(checkpoint, detector, sgdet_checkpoint, shapes, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.ckpt is not a file\. Train one with"):
        FasterRCNN("absent.ckpt")
    with pytest.raises(InputError, match="holds a CDDN, not a detector"):
        FasterRCNN(checkpoint)
    part = FasterRCNN(detector)
    swapped = FasterRCNN(detector, architecture=part.architecture | {"labels": part.labels[::-1]})
    with pytest.raises(InputError, match="another architecture or other labels"):
        RelationModel(detector=swapped).build(SceneDataModule(shapes).vocabulary)
    contents = torch.load(sgdet_checkpoint)
    contents["vrdgraph"]["model"]["init_args"]["detector"]["init_args"]["architecture"] = None
    torch.save(contents, tmp_path / "edited.ckpt")
    with pytest.raises(InputError, match="stored without its architecture"):  # and no other file is opened
        RelationModel.load_from_checkpoint(tmp_path / "edited.ckpt")


def test_a_custom_detector_needs_only_labels_and_find(shapes):
    class FixedBoxDetector(GivenBoxes):
        labels, needs_pixels = ("star", "circle", "square", "triangle"), True

        def find(self, images, pyramid):
            batch = torch.arange(len(images.pixels)).repeat_interleave(2)
            boxes = torch.tensor([[0.0, 0, 50, 50], [60, 0, 120, 50]]).repeat(len(images.pixels), 1)
            return self.from_probabilities(boxes, batch, 0.9 * torch.eye(4)[:2].repeat(len(images.pixels), 1))

    model, image = KVCD(**SMALL_KVCD, detector=FixedBoxDetector()), shapes / "images" / "test_0000.png"
    fit(model, SceneDataModule(shapes, task="sgdet"))
    assert model.predict(image).labels == ["star", "circle"]
    assert model.predict(image, [[62, 0, 120, 48]]).labels == ["circle"]


@pytest.mark.filterwarnings("ignore:.*unknown objects")
@torch.no_grad()
def test_a_box_takes_no_class_without_evidence_for_it(shapes):
    vocabulary = SceneDataModule(shapes).vocabulary
    boxes = [[0, 0, 9, 9], [20, 20, 29, 29], [50, 50, 59, 59]]
    detections = [Scene("x", boxes[:2], ["star", "moon"], object_scores=[0.5, 0.05])]
    batch = make_batch([Scene("x", boxes, ["circle"] * 3)], vocabulary, task="sgcls", detections=detections)
    (scene,) = RelationModel().build(vocabulary).eval().predict_step(batch, 0)
    assert scene.labels == ["star", "moon", "unknown"]
    assert scene.object_scores == pytest.approx([0.5 + 0.5 / 5, 0.05, 1 / 5])

    model = KVCD(**SMALL_KVCD).build(vocabulary).eval()
    model.contexts[0].classifier.bias.data[1] = 1  # a context may still choose its class
    assert model.predict_step(batch, 0)[0].labels[2] == "square"


def test_another_checkpoint_for_a_trained_models_detector_is_refused(
    detector, shapes, working_directory, capsys
):
    model = RelationModel(detector=FasterRCNN(detector))
    fit(model, SceneDataModule(shapes), limit_train_batches=1).save_checkpoint("a.ckpt")
    args = ["validate", "--ckpt_path=a.ckpt", f"--data.root={shapes}", "--model.detector.checkpoint=b.ckpt"]
    torch.save(contents := torch.load(detector), "b.ckpt")
    run_lightning(args)  # a copy is the same detector
    next(iter(contents["state_dict"].values())).add_(1)
    torch.save(contents, "b.ckpt")
    assert "b.ckpt would have no effect" in capture_cli_error(run_lightning, args, capsys)
