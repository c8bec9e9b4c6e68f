import pytest
import torch

from tests.helpers import SMALL_KVCD, fit, get_true_objects, make_batch
from vrdgraph import CDDN, KVCD, InputError, RelationModel, Scene, SceneDataModule, write_scenes
from vrdgraph.cli.lightning import main
from vrdgraph.data.scene_file import read_scenes
from vrdgraph.parts import AllPairs, Channels, PrunedPairs


def generate_desk_scenes(count, seed):
    """Each of five cups is on the desk just below it, and on no other. Two lamps relate to nothing."""
    torch.manual_seed(seed)
    for i in range(count):
        offsets = (torch.randperm(40)[:7] * 50).tolist()
        boxes = [[x, y, x + 30, y + 30] for y in (0, 30) for x in offsets[:5]]
        boxes += [[x, 0, x + 30, 30] for x in offsets[5:]]
        labels = ["cup"] * 5 + ["desk"] * 5 + ["lamp"] * 2
        yield Scene(f"{seed}-{i}", boxes, labels, [range(5), range(5, 10)], ["on"] * 5)


@pytest.fixture
def data(tmp_path):
    write_scenes(generate_desk_scenes(60, 0), tmp_path / "train.jsonl")
    write_scenes(generate_desk_scenes(6, 1), tmp_path / "test.jsonl")
    return SceneDataModule(tmp_path, val_images=0, batch_size=4)


def test_it_keeps_each_images_best_pairs_with_their_reverses(data, device):
    part = PrunedPairs(AllPairs(), budget=7)
    part.build(data.vocabulary, Channels({"x": 3}))
    scenes = [*data.scenes("test")[:2], Scene("two", [[0, 0, 9, 9]] * 2, ["cup", "lamp"]), Scene("none")]
    objects = get_true_objects(make_batch(scenes, data.vocabulary).to(device))
    objects.scores = torch.rand_like(objects.scores)
    objects = objects.with_features("x", torch.randn(len(objects), 3, device=device))
    all_pairs = AllPairs()(objects, None)
    probabilities = part.to(device).log_odds(objects, all_pairs).sigmoid() * objects.scores[all_pairs].prod(
        dim=0
    )
    probability, expected = (
        dict(zip(map(tuple, all_pairs.T.tolist()), probabilities.tolist(), strict=True)),
        set(),
    )
    for image in range(3):
        image_pairs = [(i, j) for i, j in probability if i < j and objects.batch[i] == image]
        for i, j in sorted(image_pairs, key=lambda pair: -max(probability[pair], probability[pair[::-1]]))[
            :3
        ]:
            expected |= {(i, j), (j, i)}
    assert sorted(map(tuple, part(objects, None).T.tolist())) == sorted(expected)
    assert len(expected) == 6 + 6 + 2


@pytest.mark.parametrize(
    "make",
    [lambda: CDDN(None, pair_budget=10, lr=0.01), lambda: KVCD(**SMALL_KVCD, pair_budget=10, lr=0.02)],
    ids=["CDDN", "KVCD"],
)
def test_it_learns_which_pairs_to_keep_and_the_budget_can_change(data, make, tmp_path):
    model = make()
    fit(model, data, max_epochs=4).save_checkpoint(tmp_path / "a.ckpt")
    for scene in data.scenes("test"):
        pairs = (
            RelationModel.load_from_checkpoint(tmp_path / "a.ckpt")
            .predict("x", scene.boxes, scene.labels)
            .pairs
        )
        assert sorted(pairs.T.tolist()) == sorted([*scene.pairs.T.tolist(), *scene.pairs[::-1].T.tolist()])
    directories = [f"--data.root={tmp_path}", f"--trainer.default_root_dir={tmp_path}"]
    main(["predict", f"--ckpt_path={tmp_path / 'a.ckpt'}", "--model.pair_budget=40", *directories])
    assert {len(x.predicates) for x in read_scenes(tmp_path / "version_0" / "predictions.jsonl")} == {40}


def test_a_budget_below_two_is_refused():
    with pytest.raises(InputError, match="budget at least 2"):
        CDDN(None, pair_budget=1)
