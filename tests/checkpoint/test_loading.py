import io
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers import REPOSITORY, TINY, fit, make_random_scenes, make_trainer
from vrdgraph import CDDN, InputError, RelationModel, Scene, SceneDataModule, write_scenes
from vrdgraph.checkpoint.loading import load_checkpoint
from vrdgraph.nn.backbone import Backbone
from vrdgraph.parts import Context, LinearHead, SceneDiffusion, WordVectors

OBJECTS = {"boxes": [[0, 0, 5, 5], [2, 2, 9, 9]], "labels": ["star", "circle"]}


class ScaledContext(Context):
    def __init__(self, factor=2.0, note=None):
        super().__init__()
        self.factor = factor

    def forward(self, objects):
        return objects.with_features("words", objects.features["words"] * self.factor)


class SmallCDDN(CDDN):
    def __init__(self, factor, **kwargs):
        super().__init__(None, channels=4, **kwargs)
        self.contexts.append(ScaledContext(factor))


def write_edited_checkpoint(checkpoint, directory, edit):
    contents = torch.load(checkpoint, weights_only=True)
    edit(contents)
    torch.save(contents, directory / "edited.ckpt")
    return directory / "edited.ckpt"


@pytest.mark.parametrize(
    "make",
    [
        lambda: RelationModel(
            features=[WordVectors(np.int64(6))],
            contexts=[ScaledContext(3, note={"path": Path("x")}), SceneDiffusion("words", hops=1)],
            head=LinearHead(),
        ),
        lambda: SmallCDDN(5, semantic_hops=0),
    ],
)
def test_a_model_composed_in_python_loads_from_the_file_alone(shapes, tmp_path, make):
    (vectors := tmp_path / "vectors.txt").write_text("star 1 0\ncircle 0 1\nsquare 1 1\ntriangle 1 -1\n")
    model = make()
    fit(model, SceneDataModule(shapes, word_vectors=vectors)).save_checkpoint(tmp_path / "a.ckpt")
    vectors.unlink()
    loaded = RelationModel.load_from_checkpoint(tmp_path / "a.ckpt")
    assert (type(loaded), loaded.vocabulary) == (type(model), model.vocabulary)
    assert loaded.predict("x", **OBJECTS) == model.predict("x", **OBJECTS)


def test_pretrained_weights_are_fetched_for_a_fresh_model_only(shapes, tmp_path, monkeypatch):
    downloads, data, settings = [], SceneDataModule(shapes), TINY | {"pretrained": True}
    monkeypatch.setattr(Backbone, "load_pretrained", lambda self: downloads.append(self.name))
    fit(CDDN(**settings), data).save_checkpoint(path := tmp_path / "a.ckpt")
    assert downloads == ["resnet10t"]
    fit(RelationModel.load_from_checkpoint(path), data)
    make_trainer(max_epochs=2).fit(CDDN(**settings), data, ckpt_path=path)
    make_trainer().test(CDDN(**settings), data, ckpt_path=path)
    assert downloads == ["resnet10t"]


@pytest.mark.parametrize("class_path", ["this.Anything", "os.system", "torch.nn.Linear"])
def test_a_class_that_is_not_an_imported_part_is_neither_imported_nor_called(
    checkpoint, tmp_path, class_path
):
    config = {"class_path": class_path, "init_args": {}}
    path = write_edited_checkpoint(
        checkpoint, tmp_path, lambda c: c["vrdgraph"]["model"]["init_args"].update(backbone=config)
    )
    with pytest.raises(InputError, match=f"{class_path}, which is not an imported part"):
        RelationModel.load_from_checkpoint(path)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(extra=Path("pickled")), "could run code"),
        (lambda c: c.pop("vrdgraph"), "not written by vrdgraph"),
        (lambda c: c["vrdgraph"].update(format=99), "format 99.*Upgrade"),
        (lambda c: c["vrdgraph"]["model"]["init_args"].update(scene_hops=3), "other layers.*contexts.0.conv"),
    ],
)
def test_invalid_checkpoints_are_refused(checkpoint, tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        RelationModel.load_from_checkpoint(write_edited_checkpoint(checkpoint, tmp_path, edit))


def test_a_truncated_file_is_refused(checkpoint, tmp_path):
    (tmp_path / "a.ckpt").write_bytes(checkpoint.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        RelationModel.load_from_checkpoint(tmp_path / "a.ckpt")


def test_a_model_that_could_not_be_restored_is_refused_before_training(shapes):
    with pytest.raises(InputError, match=r"ScaledContext\(note=...\) is a function"):
        fit(RelationModel(contexts=[ScaledContext(note=lambda: 0)]), SceneDataModule(shapes))
    model = RelationModel()
    model.contexts.append(ScaledContext())
    with pytest.raises(InputError, match="changed after it was constructed"):
        fit(model, SceneDataModule(shapes))


def test_resuming_on_another_vocabulary_is_refused(checkpoint, tmp_path):
    write_scenes(make_random_scenes(0), tmp_path / "train.jsonl")
    with pytest.raises(InputError, match="another vocabulary: only one side has 'a', 'above'"):
        make_trainer(max_epochs=2).fit(CDDN(**TINY), SceneDataModule(tmp_path), ckpt_path=checkpoint)
    fewer = [Scene(str(i), **OBJECTS, pairs=[[0], [1]], predicates=["above"]) for i in range(3)]
    write_scenes(fewer, tmp_path / "train.jsonl")
    with pytest.raises(InputError, match="another vocabulary: only one side has 'below'"):
        make_trainer(max_epochs=2).fit(CDDN(**TINY), SceneDataModule(tmp_path), ckpt_path=checkpoint)


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    original = (REPOSITORY / "tests/stored/format_1/default.ckpt").read_bytes()
    expected, rng, refusal_count = load_checkpoint(io.BytesIO(original)), random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(original)
        damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)
        try:
            loaded = load_checkpoint(io.BytesIO(damaged))
        except InputError:
            refusal_count += 1
        else:  # the bit was padding, or a redundant header field
            torch.testing.assert_close(loaded["state_dict"], expected["state_dict"], rtol=0, atol=0)
            assert loaded["vrdgraph"]["model"] == expected["vrdgraph"]["model"]
    assert refusal_count > 50


def test_zeroed_weights_are_refused_by_every_loader(layout_checkpoint, shapes, tmp_path):
    contents = bytearray(layout_checkpoint.read_bytes())
    contents[2**18 : 2**18 + 2**12] = bytes(2**12)
    (path := tmp_path / "a.ckpt").write_bytes(contents)
    with pytest.raises(InputError, match=r"a\.ckpt is damaged: the checksum"):
        RelationModel.load_from_checkpoint(path)
    with pytest.raises(InputError, match=r"a\.ckpt is damaged"):
        make_trainer().test(RelationModel(), SceneDataModule(shapes), ckpt_path=path, weights_only=False)


@pytest.mark.parametrize(
    "change",
    [
        {"channels": 10**12},
        {"channels": 10**6},
        {"channels": -1},
        {"appearance_channels": 10**30},
        {"semantic_hops": 10**6},
        {"image_size": 10**6},
        {"channels": "wide"},
    ],
    ids=str,
)
def test_invalid_stored_sizes_are_refused(checkpoint, tmp_path, change):
    path = write_edited_checkpoint(
        checkpoint, tmp_path, lambda c: c["vrdgraph"]["model"]["init_args"].update(change)
    )
    with pytest.raises(InputError, match=r"cannot be built|other layers|pixels a side"):
        RelationModel.load_from_checkpoint(path)


def test_lightnings_keyword_arguments_work(layout_checkpoint, tmp_path):
    (tmp_path / "hparams.yaml").write_text("balance: 0.3\nlr: 0.5")
    options = {
        "hparams_file": tmp_path / "hparams.yaml",
        "strict": True,
        "weights_only": True,
        "balance": 0.6,
    }
    for map_location in (None, torch.device("cpu"), {"cuda:0": "cpu"}, lambda storage, _: storage):
        with layout_checkpoint.open("rb") as file:
            model = RelationModel.load_from_checkpoint(file, map_location=map_location, **options)
        assert (model.balance, model.lr, model.device.type) == (0.6, 0.5, "cpu")

    path = write_edited_checkpoint(
        layout_checkpoint, tmp_path, lambda c: c["state_dict"].update(extra=torch.ones(1))
    )
    loaded = RelationModel.load_from_checkpoint(path, strict=False, balance=0.6)
    assert loaded.predict("x", **OBJECTS) == model.predict("x", **OBJECTS)
    with pytest.raises(InputError, match="other layers"):
        RelationModel.load_from_checkpoint(path)


@pytest.mark.parametrize(
    "make", [RelationModel, lambda: CDDN(None, pair_budget=8), lambda: SmallCDDN(2, semantic_hops=0)]
)
def test_settings_assigned_after_training_are_saved(shapes, tmp_path, make):
    fitted = fit(model := make(), SceneDataModule(shapes))
    before = model.predict("x", **OBJECTS)
    model.balance, model.head.weight = 0.6, 0.9
    fitted.save_checkpoint(tmp_path / "a.ckpt")
    loaded = RelationModel.load_from_checkpoint(tmp_path / "a.ckpt")
    assert (loaded.balance, loaded.head.weight) == (0.6, 0.9)
    assert loaded.predict("x", **OBJECTS) == model.predict("x", **OBJECTS) != before
    assert RelationModel.load_from_checkpoint(tmp_path / "a.ckpt", balance=0.2).balance == 0.2
