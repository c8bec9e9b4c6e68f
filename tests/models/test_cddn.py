import pytest
import torch
import yaml

from tests import reference
from tests.helpers import REPOSITORY, TINY, fit, make_batch
from vrdgraph import CDDN, InputError, SceneDataModule
from vrdgraph.models import pair_stage


def test_batched_logits_equal_the_paper_implemented_literally(shapes, device, monkeypatch):
    monkeypatch.setattr(pair_stage, "CHUNK_VALUE_COUNT", 8 * 2048)  # several chunks
    data = SceneDataModule(shapes)
    model = CDDN(**TINY).build(data.vocabulary).eval()
    for context in model.contexts:
        torch.nn.init.normal_(context.conv.weight)
    scenes = data.scenes("test")[:3]
    batch = make_batch(scenes, data.vocabulary, images=[shapes / s.image for s in scenes])

    expected, start = {}, 0
    for scene, pixels in zip(scenes, batch.inputs.images.stretched(TINY["image_size"]), strict=True):
        pairs, logits = reference.compute_cddn_logits(
            model, scene, model.features[0].backbone(pixels[None])[0][0]
        )
        expected |= {(start + s, start + o): x for (s, o), x in zip(pairs, logits, strict=True)}
        start += len(scene.labels)
    output = model.to(device)(batch.inputs.to(device))
    result = dict(zip(map(tuple, output.pairs.T.tolist()), output.logits.cpu(), strict=True))
    torch.testing.assert_close(result, expected, **({"atol": 1e-2, "rtol": 1e-2} if device == "cuda" else {}))


def test_skipping_masked_cells_does_not_change_the_gradients(shapes):
    data = SceneDataModule(shapes)
    model, (scene,) = CDDN(**TINY).build(data.vocabulary).eval(), data.scenes("test")[:1]
    inputs, gradients = make_batch([scene], data.vocabulary, images=[shapes / scene.image]).inputs, []
    feature_map = model.features[0].backbone(inputs.images.stretched(TINY["image_size"]))[0][0]
    for logits in (model(inputs).logits, reference.compute_cddn_logits(model, scene, feature_map)[1]):
        gradients.append(torch.autograd.grad(logits.square().sum(), list(model.parameters())))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


@torch.no_grad()
def test_the_diffused_words_are_reused_until_the_weights_change(shapes):
    model, calls = CDDN(None).build(SceneDataModule(shapes).vocabulary), []
    conv, objects = model.contexts[0].conv, ([[0, 0, 5, 5], [9, 9, 20, 20]], ["star", "circle"])
    conv.register_forward_hook(lambda *_: calls.append(None))
    first = model.predict("x", *objects)
    assert (model.predict("x", *objects), len(calls)) == (first, 1)
    conv.weight *= 2
    assert model.predict("x", *objects) != first


@pytest.mark.parametrize("pixels", [True, False])
def test_appearance_predicates_are_learned_with_pixels_and_not_without(pixels):
    config = yaml.safe_load((REPOSITORY / "examples" / "configs" / "shapes.yaml").read_text())
    model = CDDN(**config["model"]["init_args"] | ({} if pixels else {"backbone": None}))
    data = SceneDataModule(**config["data"])
    fit(model, data, max_epochs=2).test(model, data)
    metrics = model.results[0].model
    shade = (metrics["R@50/brighter than"] + metrics["R@50/darker than"]) / 2
    assert shade > 0.95 if pixels else shade < 0.6
    assert min(metrics["R@50/pops"], metrics["R@50/decorates"]) > 0.95  # the classes suffice for these


def test_the_optimiser_and_schedule_are_the_papers(shapes):
    model = CDDN("resnet10t", stage=2, appearance_channels=8).build(
        SceneDataModule(shapes).vocabulary, pretrained=False
    )
    (optimizer,), (schedule,) = model.configure_optimizers()
    new, pretrained = optimizer.param_groups
    backbone = model.features[0].backbone
    assert type(optimizer) is torch.optim.Adam
    assert set(pretrained["params"]) == {p for p in backbone.parameters() if p.requires_grad} != set()
    assert set(new["params"]) == set(model.parameters()) - set(backbone.parameters())
    rates = []
    for _ in range(11):
        rates.append((new["lr"], pretrained["lr"]))
        optimizer.step()
        schedule.step()
    assert rates == [pytest.approx(x) for x in [(1e-4, 1e-5)] * 5 + [(1e-5, 1e-6)] * 5 + [(1e-6, 1e-7)]]


def test_a_model_without_features_is_refused():
    with pytest.raises(InputError, match="appearance or word vectors"):
        CDDN(None, words=False)
