"""RelationModel with its default parts."""

import random

import pytest
import torch
import yaml

from tests.helpers import REPOSITORY, capture_cli_error, fit, make_batch
from tests.models.test_relation import DEGENERATE_SCENES
from vrdgraph import InputError, RelationModel, Scene, SceneDataModule, read_scenes, write_scenes
from vrdgraph.checkpoint.serialization import from_config, to_config
from vrdgraph.cli.files import main as vrdgraph
from vrdgraph.cli.lightning import main
from vrdgraph.data import write_shapes
from vrdgraph.inference.prediction import predict_scenes
from vrdgraph.parts.balance import rebalance_scores

CONFIGS = REPOSITORY / "examples" / "configs"
BOXES, LABELS = [[0, 0, 9, 9], [20, 0, 29, 9]], ["cat", "mat"]


@pytest.fixture(scope="module")
def stochastic_checkpoint(tmp_path_factory):
    """A model of scenes with 'cat on mat' at probability 0.5, and 'cat under mat' at 0.1."""
    torch.manual_seed(0)
    directory, predicates = (
        tmp_path_factory.mktemp("stochastic"),
        [["on"]] * 50 + [["under"]] * 10 + [[]] * 40,
    )
    scenes = [Scene(str(i), BOXES, LABELS, [[0] * len(x), [1] * len(x)], x) for i, x in enumerate(predicates)]
    write_scenes(scenes, directory / "train.jsonl")
    data = SceneDataModule(directory, val_images=0, batch_size=100)
    fit(RelationModel(), data, max_epochs=100).save_checkpoint(directory / "model.ckpt")
    return directory / "model.ckpt"


def get_cat_scores(scene):
    return {t.predicate: t.score for t in scene.triplets() if t.subject == "cat"}


def test_scores_are_the_probabilities_that_a_triplet_is_annotated(stochastic_checkpoint):
    model = RelationModel.load_from_checkpoint(stochastic_checkpoint)
    scene = model.predict("x", BOXES, LABELS)
    assert get_cat_scores(scene) == pytest.approx({"on": 0.5, "under": 0.1}, abs=0.03)
    assert max(t.score for t in scene.triplets() if t.subject == "mat") < 0.02
    low_confidence = model.predict("x", BOXES, LABELS, scores=[0.8, 0.5])
    assert get_cat_scores(low_confidence) == pytest.approx({"on": 0.2, "under": 0.04}, abs=0.02)
    (named,) = predict_scenes(model, [Scene("x", BOXES, LABELS, [[0], [1]], ["on"])], annotated_pairs=True)
    assert get_cat_scores(named) == pytest.approx({"on": 5 / 6, "under": 1 / 6}, abs=0.03)


def test_balance_weighs_predicates_by_their_contribution_to_both_recalls():
    probs, counts = torch.tensor([[0.3, 0.1]]), torch.tensor([90, 10])
    weights = [0.3 * (0.5 + 0.5 * 50 / 90), 0.1 * (0.5 + 0.5 * 50 / 10)]
    expected = [0.4 * x / sum(weights) for x in weights]
    assert rebalance_scores(probs.log(), counts, 0.5).exp()[0].tolist() == pytest.approx(expected)


def test_balance_is_set_on_a_trained_model_in_each_interface(stochastic_checkpoint, tmp_path, capsys):
    model, uniform = RelationModel.load_from_checkpoint(stochastic_checkpoint), {"on": 0.3, "under": 0.3}
    model.balance = 1
    assert get_cat_scores(model.predict("x", BOXES, LABELS)) == pytest.approx(uniform, abs=0.05)

    write_scenes([Scene("x", BOXES, LABELS)], scenes := tmp_path / "test.jsonl")
    vrdgraph(
        ["predict", str(stochastic_checkpoint), str(scenes), "--balance=1", f"--out={tmp_path / 'out.jsonl'}"]
    )
    directories = [f"--data.root={tmp_path}", f"--trainer.default_root_dir={tmp_path}"]
    main(["predict", f"--ckpt_path={stochastic_checkpoint}", "--model.balance=1", *directories])
    for path in (tmp_path / "out.jsonl", tmp_path / "version_0" / "predictions.jsonl"):
        assert get_cat_scores(read_scenes(path)[0]) == pytest.approx(uniform, abs=0.05)

    assert "from 0 (for recall) to 1" in capture_cli_error(
        vrdgraph, ["predict", stochastic_checkpoint, scenes, "--balance=2"], capsys
    )
    with pytest.raises(InputError, match="balance must be from 0"):
        RelationModel(balance=-1)


@pytest.mark.parametrize("name", DEGENERATE_SCENES)
def test_degenerate_scenes_train_and_predict(shapes, name, device):
    model, scene = (
        RelationModel().build(SceneDataModule(shapes).vocabulary).to(device),
        DEGENERATE_SCENES[name],
    )
    count, predicted = len(scene.labels), model.predict("x", scene.boxes, scene.labels)
    assert len(predicted.predicates) == count * (count - 1) * 8
    assert all(0 < t.score < 1 for t in predicted.triplets())

    batch = make_batch([*5 * [Scene("empty")], scene], model.vocabulary).to(device)
    output = model(batch.inputs, batch.targets)
    sum(model.losses[0](output, output.targets).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_scores_ignore_the_order_of_objects_and_the_rest_of_the_batch(shapes):
    # Some datasets list their objects in the order of their relations, which must not leak into the scores.
    data = SceneDataModule(shapes)
    model, scenes = RelationModel().build(data.vocabulary), data.scenes("test")
    for scene, batched in zip(scenes, predict_scenes(model, scenes), strict=True):
        order = random.Random(0).sample(range(len(scene.labels)), len(scene.labels))
        alone = model.predict("x", scene.boxes[order], [scene.labels[i] for i in order])
        assert alone.relation_scores == pytest.approx(batched.relation_scores, rel=1e-4)


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_it_learns_all_of_shapes_but_the_shades(tmp_path, precision, device):
    model, data = RelationModel(), SceneDataModule(write_shapes(tmp_path, 160, 0, 30), val_images=0)
    fit(model, data, max_epochs=12, precision=precision, accelerator=device, devices=1).test(model, data)
    recalls = {key.partition("/")[2]: x for key, x in model.results[0].model.items() if key[:5] == "R@20/"}
    assert min(x for name, x in recalls.items() if "than" not in name) > 0.9


def test_a_checkpoint_names_the_default_parts_so_that_new_defaults_cannot_change_it(stochastic_checkpoint):
    stored = torch.load(stochastic_checkpoint, weights_only=True)["vrdgraph"]["model"]["init_args"]
    assert stored["head"]["init_args"]["head"]["init_args"]["channels"] == 192
    assert all(stored[kind] for kind in ("features", "contexts", "pairs", "losses"))


def test_the_two_configs_differ_by_appearance_alone():
    layout, default = (yaml.safe_load((CONFIGS / f"{x}.yaml").read_text()) for x in ("layout", "default"))
    *features, appearance = from_config(default["model"].pop("init_args")["features"])
    assert default == layout
    assert to_config(features) == to_config(list(RelationModel().features))
    assert type(appearance).__name__ == "FrozenAppearance"


def test_a_small_training_set_is_repeated_and_no_other_split(shapes):
    data = SceneDataModule(shapes, min_epoch=70)
    images = {
        split: [x.image for batch in data.loader(split) for x in batch.scenes] for split in ("train", "val")
    }
    assert sorted(images["train"]) == sorted(3 * [scene.image for scene in data.scenes("train")])
    assert len(images["val"]) == 5
