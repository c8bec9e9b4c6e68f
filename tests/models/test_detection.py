import json

import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.helpers import REPOSITORY, SMALL_DETECTOR, fit, make_batch, make_trainer
from vrdgraph import DetectionModel, InputError, Scene, SceneDataModule, read_scenes, write_scenes
from vrdgraph.cli import files, lightning
from vrdgraph.parts.detectors.network import select_detections


def coco(scenes):
    names = ["circle", "square", "star", "triangle"]
    rows = [
        (i, scene, n, *box) for i, scene in enumerate(scenes) for n, box in enumerate(scene.boxes.tolist())
    ]
    dataset = COCO()
    dataset.dataset = {
        "images": [{"id": i} for i in range(len(scenes))],
        "categories": [{"id": i} for i in range(len(names))],
        "annotations": [
            {
                "id": row,
                "image_id": i,
                "category_id": names.index(scene.labels[n]),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": 0,
                "score": 1 if scene.object_scores is None else scene.object_scores[n],
            }
            for row, (i, scene, n, x1, y1, x2, y2) in enumerate(rows, start=1)
        ],
    }
    dataset.createIndex()
    return dataset


def test_it_learns_and_its_map_is_that_of_the_detections_it_writes(detector, shapes, tmp_path):
    model = DetectionModel.load_from_checkpoint(detector)
    (logged,) = make_trainer().test(model, SceneDataModule(shapes, batch_size=3))
    files.main(["predict", str(detector), str(shapes / "test.jsonl"), f"--out={tmp_path / 'found.jsonl'}"])
    scorer = COCOeval(
        *(coco(read_scenes(x)) for x in (shapes / "test.jsonl", tmp_path / "found.jsonl")), "bbox"
    )
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    metrics = [logged[f"test/{key}"] for key in ("mAP", "mAP@50", "mAP@75", "mAR")]
    assert metrics == pytest.approx(scorer.stats[[0, 1, 2, 8]].tolist(), abs=1e-4)
    assert logged["test/mAP@50"] > 0.25


def test_its_objects_equal_torchvisions_with_one_label_for_each_proposal(detector, shapes, device):
    model, scene = (
        DetectionModel.load_from_checkpoint(detector, device),
        read_scenes(shapes / "test.jsonl")[0],
    )
    image = Image.open(shapes / scene.image).resize((250, 150))
    images = make_batch([Scene("x")], model.vocabulary, images=[image]).inputs.images.to(device)
    network = model.network
    detections = network.detect_objects(network.encode_images(images), 0.05, 0.5)
    boxes, _, probs = select_detections(detections, 0.05, 1000)
    network.rcnn.roi_heads.detections_per_img = 1000
    (expected_detections,) = network.rcnn([images.pixels[0].float()])

    tolerance = 1e-2 if device == "cuda" else 1e-4
    rows, labels = (probs > 0.05).nonzero().T
    scores, order = probs[rows, labels].sort(descending=True)
    torch.testing.assert_close(scores, expected_detections["scores"], atol=tolerance, rtol=0)
    assert (labels[order] + 1).tolist() == expected_detections["labels"].tolist()
    is_best = (labels == probs.argmax(dim=1)[rows])[order]
    torch.testing.assert_close(boxes, expected_detections["boxes"][is_best], atol=100 * tolerance, rtol=0)
    assert 3 < len(boxes) < len(scores)


def test_lightning_fit_chooses_its_checkpoint_by_map(shapes, tmp_path, capsys):
    small = [f"--model.{name}={value}" for name, value in SMALL_DETECTOR.items()]
    runner = ["--trainer.max_epochs=2", "--trainer.limit_train_batches=1", "--trainer.accelerator=cpu"]
    config = f"--config={REPOSITORY / 'examples/configs/robot/detector.yaml'}"
    lightning.main(
        ["fit", config, *small, *runner, f"--data.root={shapes}", f"--trainer.default_root_dir={tmp_path}"]
    )
    assert f"test: object detection, 7 images of {shapes}\nmAP" in capsys.readouterr().out
    (table,) = json.loads((tmp_path / "version_0" / "test.json").read_text())
    assert set(table["model"]) == {"mAP", "mAP@50", "mAP@75", "mAR"}
    savers = torch.load(tmp_path / "version_0/checkpoints/best.ckpt")["callbacks"].values()
    assert "val/mAP" in {state["monitor"] for state in savers}


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_it_trains_on_empty_images_and_on_boxes_without_area(tmp_path, precision, device):
    boxes = [[5, 5, 5, 5], [-50, -50, 900, 900], [700, 700, 800, 800]]
    scenes = [Scene("a.png"), Scene("b.png", boxes, ["star"] * 3, [[0], [1]], ["above"])]
    for split in ("train", "val"):
        write_scenes(scenes, tmp_path / f"{split}.jsonl")
    for name, size in (("a.png", (30, 60)), ("b.png", (64, 64))):
        Image.new("RGB", size).save(tmp_path / name)
    data = SceneDataModule(tmp_path, batch_size=1, allow_overlap=True)
    runner = fit(DetectionModel(**SMALL_DETECTOR), data, precision=precision, accelerator=device, devices=1)
    assert (runner.global_step, runner.callback_metrics["train/loss"].isfinite()) == (2, True)


@pytest.mark.parametrize(("backbone", "message"), [("test_vit", "one size only"), ("test_convnext", None)])
def test_a_backbone_must_make_a_pyramid(shapes, backbone, message):
    model, vocabulary = DetectionModel(backbone, pretrained=False), SceneDataModule(shapes).vocabulary
    if message is None:
        assert model.build(vocabulary).network.strides == [4, 8, 16, 32]
        return
    with pytest.raises(InputError, match=message):
        model.build(vocabulary)
