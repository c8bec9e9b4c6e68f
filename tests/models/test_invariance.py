"""What must not change a run or a prediction."""

import shutil

import pytest
import torch

from tests.helpers import SMALL_KVCD, TINY, fit, make_trainer
from vrdgraph import CDDN, KVCD, RelationModel, SceneDataModule, read_scenes, write_scenes

MODELS = {
    "default": RelationModel,
    "CDDN": lambda: CDDN(**TINY, decay_epochs=1),
    "KVCD": lambda: KVCD(**SMALL_KVCD, dependency="vis+ctx", pair_budget=8),
}


def train_model(name, data, seed=0, **kwargs):
    torch.manual_seed(seed)
    fit(model := MODELS[name](), data, **kwargs)
    return model


def assert_same_weights(a, b):
    torch.testing.assert_close(a.state_dict(), b.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", MODELS)
def test_the_seed_determines_a_run(shapes, name):
    first, again, other = (
        train_model(name, SceneDataModule(shapes, batch_size=8, num_workers=workers), seed, max_epochs=2)
        for seed, workers in ((0, 0), (0, 2), (1, 0))
    )
    assert_same_weights(first, again)
    assert not torch.equal(next(first.parameters()), next(other.parameters()))


@pytest.mark.parametrize("name", MODELS)
def test_predictions_depend_neither_on_batch_size_nor_on_workers(shapes, name):
    model, results = train_model(name, SceneDataModule(shapes)), []
    for settings in ({"batch_size": 1}, {"batch_size": 3, "num_workers": 2}, {"batch_size": 7}):
        scenes = [
            x for batch in make_trainer().predict(model, SceneDataModule(shapes, **settings)) for x in batch
        ]
        results.append([x.relation_scores[:20] for x in scenes])
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["default", "CDDN"])
def test_the_order_of_objects_changes_no_triplet(shapes, name):
    model = train_model(name, SceneDataModule(shapes))
    for scene in read_scenes(shapes / "test.jsonl")[:3]:
        results = []
        for order in (torch.arange(len(scene.labels)), torch.randperm(len(scene.labels))):
            labels = [scene.labels[i] for i in order]
            x = model.predict(shapes / scene.image, scene.boxes[order], labels, top=10**4)
            keys = zip(*order[x.pairs].tolist(), x.predicates, strict=True)
            results.append(dict(zip(keys, x.relation_scores, strict=True)))
        assert results[1] == pytest.approx(results[0], abs=1e-4)


@pytest.mark.filterwarnings("ignore:.*unknown objects")
@pytest.mark.parametrize("name", MODELS)
def test_nothing_of_validation_or_test_reaches_the_model(shapes, tmp_path, name):
    changed = shutil.copytree(shapes, tmp_path / "changed")
    for split in ("val", "test"):
        scenes = read_scenes(changed / f"{split}.jsonl")
        for scene in scenes:
            scene.labels, scene.predicates = ["moon", *scene.labels[:0:-1]], scene.predicates[::-1]
            scene.boxes = scene.boxes / 2
        write_scenes(scenes, changed / f"{split}.jsonl")
    # The state has the running means, and the vocabulary is all that the prior and the graph are made from.
    a, b = (train_model(name, SceneDataModule(root), max_epochs=2) for root in (shapes, changed))
    assert a.vocabulary == b.vocabulary
    assert_same_weights(a, b)
