"""Chunking bounds memory and changes no value."""

import weakref

import pytest
import torch

from tests.helpers import TINY, make_batch, make_random_scenes, make_trainer
from vrdgraph import CDDN, RelationModel, SceneDataModule, Vocabulary, parts
from vrdgraph.data import dataset
from vrdgraph.ops import chunking
from vrdgraph.ops.chunking import split_by_cost
from vrdgraph.structures import images


def test_groups_stay_within_the_budget_unless_one_item_exceeds_it():
    assert list(split_by_cost([4, 5, 2, 20, 0, 1], 10)) == [
        slice(0, 2),
        slice(2, 3),
        slice(3, 4),
        slice(4, 6),
    ]
    assert list(split_by_cost([], 10)) == []


def test_chunked_training_gives_the_same_losses_and_gradients(monkeypatch, device):
    scenes, results = make_random_scenes(0), []
    vocabulary = Vocabulary.from_scenes(scenes)
    monkeypatch.setattr(chunking, "GPU_CHUNK_FACTOR", 1)
    for chunk_size in (10**6, 7):
        monkeypatch.setattr(chunking, "PAIR_CHUNK_SIZE", chunk_size)
        torch.manual_seed(0)
        pairs = parts.PrunedPairs(parts.SampledPairs(100, 1.0))
        model = RelationModel(pairs=pairs, head=parts.MLPHead(dropout=0)).build(vocabulary).to(device)
        example = make_batch(scenes, vocabulary).to(device)
        output = model(example.inputs, example.targets)
        losses = model.losses[0](output, output.targets) | output.objects.losses
        sum(losses.values()).backward()
        results.append((losses, [x.grad for x in model.parameters()]))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-5)


def test_chunked_attention_retains_no_activation_of_an_edge(monkeypatch):
    monkeypatch.setattr(chunking, "PAIR_CHUNK_SIZE", 1000)
    part, count, row_counts = parts.NeighbourAttention(strangers=0), 100, []
    part.build(None, parts.Channels({"x": 4}))
    zeros = torch.zeros(count, dtype=torch.long)
    objects = parts.Objects(torch.zeros(count, 4), zeros, torch.ones(count), zeros)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: row_counts.append(len(x)) or x, lambda x: x):
        part(objects.with_features("x", torch.rand(count, 4)))
    assert count <= max(row_counts) <= 512  # the widest weight matrix; a chunk has 990 edges


def test_evaluation_batches_are_bounded_by_their_pairs(layout_checkpoint, shapes, monkeypatch):
    model = RelationModel.load_from_checkpoint(layout_checkpoint)
    (expected,) = make_trainer().test(model, SceneDataModule(shapes))
    monkeypatch.setattr(dataset, "MAX_BATCH_PAIRS", 50)
    batches = list(SceneDataModule(shapes).loader("test", model))
    assert sum(len(x.scenes) for x in batches) == 7
    assert all(0 < (x.scenes.object_counts**2).sum() <= 50 for x in batches)
    assert make_trainer().test(model, SceneDataModule(shapes)) == [pytest.approx(expected)]


def test_large_images_are_not_in_memory_together(shapes, monkeypatch):
    data = SceneDataModule(shapes)
    model = CDDN(**TINY).build(data.vocabulary).eval()
    expected = model(next(iter(data.loader("test", model))).inputs).logits
    decode, references, live_counts = dataset._decode_image, [], []

    def decode_and_count(source):
        references.append(weakref.ref(pixels := decode(source)))
        live_counts.append(sum(reference() is not None for reference in references))
        return pixels

    monkeypatch.setattr(dataset, "_decode_image", decode_and_count)
    for module in (dataset, images):
        monkeypatch.setattr(module, "MAX_DECODED_PIXELS", 192 * 192)
    torch.testing.assert_close(model(next(iter(data.loader("test", model))).inputs).logits, expected)
    assert (len(live_counts), max(live_counts)) == (7, 2)
