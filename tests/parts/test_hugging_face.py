import json
import os
import shutil
import sys

import pytest
import torch
import transformers
from PIL import Image

from tests import reference
from tests.helpers import SMALL_KVCD, capture_cli_error, fit, run_lightning
from vrdgraph import KVCD, InputError, RelationModel, SceneDataModule, Vocabulary
from vrdgraph.data import open_dataset
from vrdgraph.parts import HuggingFaceDetector

pytestmark = pytest.mark.filterwarnings("ignore:.*detector")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A very small, untrained DETR, saved as the Hub holds one."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("detr")
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
    )
    sizes = {
        "d_model": 32,
        "encoder_ffn_dim": 8,
        "decoder_ffn_dim": 8,
        "encoder_layers": 1,
        "decoder_layers": 1,
    }
    labels = dict(enumerate(["N/A", "Star", "moon", "circle"]))
    config = transformers.DetrConfig(
        backbone_config=backbone, num_queries=12, id2label=labels, init_std=1.0, **sizes
    )
    transformers.DetrForObjectDetection(config).save_pretrained(path)
    transformers.DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 160}).save_pretrained(path)
    return path


def test_its_objects_are_those_of_the_librarys_pipeline(directory, shapes):
    image = Image.open(shapes / "images" / "test_0000.png").resize((200, 120))
    theirs = transformers.pipeline("object-detection", str(directory), device="cpu")(image, threshold=0.1)
    theirs = sorted((x for x in theirs if x["label"] != "N/A"), key=lambda x: -x["score"])
    model = RelationModel(detector=HuggingFaceDetector(str(directory), score_threshold=0.1))
    with pytest.warns(
        UserWarning, match="unknown objects: 'moon'|no label for 'square', 'triangle'"
    ) as warned:
        model.build(SceneDataModule(shapes).vocabulary)
    ours = model.predict(image)
    assert len(warned) == 2
    assert ours.labels == [x["label"].lower() for x in theirs] != []
    assert ours.object_scores == pytest.approx([x["score"] for x in theirs], abs=1e-4)
    boxes = (
        torch.tensor([list(x["box"].values()) for x in theirs])
        .clamp(min=0)
        .minimum(torch.tensor([200, 120] * 2))
    )
    assert ours.boxes == pytest.approx(boxes.numpy(), abs=1)


@pytest.mark.parametrize("task", ["sgcls", "sgdet"])
def test_a_model_trained_on_it_loads_without_fetching_anything(directory, shapes, tmp_path, task):
    shutil.copytree(directory, copy := tmp_path / "detr")
    model = KVCD(**SMALL_KVCD, detector=HuggingFaceDetector(str(copy), score_threshold=0.1))
    fit(model, SceneDataModule(shapes, task=task), limit_val_batches=0).save_checkpoint(tmp_path / "a.ckpt")
    shutil.rmtree(copy)
    image = shapes / "images" / "test_0000.png"
    assert RelationModel.load_from_checkpoint(tmp_path / "a.ckpt").predict(image) == model.predict(image)


def test_a_stored_configuration_cannot_name_anything_to_fetch_or_call(directory, shapes):
    stored, vocabulary = HuggingFaceDetector(str(directory)).architecture, SceneDataModule(shapes).vocabulary

    def build(section, **entries):
        edited = json.dumps(stored | {section: stored[section] | entries})
        return RelationModel(detector=HuggingFaceDetector("x", architecture=edited)).build(
            vocabulary, pretrained=False
        )

    config = build("model", attn_implementation="someone/kernel", auto_map={"a": "b"}).detector.network.config
    assert "someone" not in str(vars(config))
    assert "auto_map" not in vars(config)
    with pytest.raises(InputError, match="not one of timm's own names"):
        build("model", backbone_config={"model_type": "timm_backbone", "backbone": "hf-hub:someone/model"})
    with pytest.raises(InputError, match="no image processor"):
        build("processor", image_processor_type="pipeline")


def test_a_model_without_its_detection_head_is_refused(directory, shapes, tmp_path):
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    transformers.DetrModel.from_pretrained(directory).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="has no weights for 'bbox_predictor"):
        RelationModel(detector=HuggingFaceDetector(str(tmp_path))).build(SceneDataModule(shapes).vocabulary)


def test_a_missing_extra_or_model_is_explained(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="could not be loaded"):
        HuggingFaceDetector(str(tmp_path))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"needs transformers.*extra \[hf\]"):
        HuggingFaceDetector()


def test_the_published_detr_finds_the_people_in_a_real_photograph(shared):
    try:
        detector = HuggingFaceDetector("facebook/detr-resnet-50")
    except FileNotFoundError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    scenes, photos = open_dataset(shared / "vrd").read("test"), shared / "vrd" / "sg_test_images"
    truth = next(s for s in scenes if "person" in s.labels and (photos / s.image).is_file())
    found = (
        RelationModel().build(Vocabulary.from_scenes(scenes)).predict(photos / truth.image, detector=detector)
    )
    people = [
        [box for box, name in zip(s.boxes, s.labels, strict=True) if name == "person"] for s in (truth, found)
    ]
    assert max(reference.iou(a, b) for a in people[0] for b in people[1]) > 0.7


def test_a_sigmoid_detector_gives_one_object_for_each_box(directory, shapes, tmp_path):
    detr = transformers.DetrConfig.from_pretrained(directory)
    names = (
        "backbone_config",
        "d_model",
        "encoder_ffn_dim",
        "decoder_ffn_dim",
        "encoder_layers",
        "decoder_layers",
    )
    config = transformers.ConditionalDetrConfig(
        **{name: getattr(detr, name) for name in names},
        num_queries=3,
        id2label=dict(enumerate(["star", "circle", "square"])),
    )
    network = transformers.ConditionalDetrForObjectDetection(config)
    network.class_labels_classifier.weight.data.zero_()
    network.class_labels_classifier.bias.data = torch.tensor([0.6, 0.9, 0.1]).logit()
    network.model.query_position_embeddings.weight.data.normal_(std=10)
    network.save_pretrained(tmp_path)
    transformers.ConditionalDetrImageProcessor(size={"height": 64, "width": 64}).save_pretrained(tmp_path)
    model = RelationModel(detector=HuggingFaceDetector(str(tmp_path))).build(
        SceneDataModule(shapes).vocabulary
    )
    scene = model.predict(shapes / "images" / "test_0000.png")
    assert (scene.labels, scene.object_scores) == (["circle"] * 3, pytest.approx([0.9] * 3))
    assert len({tuple(box) for box in scene.boxes.tolist()}) == 3
    model.detector.score_threshold = 0.95
    assert model.predict(shapes / "images" / "test_0000.png").labels == []


def test_another_detector_on_a_trained_model_is_refused(directory, shapes, working_directory, capsys):
    model = RelationModel(detector=HuggingFaceDetector(str(directory)))
    fit(model, SceneDataModule(shapes), limit_train_batches=1).save_checkpoint("a.ckpt")
    args = ["test", "--ckpt_path=a.ckpt", f"--data.root={shapes}", "--model.detector.name=other/detr"]
    assert "other/detr would have no effect" in capture_cli_error(run_lightning, args, capsys)
