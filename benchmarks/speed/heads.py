"""The models after their backbones, whose feature maps are made beforehand."""

from collections import OrderedDict
from dataclasses import replace
from itertools import permutations

import generated
import timm
import torch
import yaml
from measure import has_bf16, measure_calls, print_row
from PIL import Image
from torchvision.ops import MultiScaleRoIAlign

from tests import reference
from vrdgraph import CDDN, KVCD, RelationModel, Vocabulary
from vrdgraph.checkpoint.serialization import from_config
from vrdgraph.configs import CONFIG_DIRECTORY
from vrdgraph.data.dataset import SceneDataset
from vrdgraph.inference.prediction import predict_batch
from vrdgraph.parts import GivenBoxes
from vrdgraph.structures.pyramid import Pyramid

STRIDES = [4, 8, 16, 32]


class PrecomputedPyramid(GivenBoxes):
    """The maps that KVCD's detector would share."""

    needs_pixels = True

    def build(self, vocabulary, channels):
        return replace(super().build(vocabulary, channels), pyramid=256)

    def encode(self, images):
        if not hasattr(self, "pyramid"):
            levels = [torch.randn(1, 256, 608 // x, 800 // x, device=images.sizes.device) for x in STRIDES]
            self.pyramid = Pyramid(
                dict(zip(STRIDES, levels, strict=True)), torch.ones_like(images.sizes), images.sizes
            )
        return self.pyramid


def make_default_model():
    return RelationModel(
        **from_config(yaml.safe_load((CONFIG_DIRECTORY / "default.yaml").read_text())["model"]["init_args"])
    )


def build_model(model, device, classes=150, predicates=50, images=2000):
    train = generated.make_scenes(images, classes=classes, predicates=predicates)
    return model.build(Vocabulary.from_scenes(train), pretrained=False).to(device).eval()


def bypass_backbone(part):
    maps = part.backbone(torch.rand(1, 3, *part.image_size, device=part.backbone.mean.device) * 255)
    part.backbone.forward = lambda _: maps
    return maps[0][0]


def make_batch(model, objects, count=1, **vocabulary):
    scenes = generated.make_scenes(count, objects, seed=objects, **vocabulary)
    images = [Image.new("RGB", (generated.WIDTH, generated.HEIGHT))] * count * model.needs_pixels
    return SceneDataset(scenes, model.vocabulary, images=images).load_batch(range(count)).to(model.device)


def make_predict_call(model, objects, **options):
    batch = make_batch(model, objects, **options)
    return lambda: predict_batch(model, batch, 100)


@torch.no_grad()
def benchmark_default(directory, device):
    model, resnet = build_model(make_default_model(), device), timm.create_model("resnet50").to(device).eval()
    bypass_backbone(model.features[-1])
    pixels = torch.rand(1, 3, 600, 800, device=device)
    *measured, backbone = measure_calls(
        make_predict_call(model, 20), make_predict_call(model, 80), lambda: resnet(pixels), seconds=6
    )
    for objects, cost in zip((20, 80), measured, strict=True):
        print_row(f"`default`, {objects} objects, ranked", cost, "ResNet-50 at 600 x 800", backbone)


@torch.no_grad()
def benchmark_cddn(directory, device):
    model = build_model(CDDN(pair_budget=10**6), device)
    feature_map = bypass_backbone(model.features[0])

    def run_reference(batch):
        with torch.device(device):
            return reference.compute_cddn_logits(model, batch.scenes[0], feature_map)[1]

    compare_with_reference("CDDN", model, run_reference)


@torch.no_grad()
def benchmark_kvcd(directory, device):
    literal_correction = {"strength": 1, "keep_relatedness": False}
    model = build_model(
        KVCD("detector", detector=PrecomputedPyramid(), pair_budget=10**6, **literal_correction), device
    )
    model.train()(make_batch(model, 10).inputs)  # one training pass sets the means
    (appearance, layout), (context,), means = model.eval().features, model.contexts, model.counterfactual
    pool = MultiScaleRoIAlign(list("0123"), 7, 2)
    levels = OrderedDict(zip("0123", model.detector.pyramid.levels.values(), strict=True))

    def embed_regions(boxes):
        pooled = pool(levels, [torch.tensor(boxes, device=device)], [(608, 800)])
        return appearance.fc2(appearance.fc1(pooled.permute(0, 2, 3, 1).flatten(1)).relu()).relu()

    def run_reference(batch):
        (scene,), objects, table = batch.scenes, model.detector(batch.inputs), context.embedding()
        boxes, pairs = scene.boxes.tolist(), list(permutations(range(len(objects)), 2))
        features = torch.cat([embed_regions(boxes), layout(objects).joined()], dim=1)
        unions = embed_regions([reference.compute_union(boxes[s], boxes[o]) for s, o in pairs])
        averaged = [means.object_mean()] * len(boxes), [means.label_mean() @ table] * len(boxes)
        logits = []
        for given in ((features, table[objects.labels]), averaged):
            vectors = torch.stack(reference.apply_kvcd_context(model, scene, *given)[0])
            logits.append(reference.compute_kvcd_logits(model, *vectors[torch.tensor(pairs).T], unions))
        return logits[0] - logits[1]

    compare_with_reference("KVCD", model, run_reference)


def compare_with_reference(name, model, run_reference):
    pruned, model.pairs = model.pairs, model.pairs.pairs
    small, batch = make_batch(model, 6), make_batch(model, 40)
    for x in (small, batch):  # these are the warm-up too
        torch.testing.assert_close(model(x.inputs).logits, run_reference(x), rtol=1e-3, atol=1e-3)
    for objects, x in ((6, small), (40, batch)):
        measured, baseline_cost = measure_calls(
            lambda x=x: model(x.inputs), lambda x=x: run_reference(x), warm=False
        )
        print_row(f"{name}, {objects} objects", measured, "the literal reference", baseline_cost)
    if has_bf16(model.device.type):
        with torch.autocast(model.device.type, torch.bfloat16):
            print_row(
                f"{name}, 40 objects, bf16",
                *measure_calls(lambda: model(batch.inputs)),
                "itself in float32",
                measured,
            )

    (unpruned,) = measure_calls(predict := make_predict_call(model, 80), warm=False)
    print_row(f"{name}, 80 objects, ranked", unpruned, "itself, 40 objects", measured)
    model.pairs, pruned.budget = pruned, 320
    print_row(f"{name}, 80 objects, `pair_budget` 320", *measure_calls(predict), "itself unpruned", unpruned)


@torch.no_grad()
def benchmark_objects(directory, device):
    model = build_model(RelationModel(), device)
    usual, large = measure_calls(make_predict_call(model, 80), make_predict_call(model, 800))
    print_row("`layout`, 800 objects: 101 times the pairs", large, "itself, 80 objects", usual)


@torch.no_grad()
def benchmark_classes(directory, device):
    sizes = {"classes": 1500, "predicates": 500}
    for name, make in (("`layout`", RelationModel), ("CDDN without pixels", lambda: CDDN(None))):
        usual, large = (
            build_model(make(), device, images=20_000),
            build_model(make(), device, images=20_000, **sizes),
        )
        usual, large = measure_calls(
            make_predict_call(usual, 20, count=32), make_predict_call(large, 20, count=32, **sizes)
        )
        print_row(f"{name}, 32 images, 1,500 classes and 500 predicates", large, "itself, 150 and 50", usual)
