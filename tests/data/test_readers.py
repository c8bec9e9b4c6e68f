import json

import pytest

from vrdgraph import InputError, Scene, read_scenes
from vrdgraph.data import open_dataset
from vrdgraph.vocabulary import seen_triplets

CAT, MAT = {"category": 0, "bbox": [1, 2, 3, 4]}, {"category": 1, "bbox": [1, 2, 3, 4]}


def write_vrd(directory, relations):
    directory.mkdir(exist_ok=True)
    files = {
        "annotations_test": {"a.jpg": relations, "b.jpg": []},
        "objects": ["cat", "mat"],
        "predicates": ["on", "by"],
    }
    for name, content in files.items():
        (directory / f"{name}.json").write_text(json.dumps(content), encoding="utf-8-sig")


@pytest.mark.parametrize("subdirectory", ["", "json_dataset"])
def test_vrd_boxes_are_reordered_and_objects_merged(tmp_path, subdirectory):
    relations = [
        {"subject": CAT, "predicate": 0, "object": MAT},
        {"subject": MAT, "predicate": 1, "object": CAT},
    ]
    write_vrd(tmp_path / subdirectory, relations)
    reader = open_dataset(tmp_path)
    assert (reader.protocol, reader.splits) == ("vrd", ["test"])
    expected = Scene("a.jpg", [[3, 1, 4, 2]] * 2, ["cat", "mat"], [[0, 1], [1, 0]], ["on", "by"])
    assert reader.read("test") == [expected, Scene("b.jpg")]
    with pytest.raises(FileNotFoundError, match="no train split"):
        reader.read("train")


@pytest.mark.parametrize(
    ("predicate", "message"), [(2, "out of range"), (-1, ">= 0"), ("on", "Expected `int`")]
)
def test_a_bad_vrd_id_names_its_image(tmp_path, predicate, message):
    write_vrd(tmp_path, [{"subject": CAT, "predicate": predicate, "object": MAT}])
    with pytest.raises(InputError, match=rf"annotations_test.json, image 'a.jpg'.*{message}"):
        open_dataset(tmp_path).read("test")


def test_a_repeated_key_does_not_hide_a_vrd_image(tmp_path):
    write_vrd(tmp_path, [{"subject": CAT, "predicate": 0, "object": MAT}])
    file = tmp_path / "annotations_test.json"
    file.write_bytes(file.read_bytes().replace(b"b.jpg", b"a.jpg"))
    with pytest.raises(InputError, match=r"annotations_test.json: image 'a.jpg' is listed twice"):
        open_dataset(tmp_path).read("test")


def test_an_unknown_layout_lists_the_known_ones(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"train\.jsonl.*annotations_train\.json"):
        open_dataset(tmp_path)


def test_the_real_vrd(shared):
    reader = open_dataset(shared / "vrd")
    train, test = reader.read("train"), reader.read("test")
    sizes = [(len(split), sum(len(scene.predicates) for scene in split)) for split in (train, test)]
    assert sizes == [(4000, 30355), (1000, 7638)]
    seen = seen_triplets(train)
    assert test.find_unseen(seen).sum() == 1169
    converted_elsewhere = read_scenes(shared / "scoring" / "vg_truth.jsonl")
    by_image = {scene.image: scene for scene in test}
    assert [by_image[scene.image] for scene in converted_elsewhere] == converted_elsewhere
