import shutil

import pytest
import torch
from PIL import Image, ImageOps
from torch import nn

from tests.helpers import fit, make_batch
from vrdgraph import RelationModel, Scene, SceneDataModule
from vrdgraph.data import dataset
from vrdgraph.data.images import load_image
from vrdgraph.nn.backbone import Backbone
from vrdgraph.parts import FrozenAppearance


@pytest.fixture
def backbone_calls(monkeypatch):
    """The number of images in each call of a backbone, which keeps its random weights."""
    calls, forward = [], Backbone.forward
    monkeypatch.setattr(Backbone, "load_pretrained", lambda self: None)
    monkeypatch.setattr(Backbone, "forward", lambda self, x: calls.append(len(x)) or forward(self, x))
    return calls


def make_small_model(**settings):
    return RelationModel(features=[FrozenAppearance("test_resnet", stage=1, image_size=32, **settings)])


def test_a_box_pools_the_cells_under_it(shapes, backbone_calls, monkeypatch, device):
    model = make_small_model(pool_size=2).build(SceneDataModule(shapes).vocabulary).to(device).eval()
    part = model.features[0]
    # Two channels that hold each cell's centre, as shares of the image's width and height.
    y, x = torch.meshgrid(*[(torch.arange(8, device=device) + 0.5) / 8] * 2, indexing="ij")
    monkeypatch.setattr(part.backbone, "forward", lambda _: [torch.stack([x, y])[None]])
    part.projection = nn.Identity()
    scene = Scene("x", [[60, 35, 99, 64]], ["star"])
    batch = make_batch([scene], model.vocabulary, images=[Image.new("RGB", (200, 100))]).to(device)
    pooled = part(model.detector(batch.inputs)).features["appearance"]
    assert pooled[0].tolist() == pytest.approx([0.35, 0.45, 0.35, 0.45, 0.425, 0.425, 0.575, 0.575])


def test_the_backbone_stays_frozen_encodes_each_image_once_and_its_cache_changes_nothing(
    shapes, backbone_calls
):
    states, data = [], SceneDataModule(shapes, min_epoch=48)
    for cache_gb, images in ((1, 24 + 5), (0, None)):
        backbone_calls.clear()
        torch.manual_seed(0)
        model = make_small_model(cache_gb=cache_gb).build(data.vocabulary)
        before = {name: x.clone() for name, x in model.features[0].backbone.state_dict().items()}
        fit(model, data, max_epochs=2)
        assert sum(backbone_calls) == images if images else sum(backbone_calls) > 2 * 24
        torch.testing.assert_close(model.features[0].backbone.state_dict(), before, rtol=0, atol=0)
        states.append(model.state_dict())
    torch.testing.assert_close(*states, rtol=0, atol=1e-3)


def test_the_cache_is_bounded(shapes, backbone_calls):
    model, data = make_small_model(cache_gb=100_000 / 2**30), SceneDataModule(shapes)
    fit(model, data)
    assert 50_000 < sum(x.untyped_storage().nbytes() for x in model.features[0]._cache.values()) <= 100_000


def test_a_later_epoch_decodes_no_image(shapes, backbone_calls, monkeypatch):
    decoded = []
    monkeypatch.setattr(dataset, "load_image", lambda source: decoded.append(source) or load_image(source))
    fit(make_small_model(), SceneDataModule(shapes), max_epochs=3)
    assert len(decoded) == len(set(decoded)) == 24 + 5


@pytest.mark.parametrize("changed", ["image", "boxes", "image_size", "weights", "weights' data"])
def test_the_cache_is_never_stale(shapes, tmp_path, backbone_calls, changed, device):
    data = SceneDataModule(shutil.copytree(shapes, tmp_path / "copy"))
    model = make_small_model().build(data.vocabulary).to(device).eval()
    part, shift = model.features[0], 0

    def compute_logits(cached):
        (batch,) = data.loader("val", model)
        batch.inputs.images.keys = batch.inputs.images.keys if cached else None
        batch.inputs.boxes = batch.inputs.boxes + shift
        return model(batch.to(device).inputs).logits

    first = compute_logits(cached=True)
    if changed == "image":
        path = data.reader.root / data.scenes("val")[0].image
        ImageOps.invert(Image.open(path)).save(path)
    elif changed == "boxes":
        shift = 20
    elif changed == "weights":
        part.backbone.load_state_dict(
            make_small_model().build(data.vocabulary).features[0].backbone.state_dict()
        )
    elif changed == "weights' data":
        next(part.backbone.parameters()).data.neg_()
    else:
        part.image_size = (64, 48)
    assert not torch.allclose(compute_logits(cached=True), first, atol=1e-3)
    torch.testing.assert_close(compute_logits(cached=True), compute_logits(cached=False), rtol=0, atol=1e-5)
