"""``model.predict`` on each kind of input."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import make_batch
from vrdgraph import InputError, RelationModel, SceneDataModule, read_scenes

KINDS = {
    "PIL": lambda x: x,
    "array": np.array,
    "array with alpha": lambda x: np.array(x.convert("RGBA")),
    "float array": lambda x: np.array(x) / 255,
    "16-bit array": lambda x: np.array(x).astype(np.uint16) * 257,
    "tensor": lambda x: torch.tensor(np.array(x)).permute(2, 0, 1),
    "float tensor": lambda x: (torch.tensor(np.array(x)).permute(2, 0, 1) / 255).requires_grad_(),
    "tensor, channels last": lambda x: torch.tensor(np.array(x)),
}


@pytest.fixture(scope="module")
def model(checkpoint):
    return RelationModel.load_from_checkpoint(checkpoint)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_image_gives_what_its_file_does(model, shapes, kind):
    truth = read_scenes(shapes / "test.jsonl")[0]
    expected = model.predict(str(shapes / truth.image), truth.boxes, truth.labels)
    scene = model.predict(
        KINDS[kind](Image.open(shapes / truth.image)), torch.tensor(truth.boxes), truth.labels
    )
    assert scene.triplets() == expected.triplets()
    assert (scene.width, scene.height) == (192, 192)


def test_many_images_give_what_each_does_alone(model, shapes, tmp_path):
    scenes = read_scenes(shapes / "test.jsonl")[:5]
    paths = [shutil.copy(shapes / scene.image, tmp_path) for scene in scenes]
    for name in ("._test_0000.png", "notes.txt", "paper.pdf"):
        (tmp_path / name).write_text("no image")
    given = [scene.boxes for scene in scenes], [scene.labels for scene in scenes]
    alone = [model.predict(*row) for row in zip(paths, *given, strict=True)]
    for images in (paths, tmp_path, np.stack([Image.open(path) for path in paths])):
        for scene, expected in zip(model.predict(images, *given), alone, strict=True):
            assert scene.relation_scores == pytest.approx(expected.relation_scores, abs=1e-4)
    assert model.predict([]) == []


def test_predict_takes_a_detector_checkpoint(model, shapes, detector):
    scene = model.predict(shapes / "images" / "test_0000.png", detector=detector)
    assert scene.predicates
    assert set(scene.labels) <= set(model.vocabulary.objects)


def test_features_are_those_from_which_the_scores_come(shapes, device):
    data = SceneDataModule(shapes)
    model, truth = RelationModel().build(data.vocabulary).to(device).eval(), data.scenes("test")[:2]
    given = ["a", "b"], [x.boxes for x in truth], [x.labels for x in truth]
    scene = model.predict(*given, top=1000, features=True)[1]
    objects = model(make_batch(truth[1:], model.vocabulary).to(device).inputs).objects
    torch.testing.assert_close(torch.tensor(scene.object_features), objects.joined().cpu())
    head, features = model.head.head, torch.tensor(scene.relation_features, device=device)
    pairs = scene.pairs.T.tolist()
    outputs, reverse_logits = (
        head.linear(features),
        head.reverse_linear(features[[pairs.index(x[::-1]) for x in pairs]]),
    )
    probs = ((outputs[:, :-1] + reverse_logits) / 2).softmax(dim=1) * outputs[:, -1:].sigmoid()
    columns = [model.vocabulary.predicates.index(name) for name in scene.predicates]
    assert probs[range(len(columns)), columns].tolist() == pytest.approx(scene.relation_scores, rel=1e-4)
    assert scene.to_pyg(top=3).edge_attr.tolist() == scene.relation_features[:3].tolist()


@pytest.mark.parametrize(
    ("image", "boxes", "message"),
    [
        (torch.full((3, 8, 8), -1.2), [[0, 0, 4, 4]], "must be 0 to 1.*Undo any normalisation"),
        (np.zeros((8, 8, 8)), [[0, 0, 4, 4]], r"got ndarray of shape \(8, 8, 8\)"),
        (None, [[0, 0, 4, 4]], "must be a path.*got NoneType"),
        (["a.png", "b.png"], [[[0, 0, 4, 4]]], "For 2 images"),
    ],
)
def test_invalid_images_raise_errors_that_name_the_remedy(model, image, boxes, message):
    with pytest.raises(InputError, match=message):
        model.predict(image, boxes, ["star"])


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        (["star", "circle"], [98, 90], r"above 1 \(98\).*not percentages"),
        (["3", "17"], None, "are class ids"),
    ],
)
def test_percentages_and_class_ids_are_refused(layout_checkpoint, labels, scores, message):
    model = RelationModel.load_from_checkpoint(layout_checkpoint)
    with pytest.raises(InputError, match=message):
        model.predict("x", [[0, 0, 5, 5], [2, 2, 9, 9]], labels, scores=scores)
