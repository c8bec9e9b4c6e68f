import random

import pytest
import torch
import yaml

from tests import reference
from tests.helpers import SMALL_KVCD, fit, make_batch, make_trainer
from vrdgraph import KVCD, InputError, RelationModel, Scene, SceneDataModule, read_scenes, write_scenes
from vrdgraph.configs import CONFIG_DIRECTORY


def make_detections(scene):
    """The scene's boxes labelled circle with confidence 0.3."""
    count = len(scene.labels)
    return Scene(scene.image, scene.boxes, ["circle"] * count, object_scores=[0.3] * count)


@pytest.fixture
def inputs(shapes, tmp_path):
    """Scenes of several lengths with distinct centres, and a vocabulary with word vectors."""
    (vectors := tmp_path / "vectors.txt").write_text("star 1 0\ncircle 0 1\nsquare 1 1\ntriangle 1 -1\n")
    data, scenes = SceneDataModule(shapes, word_vectors=vectors), [Scene("empty")]
    for count, scene in zip((2, 4, 1, 3, 4), data.scenes("test"), strict=False):
        boxes = scene.boxes[:count] + torch.rand(count, 1).numpy()
        scenes.append(Scene(scene.image, boxes, scene.labels[:count]))
    return data.vocabulary, scenes


@pytest.mark.parametrize("task", ["predcls", "sgcls"])
@pytest.mark.parametrize("dependency", ["none", "vis", "ctx", "vis+ctx"])
def test_batched_logits_equal_the_paper_implemented_literally(inputs, task, dependency, device):
    vocabulary, scenes = inputs
    model = KVCD(**SMALL_KVCD, dependency=dependency, strength=1, keep_relatedness=False).build(vocabulary)
    (layout,), (context,) = model.features, model.contexts
    torch.nn.init.normal_(context.classifier.weight, std=30)  # so that labels change
    batch = make_batch(scenes, vocabulary, task=task, detections=list(map(make_detections, scenes)))
    trained_on = model(batch.inputs)  # one training pass sets the means
    detected = trained_on.detected
    features, words = layout(detected).joined(), context.embedding()[detected.labels]

    expected, expected_labels = {}, []
    for image, scene in list(enumerate(scenes))[1:]:
        (rows,) = torch.where(detected.batch == image)
        predicted = None if task == "predcls" else detected.label_logits[rows]
        v, logits = reference.apply_kvcd_context(model, scene, features[rows], words[rows], predicted)
        expected_labels += (detected.labels[rows] if logits is None else logits[:, :-1].argmax(1)).tolist()
        v1 = v
        if "ctx" in dependency:
            v1, _ = reference.apply_kvcd_context(
                model, scene, [features.mean(0)] * len(v), [words.mean(0)] * len(v)
            )
        for i, j in torch.cartesian_prod(*[torch.arange(len(v))] * 2).view(-1, 2).tolist():
            if i != j:
                (union,) = layout.pair_features(detected, rows[[i, j], None])
                value = reference.compute_kvcd_logits(model, v[i], v[j], union)
                if dependency != "none":
                    union = trained_on.pair_features.mean(0) if "vis" in dependency else union
                    value = value - reference.compute_kvcd_logits(model, v1[i], v1[j], union)
                expected[rows[i].item(), rows[j].item()] = value

    output = model.eval().to(device)(batch.inputs.to(device))
    result = dict(zip(map(tuple, output.pairs.T.tolist()), output.logits.cpu(), strict=True))
    torch.testing.assert_close(result, expected, atol=1e-2 if device == "cuda" else 1e-5, rtol=1e-4)
    assert output.objects.labels.tolist() == expected_labels
    assert (expected_labels == detected.labels.tolist()) == (task == "predcls")


def test_the_baseline_cannot_see_labels_and_the_others_can(inputs):
    vocabulary, (_, _, scene, *_) = inputs
    for knowledge in (False, True):
        model = KVCD(**SMALL_KVCD, knowledge=knowledge, dependency="none").build(vocabulary)
        stars, squares = (model.predict("x", scene.boxes, [name] * 4) for name in ("star", "square"))
        assert (stars.relation_scores.tolist() == squares.relation_scores.tolist()) != knowledge


def test_the_order_in_which_objects_are_listed_does_not_matter(inputs):
    model = KVCD(**SMALL_KVCD).build(inputs[0])
    boxes, labels = (
        [[0, 0, 9, 9], [2, 20, 7, 29], [0, 40, 9, 49]],
        ["star", "circle", "square"],
    )  # one centre x
    forwards, backwards = (model.predict("x", boxes[::step], labels[::step]).triplets() for step in (1, -1))
    assert {t[:3]: t.score for t in forwards} == pytest.approx({t[:3]: t.score for t in backwards}, abs=1e-5)


def test_keeping_relatedness_changes_the_predicates_but_not_their_total(shapes, tmp_path):
    data, model = SceneDataModule(shapes), KVCD(**SMALL_KVCD)
    fit(model, data).save_checkpoint(tmp_path / "a.ckpt")
    model, probs = RelationModel.load_from_checkpoint(tmp_path / "a.ckpt"), {}
    inputs = next(iter(data.loader("val", model))).inputs
    for name, settings in {"plain": (0, False), "literal": (1, False), "kept": (1, True)}.items():
        model.counterfactual.strength, model.counterfactual.keep_relatedness = settings
        probs[name] = model.scores(model(inputs)).exp()
    torch.testing.assert_close(probs["kept"].sum(1), probs["plain"].sum(1))
    assert not torch.allclose(probs["literal"].sum(1), probs["plain"].sum(1), atol=1e-2)
    assert not torch.allclose(probs["kept"], probs["plain"], atol=1e-3)


@pytest.mark.parametrize("knowledge", [True, False])
def test_the_gru_corrects_labels_from_the_labels_of_their_neighbours(tmp_path, knowledge):
    # The classifier labels the animal correctly and its rider almost at random. The animal implies it.
    rng, detections = random.Random(0), []
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9]]
    for split, count in (("train", 96), ("test", 40)):
        scenes = []
        for i in range(count):
            labels = [["horse", "jockey"], ["elephant", "mahout"]][i % 2]
            scenes.append(Scene(f"{split}{i}", boxes, labels, [[1], [0]], ["ride"]))
            predicted = [labels[0], *rng.sample(["jockey", "mahout"], 2)]
            detections.append(
                Scene(f"{split}{i}", [*boxes, boxes[1]], predicted, object_scores=[1, 0.55, 0.45])
            )
        write_scenes(scenes, tmp_path / f"{split}.jsonl")
    write_scenes(detections, tmp_path / "found.jsonl")
    data = SceneDataModule(tmp_path, task="sgcls", detections=tmp_path / "found.jsonl", val_images=0)
    model = KVCD(**SMALL_KVCD, knowledge=knowledge, dependency="none", optimizer="adamw", lr=0.02)
    fit(model, data, max_epochs=8).test(model, data)
    accuracy = model.results[0].label_accuracy
    assert 0.65 < accuracy["detector"] < 0.85
    assert accuracy["model"] == 1 if knowledge else accuracy["model"] < 0.85


def test_a_model_trained_on_given_labels_does_not_change_a_classifiers_labels(shapes, tmp_path):
    write_scenes(map(make_detections, read_scenes(shapes / "test.jsonl")), tmp_path / "found.jsonl")
    model, data = (
        KVCD(**SMALL_KVCD),
        SceneDataModule(shapes, task="sgcls", detections=tmp_path / "found.jsonl"),
    )
    fit(model, data)
    assert {name for (scene, *_) in make_trainer().predict(model, data) for name in scene.labels} == {
        "circle"
    }


@pytest.mark.parametrize(
    ("dependency", "task", "lr", "dropout", "steps"),
    [
        ("none", "predcls", 0.008, 0.4, 24000),
        ("none", "sgcls", 0.008, 0.2, 24000),
        ("none", "sgdet", 0.008, 0.1, 25000),
        ("ctx", "predcls", 0.006, 0.4, 20000),
        ("ctx", "sgcls", 0.006, 0.3, 28000),
        ("ctx", "sgdet", 0.006, 0.2, 36000),
    ],
)
def test_the_task_picks_its_column_of_table_1(shapes, dependency, task, lr, dropout, steps):
    model, trainer = (
        KVCD(**SMALL_KVCD, dependency=dependency),
        make_trainer(max_epochs=-1, limit_val_batches=0),
    )
    progress = trainer.fit_loop.epoch_loop.automatic_optimization.optim_progress.optimizer.step.total
    progress.completed = steps - 2
    trainer.fit(model, SceneDataModule(shapes, task=task, detections=shapes / "test.jsonl"))
    (optimizer,) = trainer.optimizers
    assert (type(optimizer), optimizer.param_groups[0]["lr"]) == (torch.optim.SGD, lr)
    assert optimizer.param_groups[0]["weight_decay"] == 1e-4
    assert (model.contexts[0].dropout.p, trainer.global_step) == (dropout, steps)


def test_the_four_losses_take_their_weights():
    losses = KVCD(**SMALL_KVCD, dependency="vis+ctx", loss_weights=(1, 2, 3, 4)).losses
    weights = {type(loss).__name__: loss.weight for loss in losses}
    assert weights == {"VisualLoss": 1, "ContextLoss": 2, "ObjectLoss": 3, "CrossEntropyLoss": 4}


def test_an_unknown_dependency_is_refused():
    with pytest.raises(InputError, match="one of none, vis, ctx"):
        KVCD(dependency="Ctx")


def test_the_default_correction_is_partial_and_the_published_config_is_literal():
    published = yaml.safe_load((CONFIG_DIRECTORY / "vg150" / "kvcd.yaml").read_text())["model"]["init_args"]
    del published["detector"]
    corrections = [KVCD(**SMALL_KVCD, **arguments).counterfactual for arguments in ({}, published)]
    assert [(x.strength, x.keep_relatedness) for x in corrections] == [(0.25, True), (1, False)]


class SmallKVCD(KVCD):
    def __init__(self, **kwargs):
        super().__init__(**SMALL_KVCD, **kwargs)


@pytest.mark.parametrize(("arguments", "expected"), [({}, (1, False)), ({"strength": 0.25}, (0.25, False))])
def test_a_subclass_stored_under_the_earlier_defaults_keeps_them(shapes, tmp_path, arguments, expected):
    fit(SmallKVCD(**arguments), SceneDataModule(shapes)).save_checkpoint(path := tmp_path / "a.ckpt")
    assert KVCD.load_from_checkpoint(path).counterfactual.keep_relatedness
    contents = torch.load(path)
    contents["vrdgraph"]["format"] = 1
    torch.save(contents, path)
    fit(KVCD.load_from_checkpoint(path), SceneDataModule(shapes)).save_checkpoint(tmp_path / "b.ckpt")
    for name in ("a.ckpt", "b.ckpt"):
        correction = KVCD.load_from_checkpoint(tmp_path / name).counterfactual
        assert (correction.strength, correction.keep_relatedness) == expected
    assert KVCD(None).counterfactual.strength == 0.25
