import json
import shutil
from collections import Counter

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.helpers import TINY
from vrdgraph import CDDN, InputError, Scene, SceneDataModule, read_scenes
from vrdgraph.cli.files import main
from vrdgraph.data import open_dataset
from vrdgraph.data.frequent import find_frequent_names, restrict_scenes


@pytest.fixture
def vg150(tmp_path):
    """Two images with a relation and one without, around an id that has no row."""
    listed = [
        {"image_id": i, "width": 512, "height": 256, "url": f"x/VG_100K_2/{i}.jpg"} for i in (7, 1592, 8, 9)
    ]
    (tmp_path / "image_data.json").write_text(json.dumps(listed))
    names = {"idx_to_label": {"1": "cat", "2": "mat"}, "idx_to_predicate": {"1": "on"}}
    (tmp_path / "VG-SGG-dicts.json").write_text(json.dumps(names))
    arrays = {
        "split": [0, 0, 2],
        "img_to_first_box": [0, 2, 3],
        "img_to_last_box": [1, 2, 4],
        "img_to_first_rel": [0, -1, 1],
        "img_to_last_rel": [0, -1, 1],
        "boxes_1024": [[10, 10, 4, 4]] * 3 + [[100, 50, 21, 11], [1000, 500, 100, 100]],
        "labels": [[1], [2], [1], [2], [1]],
        "relationships": [[0, 1], [4, 3]],
        "predicates": [[1], [1]],
    }
    with h5py.File(tmp_path / "VG-SGG.h5", "w") as file:
        file.update(arrays)
    return tmp_path


def test_vg150_boxes_are_truncated_scaled_and_clamped(vg150):
    reader = open_dataset(vg150)
    boxes = [[44.5, 22, 55, 27.5], [475, 225, 511, 255]]
    expected = Scene("VG_100K_2/9.jpg", boxes, ["mat", "cat"], [[1], [0]], ["on"], width=512, height=256)
    assert reader.read("test") == [expected]
    assert [scene.image for scene in reader.read("train")] == ["VG_100K_2/7.jpg"]


@pytest.mark.parametrize(
    ("directory", "size"), [("VG_100K_2", (512, 256)), ("VG_100K", (128, 64)), ("", (64, 16))]
)
def test_vg150_images_may_be_merged_and_of_another_size(vg150, directory, size):
    (vg150 / directory).mkdir(exist_ok=True)
    Image.new("RGB", size).save(vg150 / directory / "9.jpg")
    data = SceneDataModule(vg150)
    (batch,) = data.loader("test", CDDN(**TINY).build(data.vocabulary))
    assert batch.inputs.images.sizes.tolist() == [[512, 512 * size[1] / size[0]]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("image_data.json", "[]", "has 3 images, and image_data.json 0"),
        ("VG-SGG-dicts.json", '{"idx_to_label": {"1": "cat"}, "idx_to_predicate": {}}', "has the id 2"),
        ("VG-SGG-dicts.json", "{}", "VG-SGG-dicts.json: Object missing required field"),
        ("VG-SGG.h5", "text", "VG-SGG.h5 cannot be read"),
    ],
)
def test_vg150_files_that_are_inconsistent_are_refused(vg150, name, content, message):
    (vg150 / name).write_text(content)
    with pytest.raises(InputError, match=message):
        open_dataset(vg150).read("test")


@pytest.mark.parametrize(
    ("name", "row", "value", "message"),
    [
        ("relationships", 1, [4, 0], "9.jpg': relation 0 joins objects 1 and -3"),
        ("boxes_1024", 3, [100, 50, -21, 11], "9.jpg': object 0 has the box"),
        ("img_to_last_box", 2, 9, "out of bounds"),
    ],
)
def test_a_bad_vg150_row_is_named(vg150, name, row, value, message):
    with h5py.File(vg150 / "VG-SGG.h5", "r+") as file:
        file[name][row] = value
    with pytest.raises(InputError, match=f"VG-SGG.h5: .*{message}"):
        open_dataset(vg150).read("test")


def test_own_data_in_vg150s_layout_keeps_its_ids_names_and_validation_split(vg150):
    images = [{"image_id": 1592}, {"image_id": 0}, {"image_id": 1, "file_name": "b.png"}]
    images = [image | {"width": 512, "height": 256, "url": None} for image in images]
    (vg150 / "image_data.json").write_text(json.dumps(images))
    with h5py.File(vg150 / "VG-SGG.h5", "r+") as file:
        file["split"][2] = 1
    reader = open_dataset(vg150)
    assert {x: reader.read(x).images for x in reader.splits} == {"train": ["1592.jpg"], "val": ["b.png"]}
    with h5py.File(vg150 / "VG-SGG.h5", "r+") as file:
        file["split"][2] = 3
    with pytest.raises(InputError, match="has the split code 3"):
        open_dataset(vg150)


def test_vg150_reads_as_the_standard_loader_does(shared, tmp_path):
    main(["convert", str(shared / "vg150_layout"), str(tmp_path), "--val-images=4"])
    data = SceneDataModule(shared / "vg150_layout", val_images=4)
    for split in ("train", "val", "test"):
        scenes = read_scenes(tmp_path / f"{split}.jsonl")
        assert scenes == data.scenes(split)
        for ours, theirs in zip(
            scenes, read_scenes(shared / f"vg150_layout/expected/{split}.jsonl"), strict=True
        ):
            np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.01, rtol=0)
            ours.boxes = theirs.boxes
            assert ours == theirs


def test_the_real_vg150_dictionary_is_understood(shared, vg150):
    shutil.copyfile(shared / "vg150_vocabulary.json", vg150 / "VG-SGG-dicts.json")
    assert open_dataset(vg150).read("test")[0].triplets()[0][:3] == ("airplane", "above", "animal")


def test_raw_names_are_unified_and_objects_are_identified_by_name_and_box(tmp_path):
    cat, mat = {"name": "Cat ", "object_id": 1}, {"names": ["mat", "rug"], "object_id": 2}
    here, there = {"x": 1, "y": 2, "w": 3, "h": 4}, {"x": 5, "y": 5, "w": 1, "h": 1}
    rows = [(cat | here, "ON", mat | here), (cat | there, "on", mat | here), (cat | here, " ", mat | here)]
    relationships = [{"subject": s, "predicate": p, "object": o} for s, p, o in rows]
    records = [{"image_id": i, "relationships": relationships} for i in (1, 2, 3, 4, 1)]
    (tmp_path / "relationships.json").write_text(json.dumps(records))
    reader = open_dataset(tmp_path)
    with pytest.warns(UserWarning, match="left out") as warned:
        scenes = {scene.image: scene for split in reader.splits for scene in reader.read(split)}
    assert "record 5: image 1 is in an earlier record" in str(warned[0].message)
    assert "4 relations that have an empty name" in str(warned[1].message)
    boxes = [[1, 2, 4, 6], [1, 2, 4, 6], [5, 5, 6, 6]]
    assert scenes["3.jpg"] == Scene("3.jpg", boxes, ["cat", "mat", "cat"], [[0, 2], [1, 1]], ["on", "on"])
    assert len(scenes) == 4


def test_a_frequency_cutoff_renumbers_the_objects_and_drops_scenes_without_relations():
    boxes = [[i, 0, 9, 9] for i in range(4)]
    first = Scene("1", boxes, ["rare", "a", "A", "b"], [[0, 1, 3, 3], [1, 3, 2, 1]], ["p", "p", "p", "q"])
    second = Scene("2", boxes[:2], ["b", "a"], [[0], [1]], ["r"])
    names = find_frequent_names([first, second], 2, 1)
    assert restrict_scenes([first, second], *names) == [
        Scene("1", boxes[1:], ["a", "A", "b"], [[0, 2], [2, 1]], ["p", "p"])
    ]


def test_the_real_raw_excerpt_loads_with_its_bad_record_reported(shared):
    with pytest.warns(UserWarning, match="1 of 50 records.*record 50: .*`image_id`") as warned:
        everything = open_dataset(shared / "vg_raw", 10**6, 10**6).read("train")
    assert len(warned) == 1
    data = SceneDataModule(shared / "vg_raw", top_objects=20, top_predicates=5, val_images=0)
    with pytest.warns(UserWarning, match="record 50"):
        train, test = data.scenes("train"), data.scenes("test")
    counts = Counter(name for scene in everything for name in scene.predicates)
    assert {name for scene in train + test for name in scene.predicates} == {
        p for p, _ in counts.most_common(5)
    }
    assert 10 < len({name for scene in train + test for name in scene.labels}) <= 20
    assert test
    assert not {scene.image for scene in train} & {scene.image for scene in test}

    restored = SceneDataModule(shared / "vg_raw")
    restored.setup("test")
    with pytest.warns(UserWarning, match="record 50"):
        restored.load_state_dict(data.state_dict())
    assert restored.scenes("test") == test
