import shutil

import pytest

from tests.helpers import TINY, make_random_scenes
from vrdgraph import CDDN, InputError, Scene, SceneDataModule, write_scenes

BOXES = [[0, 0, 5, 5], [1, 1, 6, 6], [2, 2, 7, 7]]
TRUTH = Scene("t", BOXES, ["a", "b", "b"], [[2, 0, 2, 1], [0, 1, 0, 1]], ["p", "q", "r", "new"])


@pytest.fixture
def root(tmp_path):
    write_scenes(make_random_scenes(0, count=40), tmp_path / "train.jsonl")
    write_scenes([TRUTH], tmp_path / "test.jsonl")
    write_scenes([Scene("t", [[9, 9, 19, 19]], ["B"], object_scores=[0.5])], tmp_path / "found.jsonl")
    return tmp_path


def load_first_batch(root, **kwargs):
    return next(iter(SceneDataModule(root, **kwargs).test_dataloader()[-1]))


@pytest.mark.parametrize(
    ("task", "shown"),
    [
        ("predcls", {"boxes", "labels", "scores", "batch"}),
        ("sgcls", {"boxes", "batch"}),
        ("sgdet", {"detect"}),
    ],
)
def test_the_task_decides_what_the_model_sees(root, task, shown):
    batch = load_first_batch(root, task=task)
    assert {
        name for name, value in vars(batch.inputs).items() if value is not None and value is not False
    } == shown
    assert batch.targets.boxes.tolist() == BOXES
    assert batch.targets.predicates.tolist() == [0, 1, 2, 3]  # "new" is past the vocabulary, so it is a miss


def test_vrd_names_each_annotated_pair_once(root):
    assert load_first_batch(root, protocol="vrd").inputs.pairs.T.tolist() == [[0, 1], [1, 1], [2, 0]]


def test_detections_replace_the_truth_in_the_splits_that_they_cover(root):
    data = SceneDataModule(root, task="sgdet", protocol="vrd", detections=root / "found.jsonl")
    inputs = next(iter(data.test_dataloader()[0])).inputs
    found = inputs.detections
    assert (found.boxes.tolist(), found.labels.tolist(), found.scores.tolist()) == (
        [[9, 9, 19, 19]],
        [1],
        [0.5],
    )
    assert inputs.pairs is inputs.boxes is inputs.labels is None
    assert data.train_dataloader().dataset.task == data.val_dataloader()[0].dataset.task == "predcls"


def test_detections_for_other_images_are_refused_before_training(root):
    with pytest.raises(InputError, match="has none of the test images"):
        SceneDataModule(root, detections=root / "train.jsonl").setup("fit")


def test_validation_is_a_fixed_slice_of_train_that_the_vocabulary_never_sees(root):
    data = SceneDataModule(root, val_images=10)
    train, val = data.scenes("train"), data.scenes("val")
    assert (len(train), len(val), len({scene.image for scene in train + val})) == (30, 10, 40)
    assert data.vocabulary.counts.sum() == sum(len(scene.predicates) for scene in train)

    restored = SceneDataModule(root)
    assert len(restored.scenes("val")) == 2
    restored.load_state_dict(data.state_dict())
    assert restored.scenes("val") == val


def test_invalid_val_images_are_refused(root, shapes):
    with pytest.raises(InputError, match="from 0 to 39"):
        SceneDataModule(root, val_images=40).scenes("train")
    with pytest.raises(InputError, match="its own validation split"):
        SceneDataModule(shapes, val_images=3).setup("fit")


def test_a_missing_image_is_found_before_the_first_batch(root):
    data = SceneDataModule(root)
    with pytest.raises(FileNotFoundError, match="Image 't' is not in"):
        data.loader("test", CDDN(**TINY).build(data.vocabulary))


@pytest.mark.parametrize("name", ["valid", "validation"])
def test_another_spelling_of_val_is_the_validation_split(root, name):
    write_scenes([Scene("v")], root / f"{name}.jsonl")
    data = SceneDataModule(root)
    assert (len(data.scenes("train")), data.scenes("val").images) == (40, ["v"])
    write_scenes([Scene("w")], root / "val.jsonl")
    with pytest.raises(InputError, match="are both the validation split"):
        SceneDataModule(root).scenes("val")


def test_an_input_error_in_a_worker_keeps_its_type_and_message(shapes, tmp_path):
    root = shutil.copytree(shapes, tmp_path / "copy")
    data = SceneDataModule(root, num_workers=1)
    loader = data.loader("test", CDDN(**TINY).build(data.vocabulary))
    path = root / "images" / "test_0003.png"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"test_0003\.png cannot be read") as raised:
        list(loader)
    assert "Traceback" not in str(raised.value)
