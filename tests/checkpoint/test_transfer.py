"""Fine-tuning on a new vocabulary, and labels that only a text encoder knows."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers import SMALL_KVCD, fit, make_riding_scene
from vrdgraph import CDDN, KVCD, InputError, RelationModel, SceneDataModule, write_scenes
from vrdgraph.cli.lightning import main
from vrdgraph.data.text_encoder import encode_labels
from vrdgraph.parts import LinearHead

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BOXES = [[0, 0, 30, 30], [70, 0, 100, 30], [0, 70, 30, 100]]


@pytest.fixture
def renamed_shapes(shapes, tmp_path):
    """Shapes with one new class and one new predicate, which shift the ids of the others."""
    text = (shapes / "train.jsonl").read_text()
    (tmp_path / "train.jsonl").write_text(text.replace('"star"', '"asterisk"').replace('"pops"', '"Abuts"'))
    return tmp_path


def compute_relative_logits(model, labels):
    """Each kept predicate's score, less that of "above", on the first pair."""
    scene = model.predict("x", BOXES, labels)
    rows = zip(scene.pairs.T.tolist(), scene.predicates, scene.relation_scores, strict=True)
    scores = {name: np.log(x) for pair, name, x in rows if pair == [0, 1] and name not in ("pops", "Abuts")}
    return {name: x - scores["above"] for name, x in scores.items()}


@pytest.mark.filterwarnings("ignore:.*unknown objects")
@pytest.mark.parametrize("make", [RelationModel, lambda **x: KVCD(**SMALL_KVCD, dependency="none", **x)])
def test_fitting_on_new_names_keeps_what_was_learned_of_the_old(shapes, renamed_shapes, make):
    fit(model := make(), SceneDataModule(shapes), max_epochs=3)
    cases = [["circle", "square", "triangle"], ["moon", "circle", "square"]]
    before = [compute_relative_logits(model, labels) for labels in cases]
    model.lr = 0
    fit(model, SceneDataModule(renamed_shapes))
    assert (model.vocabulary.objects[0], model.vocabulary.predicates[0]) == ("asterisk", "above")
    assert "Abuts" in model.vocabulary.predicates
    for labels, expected in zip(cases, before, strict=True):
        assert compute_relative_logits(model, labels) == pytest.approx(expected, abs=1e-4)


def test_the_command_starts_a_new_run_from_a_checkpoint(shapes, renamed_shapes):
    fit(old := CDDN(None, channels=4), SceneDataModule(shapes)).save_checkpoint(renamed_shapes / "old.ckpt")
    directories = [f"--data.root={renamed_shapes}", f"--trainer.default_root_dir={renamed_shapes}"]
    main(
        [
            "fit",
            f"--finetune={renamed_shapes / 'old.ckpt'}",
            "--model.lr=0",
            "--trainer.max_epochs=1",
            *directories,
        ]
    )
    new = CDDN.load_from_checkpoint(renamed_shapes / "version_0" / "checkpoints" / "best.ckpt")
    rows = [model.contexts[0].conv.weight[model.vocabulary.objects.index("circle")] for model in (old, new)]
    torch.testing.assert_close(*rows, rtol=0, atol=0)
    assert not rows[0].equal(torch.ones_like(rows[0]))
    assert "asterisk" in new.vocabulary.objects


def test_other_word_vectors_are_refused(shapes, renamed_shapes):
    fit(model := RelationModel(), SceneDataModule(shapes))
    Path(vectors := renamed_shapes / "v.txt").write_text(
        "asterisk 1 0\ncircle 0 1\nsquare 1 1\ntriangle 1 -1\n"
    )
    with pytest.raises(InputError, match=r"other word vectors.*Leave word_vectors out"):
        fit(model, SceneDataModule(renamed_shapes, word_vectors=vectors))


def test_the_encoder_gives_the_similarities_that_its_authors_publish():
    # The example in the documentation of sentence-transformers.
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = torch.nn.functional.normalize(torch.tensor(encode_labels(ENCODER, texts)))
    assert (vectors[0] @ vectors.T).tolist() == pytest.approx([1, 0.6660, 0.1046], abs=1e-3)


def test_a_new_label_is_related_by_its_meaning(shapes, tmp_path):
    data = SceneDataModule(shapes, word_vectors=ENCODER, min_epoch=240)
    fit(RelationModel(), data, max_epochs=8).save_checkpoint(tmp_path / "a.ckpt")
    model = RelationModel.load_from_checkpoint(tmp_path / "a.ckpt")
    with pytest.warns(UserWarning, match="known by their names alone: 'triangles', 'circles'"):
        scene = model.predict("x", BOXES[:2], ["triangles", "circles"])
    with pytest.warns(UserWarning, match="names alone"):
        other = model.predict("x", BOXES[:2], ["stars", "squares"])
    best = [next(t.predicate for t in x.triplets() if t.subject == x.labels[0]) for x in (scene, other)]
    assert best == ["pops", "decorates"]


@pytest.mark.parametrize("source", ["learned", "file", "encoder"])
def test_fine_tuning_on_a_subset_takes_its_counts_and_keeps_the_vectors(shapes, tmp_path, source):
    (tmp_path / "v.txt").write_text("star 1 0\ncircle 0 1\nsquare 1 1\ntriangle 1 -1\n")
    vectors = {"learned": None, "file": tmp_path / "v.txt", "encoder": ENCODER}[source]
    fit(model := RelationModel(), SceneDataModule(shapes, word_vectors=vectors))
    before = model.features[0].embedding.known.detach()[[0, 2]]
    scenes = [make_riding_scene(str(i), "above", ["star", "circle"]) for i in range(5)]
    write_scenes(scenes, tmp_path / "train.jsonl")
    model.lr = 0
    fit(model, SceneDataModule(tmp_path))
    vocabulary = model.vocabulary
    assert (vocabulary.objects, vocabulary.predicates) == (["circle", "star"], ["above"])
    assert (vocabulary.triplets.tolist(), model.predicate_counts.tolist()) == ([[1, 0, 0]], [5])
    torch.testing.assert_close(model.features[0].embedding.known, before)


def test_new_names_get_vectors_from_the_models_encoder_but_not_from_a_file(shapes, renamed_shapes):
    fit(model := RelationModel(), SceneDataModule(shapes, word_vectors=ENCODER))
    fit(model, SceneDataModule(renamed_shapes))
    assert model.vocabulary == SceneDataModule(renamed_shapes, word_vectors=ENCODER).vocabulary
    (renamed_shapes / "v.txt").write_text("star 1 0\ncircle 0 1\nsquare 1 1\ntriangle 1 -1\n")
    fit(model := RelationModel(), SceneDataModule(shapes, word_vectors=renamed_shapes / "v.txt"))
    with pytest.raises(InputError, match=r"no word vector for 'asterisk'.*--data.word_vectors"):
        fit(model, SceneDataModule(renamed_shapes))


class ClassPairBias(LinearHead):
    """Adds a learned bias for each pair of classes, from a table with the unknown class last."""

    def __init__(self, flat=False, axes=None):
        super().__init__()
        self.flat, self.vocabulary_axes = flat, {} if axes is None else {"table": axes}

    def build(self, vocabulary, channels):
        self.size = len(vocabulary.objects) + 1
        table = torch.randn(self.size, self.size, len(vocabulary.predicates))
        self.table = torch.nn.Parameter(table.flatten(0, 1) if self.flat else table)
        return super().build(vocabulary, channels)

    def forward(self, objects, pairs, pair_features):
        subjects, objects_ = objects.labels.clamp(max=self.size - 1)[pairs]
        bias = self.table.view(self.size, self.size, -1)[subjects, objects_]
        return super().forward(objects, pairs, pair_features) + bias


def read_table(model):
    objects, predicates = [*model.vocabulary.objects, None], model.vocabulary.predicates
    return dict(zip(product(objects, objects, predicates), model.head.table.flatten().tolist(), strict=True))


@pytest.mark.parametrize(
    ("flat", "axes"),
    [(False, ("objects", "objects", "predicates")), (True, (("objects", "objects"), "predicates"))],
)
def test_a_table_over_class_pairs_is_transferred_by_name(shapes, renamed_shapes, flat, axes):
    model = RelationModel(head=ClassPairBias(flat, axes), lr=0).build(SceneDataModule(shapes).vocabulary)
    before = read_table(model)
    fit(model, SceneDataModule(renamed_shapes))
    after = read_table(model)
    shared_keys = before.keys() & after.keys()
    assert len(shared_keys) == 4 * 4 * 7
    assert all(after[key] == before[key] for key in shared_keys)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        (None, r"'head\.table' depends on the vocabulary, but no axes are declared"),
        (("predicates", "objects"), r"vocabulary_axes declares .* for 'head\.table'"),
    ],
)
def test_missing_or_wrong_axes_are_refused_and_the_model_is_unchanged(shapes, renamed_shapes, axes, message):
    model = RelationModel(head=ClassPairBias(axes=axes)).build(SceneDataModule(shapes).vocabulary)
    before = read_table(model)
    with pytest.raises(InputError, match=message):
        fit(model, SceneDataModule(renamed_shapes))
    assert read_table(model) == before
