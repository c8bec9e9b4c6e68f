import pytest
import timm
import torch

from tests.helpers import make_random_scenes
from vrdgraph import InputError, Vocabulary
from vrdgraph.nn.backbone import Backbone
from vrdgraph.parts import Appearance, Channels


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("timm/resnet18.a1_in1k", (256, 14, 14)),
        ("test_vit", (64, 14, 14)),
        ("swin_tiny_patch4_window7_224", (384, 14, 14)),
    ],
)
def test_backbones_of_each_family_give_a_channels_first_map(name, expected):
    backbone = Backbone(name, (-2,), (224, 224), 0, pretrained=False)
    assert backbone(torch.zeros(1, 3, 224, 224, dtype=torch.uint8))[0].shape[1:] == expected
    assert backbone.channels == [expected[0]]


@pytest.mark.parametrize("name", ["resnet19", "resnet18.nonsense", "hf-hub:someone/resnet18"])
def test_only_registered_names_are_taken(name):
    with pytest.raises(InputError, match="timm has no model"):
        Backbone(name, (-2,), (32, 32), 0, pretrained=False)


def test_pretrained_statistics_do_not_move_in_training():
    backbone = Backbone("resnet10t", (1,), (32, 32), 0, pretrained=True).train()
    before = {name: x.clone() for name, x in backbone.state_dict().items()}
    backbone(torch.randint(255, (2, 3, 32, 32), dtype=torch.uint8))
    torch.testing.assert_close(backbone.state_dict(), before)


def test_vgg16_ends_at_its_last_convolution_freezes_five_and_initialises_fc1_and_fc2(monkeypatch):
    # A randomly initialised VGG16 replaces the download.
    create, published = timm.create_model, timm.create_model("vgg16").eval()
    monkeypatch.setattr(
        timm,
        "create_model",
        lambda name, pretrained, **kwargs: create(name, **kwargs) if kwargs else published,
    )
    part = Appearance()
    part.build(Vocabulary.from_scenes(make_random_scenes(0)), Channels())
    part.load_pretrained()

    convolutions = [layer for layer in part.backbone.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [layer.weight.requires_grad for layer in convolutions] == [False] * 5 + [True] * 8
    assert part.backbone(torch.zeros(1, 3, 64, 96, dtype=torch.uint8))[0].shape == (1, 512, 4, 6)
    pooled = torch.randn(2, 512, 7, 7)
    torch.testing.assert_close(
        part._embed_regions(pooled), published.pre_logits(pooled).flatten(1), atol=1e-4, rtol=1e-4
    )
    assert set(part.pretrained_parameters()) == set(part.parameters())
