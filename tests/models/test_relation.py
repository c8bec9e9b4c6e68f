import shutil

import pytest
import torch
from PIL import Image

from tests.helpers import TINY, fit, make_batch, make_trainer
from vrdgraph import CDDN, InputError, RelationModel, Scene, SceneDataModule, read_scenes, write_scenes
from vrdgraph.inference.prediction import predict_scenes
from vrdgraph.parts import LinearHead, Loss, SceneDiffusion, WordVectors

DEGENERATE_SCENES = {
    "no objects": Scene("x"),
    "one object": Scene("x", [[1, 1, 9, 9]], ["star"]),
    "no relations": Scene("x", [[1, 1, 9, 9], [3, 3, 20, 20]], ["star", "circle"]),
    "odd boxes": Scene(
        "x",
        [[5, 5, 5, 5], [5, 5, 5, 5], [-50, -50, 900, 900], [700, 700, 800, 800]],
        ["star"] * 4,
        [[0, 2, 3], [1, 2, 0]],
        ["above"] * 3,
    ),
}


@pytest.mark.parametrize("name", DEGENERATE_SCENES)
def test_degenerate_scenes_train_and_predict(checkpoint, name, device):
    model, scene, image = (
        RelationModel.load_from_checkpoint(checkpoint, device),
        DEGENERATE_SCENES[name],
        Image.new("RGB", (64, 64)),
    )
    count = len(scene.labels)
    assert len(model.predict(image, scene.boxes, scene.labels).predicates) == count * (count - 1) * 8

    batch = make_batch([scene], model.vocabulary, images=[image]).to(device)
    model.train().losses[0](model(batch.inputs, batch.targets), batch.targets)["ranking"].backward()
    # Training on several processes needs a gradient for every parameter.
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_predictions_do_not_depend_on_the_batch_or_the_mode(checkpoint, shapes):
    model, scenes = RelationModel.load_from_checkpoint(checkpoint).train(), read_scenes(shapes / "test.jsonl")
    together = predict_scenes(model, scenes, [shapes / scene.image for scene in scenes], top=5)
    for scene, batched in zip(scenes, together, strict=True):
        alone = model.predict(shapes / scene.image, scene.boxes, scene.labels, top=5)
        assert (alone.pairs.tolist(), alone.predicates) == (batched.pairs.tolist(), batched.predicates)
        assert alone.relation_scores == pytest.approx(batched.relation_scores, abs=1e-4)
        assert (alone.boxes.tolist(), alone.labels) == (scene.boxes.tolist(), scene.labels)
    assert all(module.training for module in model.modules())


def test_without_pixels_no_image_is_opened_and_unknown_labels_keep_their_names(shapes, tmp_path):
    shutil.copy(shapes / "train.jsonl", tmp_path)
    model = RelationModel()
    fit(model, SceneDataModule(tmp_path), max_epochs=8)
    assert model.features[0].embedding.unknown.abs().sum() > 0
    with pytest.warns(UserWarning, match="unknown objects: 'moon', 'sun'") as warned:
        scene = model.predict("absent.jpg", [[0, 0, 5, 5.1]] * 3, ["moon", "sun", "moon"])
    assert (scene.labels, scene.boxes[0, 3], len(warned)) == (["moon", "sun", "moon"], 5.1, 1)


def test_an_unknown_predicate_is_a_miss_and_an_unknown_label_can_be_found(shapes, tmp_path):
    model = RelationModel().build(SceneDataModule(shapes).vocabulary)
    scene = Scene("x", [[0, 0, 5, 5], [9, 9, 20, 20]], ["moon", "sun"], [[0, 1], [1, 0]], ["above", "orbits"])
    write_scenes([scene], tmp_path / "test.jsonl")
    with pytest.warns(UserWarning, match="unknown objects"):
        (logged,) = make_trainer().test(model, SceneDataModule(tmp_path))
    assert logged["test/ngR@20"] == logged["test/ngmR@20"] == logged["test/ngzR@20"] == 0.5


def test_it_trains_under_bfloat16_autocast(shapes, device):
    model, data = CDDN(**TINY), SceneDataModule(shapes, batch_size=4)
    fit(model, data, precision="bf16-mixed", accelerator=device, devices=1, max_epochs=15).test(model, data)
    assert model.results[0].model["R@50"] > model.results[0].prior["R@50"]


def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_images(shapes):
    class NaNLoss(Loss):
        def forward(self, output, targets):
            return {"broken": output.logits.sum() * torch.nan}

    with pytest.raises(InputError, match="The loss is nan on 'images/train_"):
        fit(RelationModel(losses=[NaNLoss()]), SceneDataModule(shapes))


@pytest.mark.parametrize(
    ("parts", "task", "message"),
    [
        (
            lambda: {"contexts": [SceneDiffusion()]},
            "predcls",
            r"needs the features 'appearance'.*\['words', 'layout'\]",
        ),
        (lambda: {"features": []}, "predcls", "no object features"),
        (lambda: {"head": WordVectors()}, "predcls", "instance of vrdgraph.parts.Head"),
        (lambda: {"head": LinearHead}, "predcls", "instance of vrdgraph.parts.Head"),
        (dict, "sgcls", "cannot find or classify"),
        (dict, "sgdet", "cannot find or classify"),
    ],
)
def test_invalid_combinations_raise_errors_that_name_the_cause(shapes, parts, task, message):
    with pytest.raises(InputError, match=message):
        fit(RelationModel(**parts()), SceneDataModule(shapes, task=task))


def test_the_table_counts_the_images_that_were_scored(checkpoint, shapes):
    model = RelationModel.load_from_checkpoint(checkpoint)
    make_trainer(limit_test_batches=2).test(model, SceneDataModule(shapes, batch_size=2, num_workers=1))
    assert model.results[0].num_images == 4


def test_a_precision_that_would_round_the_boxes_is_refused(shapes):
    with pytest.raises(InputError, match="Use bf16-mixed"):
        fit(RelationModel(), SceneDataModule(shapes), precision="bf16-true")
