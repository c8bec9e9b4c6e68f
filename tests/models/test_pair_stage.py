"""Parts that mix pairs get whole images; only parts that declare ``independent_pairs`` get chunks."""

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.utils import scatter

from tests.helpers import fit, make_batch, run_lightning
from vrdgraph import InputError, RelationModel, Scene, SceneDataModule, parts
from vrdgraph.inference.prediction import predict_scenes
from vrdgraph.models import pair_stage
from vrdgraph.ops import chunking

OBJECT_COUNT = 90
LABELS = ["circle", "square", "star", "triangle"]


def add_subject_mean(objects, pairs, x):
    return x + 5 * scatter(x, pairs[0], dim_size=len(objects), reduce="mean")[pairs[0]]


class MixingContext(parts.PairContext):
    """Changes the width of the object features and of the pair features."""

    def build(self, vocabulary, channels):
        self.linear = nn.Linear(channels.pairs, 7)
        return channels.with_features("outgoing", 7).with_pair_features(7)

    def forward(self, objects, pairs, pair_features):
        outgoing = scatter(self.linear(pair_features), pairs[0], dim_size=len(objects), reduce="max")
        return objects.with_features("outgoing", outgoing), torch.cat([pair_features, outgoing[pairs[0]]], 1)


class MixingHead(parts.MLPHead):
    def forward(self, objects, pairs, pair_features):
        return super().forward(objects, pairs, add_subject_mean(objects, pairs, pair_features))


class MixingFeatures(parts.Layout):
    def pair_features(self, objects, pairs):
        return add_subject_mean(objects, pairs, super().pair_features(objects, pairs))


class SequentialContext(parts.PairContext):
    """Mixes no pairs itself, but holds parts that do in a container."""

    independent_pairs = True

    def __init__(self, contexts):
        super().__init__()
        self.contexts = nn.ModuleList(contexts)

    def build(self, vocabulary, channels):
        for context in self.contexts:
            channels = context.build(vocabulary, channels)
        return channels

    def forward(self, objects, pairs, pair_features):
        for context in self.contexts:
            objects, pair_features = context(objects, pairs, pair_features)
        return objects, pair_features


class IndependentContext(parts.PairContext):
    independent_pairs = True

    def forward(self, objects, pairs, pair_features):
        return objects, 2 * pair_features


MODELS = {
    "context": lambda: {"pair_contexts": [MixingContext()]},
    "wrapped context": lambda: {"pair_contexts": [SequentialContext([MixingContext()])]},
    "head": lambda: {"head": MixingHead(16)},
    "wrapped head": lambda: {"head": parts.WithPrior(MixingHead(16))},
    "features": lambda: {"features": [MixingFeatures(8, 16)]},
    "counterfactual": lambda: {"pair_contexts": [MixingContext()], "counterfactual": parts.Counterfactual()},
}


def build_model(shapes, **arguments):
    defaults = {"features": [parts.Layout(8, 16)], "head": parts.MLPHead(16)}
    return RelationModel(**defaults | arguments).build(SceneDataModule(shapes).vocabulary).eval()


def make_scene(count, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 500, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 200, (count, 2))])
    return Scene(str(seed), boxes, rng.choice(LABELS, count).tolist())


@torch.no_grad()
def compute_score_matrix(model, scenes, index):
    """``[N, N, P]`` the scores of one of the scenes."""
    output = model(make_batch(scenes, model.vocabulary).to(model.device).inputs)
    rows, scores = output.objects.batch == index, model.scores(output)
    matrix = scores.new_zeros(len(rows), len(rows), scores.size(1)).index_put(tuple(output.pairs), scores)
    return matrix[rows][:, rows].cpu()


@pytest.mark.parametrize("name", MODELS)
def test_scores_depend_on_neither_object_order_nor_batch(shapes, name, device, monkeypatch):
    monkeypatch.setattr(chunking, "GPU_CHUNK_FACTOR", 1)  # so that a GPU would chunk 90 objects too
    model, scene = build_model(shapes, **MODELS[name]()).to(device), make_scene(OBJECT_COUNT, 0)
    expected, order = compute_score_matrix(model, [scene], 0), np.random.default_rng(0).permutation(90)
    shuffled = Scene("shuffled", scene.boxes[order], [scene.labels[i] for i in order])
    actual = compute_score_matrix(model, [make_scene(37, 1), shuffled, make_scene(70, 2)], 1)
    torch.testing.assert_close(actual, expected[order][:, order], atol=1e-4, rtol=1e-4)


def test_a_false_declaration_would_change_the_scores(shapes, monkeypatch):
    model, scenes = build_model(shapes, **MODELS["head"]()), [make_scene(OBJECT_COUNT, 0)]
    expected = compute_score_matrix(model, scenes, 0)
    monkeypatch.setattr(MixingHead, "independent_pairs", True)
    assert (compute_score_matrix(model, scenes, 0) - expected).abs().max() > 1e-2


@torch.no_grad()
def test_logits_equal_the_parts_applied_in_order(shapes):
    model = build_model(shapes, pair_contexts=[MixingContext(), IndependentContext()])
    inputs = make_batch([make_scene(OBJECT_COUNT, 0)], model.vocabulary).inputs
    output, (layout,) = model(inputs), model.features
    objects = model.contexts[0](layout(model.detector(inputs)))
    objects, x = model.pair_contexts[0](objects, output.pairs, layout.pair_features(objects, output.pairs))
    torch.testing.assert_close(output.logits, model.head(objects, output.pairs, 2 * x))
    torch.testing.assert_close(output.objects.features["outgoing"], objects.features["outgoing"])

    (scene,) = predict_scenes(model, [make_scene(OBJECT_COUNT, 0)], top=20, features=True)
    rows = [output.pairs.T.tolist().index(pair) for pair in scene.pairs.T.tolist()]
    expected = model.head.embed(objects, output.pairs, 2 * x)[rows]
    torch.testing.assert_close(torch.tensor(scene.relation_features), expected)


def test_an_independent_context_gets_chunks(shapes, monkeypatch):
    monkeypatch.setattr(pair_stage, "CHUNK_VALUE_COUNT", 100 * pair_stage.MIN_PAIR_WIDTH)
    model, pair_counts = build_model(shapes, pair_contexts=[IndependentContext()]), []
    model.pair_contexts[0].register_forward_pre_hook(lambda _, args: pair_counts.append(args[1].size(1)))
    compute_score_matrix(model, [make_scene(20, 0)], 0)
    assert pair_counts == [100, 100, 100, 80]


@pytest.mark.parametrize("count", [0, 1])
def test_a_pair_context_accepts_an_image_without_pairs(shapes, count):
    scene, model = make_scene(count, 0), build_model(shapes, pair_contexts=[MixingContext()])
    predicted = model.predict("x", scene.boxes, scene.labels, features=True)
    assert (predicted.labels, predicted.predicates) == (scene.labels, [])


def test_a_pair_context_trains_from_flags_with_pruned_pairs_and_loads(shapes, working_directory):
    pairs = "{class_path: vrdgraph.parts.PrunedPairs, init_args: {pairs: vrdgraph.parts.AllPairs}}"
    flags = [f"--model.pair_contexts=[{MixingContext.__module__}.MixingContext]", f"--model.pairs={pairs}"]
    run_directory = run_lightning(["fit", f"--data.root={shapes}", "--trainer.log_every_n_steps=1", *flags])
    model = RelationModel.load_from_checkpoint(run_directory / "checkpoints" / "best.ckpt")
    assert [type(part) for part in model.pair_contexts] == [MixingContext]
    assert "train/pruning" in (run_directory / "metrics.csv").read_text()


def test_a_context_of_the_wrong_kind_is_refused(shapes):
    with pytest.raises(InputError, match=r"instance of vrdgraph\.parts\.PairContext"):
        fit(RelationModel(pair_contexts=[parts.NeighbourAttention()]), SceneDataModule(shapes))
