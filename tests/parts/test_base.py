"""What every kind of part can do: read the targets, add a loss and pass on a feature map."""

import pytest
import torch
from PIL import Image
from torch import nn

from tests.helpers import fit, make_batch, make_random_scenes
from vrdgraph import RelationModel, Scene, SceneDataModule, Vocabulary, parts
from vrdgraph.ops.pairs import enumerate_pairs


class AuxiliaryLossMixin:
    """Adds ``(offset - 3)^2`` in training, and records whether each call had targets."""

    def build(self, vocabulary, channels):
        self.offset, self.calls = nn.Parameter(torch.zeros(())), set()
        return super().build(vocabulary, channels)

    def forward(self, first, *args):
        result = super().forward(first, *args)
        self.calls.add((self.training, first.targets is not None))
        if first.targets is not None:
            (first if isinstance(first, parts.Objects) else result).add_loss("extra", (self.offset - 3) ** 2)
        return result


class IdentityPairContext(parts.PairContext):
    def forward(self, objects, pairs, pair_features):
        return objects, pair_features


@pytest.mark.parametrize(
    ("argument", "base"),
    [
        ("detector", parts.GivenBoxes),
        ("features", parts.Layout),
        ("contexts", parts.NeighbourAttention),
        ("pairs", parts.AllPairs),
        ("pair_contexts", IdentityPairContext),
        ("head", parts.LinearHead),
    ],
)
def test_any_part_sees_targets_in_training_only_and_trains_on_its_own_loss(shapes, argument, base):
    part = type(f"Auxiliary{base.__name__}", (AuxiliaryLossMixin, base), {"__module__": __name__})()
    model = RelationModel(
        **{argument: [part] if argument in ("features", "contexts", "pair_contexts") else part}
    )
    logged = fit(model, SceneDataModule(shapes, batch_size=24)).callback_metrics
    assert part.calls == {(True, True), (False, False)}
    assert logged["train/extra"] == 9
    assert part.offset.item() > 0


def test_a_loss_gets_the_targets_of_each_scored_pair(device):
    scenes = make_random_scenes(0)
    vocabulary = Vocabulary.from_scenes(scenes)
    model = RelationModel(pairs=parts.SampledPairs(4, 0.5)).build(vocabulary).to(device)
    batch, relations, offset = make_batch(scenes, vocabulary).to(device), set(), 0
    for scene in scenes:
        relations |= set(zip(*(scene.pairs + offset).tolist(), scene.predicates, strict=True))
        offset += len(scene.labels)
    output = model(batch.inputs, batch.targets)
    expected = [[(s, o, name) in relations for name in "pqr"] for s, o in output.pairs.T.tolist()]
    assert output.pair_targets.tolist() == expected
    assert 0 < output.pair_targets.sum() < output.pairs.size(1) < enumerate_pairs(batch.targets.batch).size(1)


def test_losses_do_not_accumulate_on_a_reused_batch():
    scenes = make_random_scenes(0)
    vocabulary = Vocabulary.from_scenes(scenes)
    model = RelationModel(pairs=parts.PrunedPairs(parts.AllPairs()), contexts=[]).build(vocabulary).eval()
    batch, losses = make_batch(scenes, vocabulary, task="sgdet", detections=scenes), []
    for _ in range(2):
        torch.manual_seed(0)
        losses.append(dict(model(batch.inputs, batch.targets).objects.losses))
    assert losses[0] == losses[1] != {}


class ColourMap(parts.Features):
    needs_pixels = True

    def build(self, vocabulary, channels):
        return channels.with_map("colours", 3)

    def forward(self, objects):
        return objects.with_map("colours", objects.images.stretched((16, 16)).float())


class MapPooling(parts.Context):
    def build(self, vocabulary, channels):
        return channels.with_features("colour", channels.maps["colours"])

    def forward(self, objects):
        pooled = objects.pool_map("colours", objects.boxes, objects.batch, 1)
        return objects.with_features("colour", pooled.flatten(1))


def test_a_later_part_pools_a_map_whose_width_it_knew_when_it_was_built():
    scene = Scene("x", [[10, 10, 59, 79], [140, 10, 189, 79]], ["a", "b"], [[0], [1]], ["p"])
    image = Image.new("RGB", (200, 100), (255, 0, 0))
    image.paste((0, 0, 255), (100, 0, 200, 100))
    model = RelationModel(features=[ColourMap()], contexts=[MapPooling()])
    predicted = model.build(Vocabulary.from_scenes([scene])).predict(
        image, scene.boxes, scene.labels, features=True
    )
    assert predicted.object_features.tolist() == [[255, 0, 0], [0, 0, 255]]
