"""The COCO and PSG layouts, a reader from outside, and ``vrdgraph check``."""

import copy
import json
import shutil

import pytest

from tests.helpers import capture_cli_error
from vrdgraph import InputError, Scene, SceneDataModule, read_scenes, write_scenes
from vrdgraph.cli.files import main
from vrdgraph.data import Reader, open_dataset, readers, register_reader
from vrdgraph.data.readers.merging import merge_repeated_images

BOXES, LABELS = [[10, 20, 40, 60], [0, 50, 90, 70]], ["person", "grass"]
COCO = {
    "images": [
        {"id": 7, "file_name": "a.jpg", "width": 100, "height": 80},
        {"id": 3, "file_name": "b.jpg", "width": 100, "height": 80},
    ],
    "annotations": [
        {"id": 50, "image_id": 7, "category_id": 9, "bbox": [10, 20, 30, 40]},
        {"id": 1, "image_id": 3, "category_id": 2, "bbox": [1, 1, 2, 2]},
        {"id": 0, "image_id": 7, "category_id": 2, "bbox": [0, 50, 90, 20]},
    ],
    "categories": [{"id": 9, "name": "person"}, {"id": 2, "name": "grass"}],
}
RECORD = {"width": 100, "height": 80, "relations": []}
LAYOUTS = {
    "coco": {
        "train.json": COCO,
        "rel.json": {"train": {"7": [[0, 1, 2]]}, "rel_categories": ["__background__", "in", "on"]},
    },
    "inline": {
        "train/_annotations.coco.json": {
            **COCO,
            "rel_categories": [{"id": 4, "name": "on"}, {"id": 0, "name": "in"}],
            "rel_annotations": [
                {"id": 0, "image_id": 7, "subject_id": 50, "object_id": 0, "predicate_id": 4}
            ],
        }
    },
    "psg": {
        "psg.json": {
            "data": [
                {
                    **RECORD,
                    "image_id": "7",
                    "file_name": "a.jpg",
                    "annotations": [
                        {"bbox": box, "category_id": i} for box, i in zip(BOXES, (1, 2), strict=True)
                    ],
                    "relations": [[0, 1, 1]],
                },
                {**RECORD, "image_id": "5", "file_name": "t.jpg", "annotations": []},
                {
                    **RECORD,
                    "image_id": "3",
                    "file_name": "b.jpg",
                    "annotations": [{"bbox": [1, 1, 3, 3], "category_id": 2}],
                },
            ],
            "thing_classes": ["dog", "person"],
            "stuff_classes": ["grass"],
            "predicate_classes": ["in", "on"],
            "test_image_ids": ["5"],
        }
    },
}


def write_layout(directory, layout, old="", new=""):
    for name, contents in copy.deepcopy(LAYOUTS[layout]).items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(json.dumps(contents).replace(old, new), encoding="utf-8-sig")
    return directory


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_scenes(tmp_path, layout):
    reader, directory = open_dataset(write_layout(tmp_path, layout)), "train/" * (layout == "inline")
    assert reader.read("train") == [
        Scene(f"{directory}a.jpg", BOXES, LABELS, [[0], [1]], ["on"], width=100, height=80),
        Scene(f"{directory}b.jpg", [[1, 1, 3, 3]], ["grass"], width=100, height=80),
    ]
    assert reader.splits == ["train", "test"][: 1 + (layout == "psg")]


@pytest.mark.parametrize(
    ("layout", "old", "new", "message"),
    [
        ("coco", "[0, 1, 2]", "[0, 1, 0]", "image id 7: the id 0 is not among rel_categories"),
        ("coco", "[0, 1, 2]", "[0, 2, 2]", "image id 7.*there are 2 objects"),
        ("coco", '"7":', '"8":', "image id 8 is annotated, but not in 'images'"),
        ("coco", '"7":', '"7": [], "7":', "rel.json, train image id 7: it is listed twice"),
        ("coco", '"7":', '"a.jpg":', "rel.json, train image id a.jpg: Expected `int`"),
        ("coco", '"train":', '"val":', "rel.json has no 'train'"),
        ("coco", "b.jpg", "a.jpg", "'a.jpg' is listed twice"),
        ("inline", '"object_id": 0', '"object_id": 1', "id 1 is not among this image's annotations"),
        ("inline", '"id": 50', '"id": 0', "two annotations have the same id"),
        ("psg", "[0, 1, 1]", "[0, 1, -1]", "record 1: the id -1 is not among predicate_classes"),
        ("psg", "[1, 1, 3, 3]", "[1, 1]", r"record 3: .*annotations\[0\].bbox"),
    ],
)
def test_a_bad_record_is_named(tmp_path, layout, old, new, message):
    with pytest.raises(InputError, match=message):
        open_dataset(write_layout(tmp_path, layout, old, new)).read("train")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            '[[0, 1, 2]]}, "rel_categories": ["__background__"',
            '[[0, 1, 0]]}, "rel_categories": ["at"',
            ["at"],
        ),
        ("[[0, 1, 2]]", '[[0, 1, 2]], "3": [[0, 0, 0]]', ["on"]),
    ],
    ids=["no background entry", "placeholder relation"],
)
def test_reltr_files(tmp_path, old, new, expected):
    scenes = open_dataset(write_layout(tmp_path, "coco", old, new)).read("train")
    assert [scene.predicates for scene in scenes] == [expected, []]


@pytest.mark.parametrize("layout", ["psg", "inline"])
def test_records_of_one_photograph_are_merged(tmp_path, layout):
    (scene,) = open_dataset(write_layout(tmp_path, layout, "b.jpg", "a.jpg")).read("train")
    assert scene.boxes.tolist() == [*BOXES, [1, 1, 3, 3]]
    assert scene.triplets() == [("person", "on", "grass", None)]


def test_merging_counts_shared_relations_once_and_keeps_repeats_within_a_record():
    first = Scene("a", BOXES, LABELS, relations=[(0, "on", 1), (0, "on", 1)], width=9, height=9)
    second = Scene("a", BOXES[::-1], LABELS[::-1], relations=[(1, "on", 0), (0, "under", 1)])
    relations = [(0, "on", 1), (0, "on", 1), (1, "under", 0)]
    expected = Scene("a", BOXES, LABELS, relations=relations, width=9, height=9)
    assert merge_repeated_images([first, second], "psg.json", None) == [expected]
    with pytest.raises(InputError, match=r"psg.json, image 'a': its records state the sizes"):
        merge_repeated_images([first, Scene("a", width=5, height=5)], "psg.json", None)


def test_a_registered_reader_serves_the_datamodule(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "READERS", list(readers.READERS))

    @register_reader
    class Lines(Reader):
        expects = "train.txt"

        def file(self, split):
            return self.root / f"{split}.txt"

        def parse(self, file, split):
            return [Scene(x, BOXES, LABELS, [[0], [1]], [x]) for x in file.read_text().split()]

    (tmp_path / "train.txt").write_text("on in")
    assert SceneDataModule(tmp_path).vocabulary.predicates == ["in", "on"]


def test_check_summarises_vrd(shared, tmp_path, capsys):
    main(["check", str(shared / "vrd"), f"--images={tmp_path}"])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[3].startswith("test 1,000")
    assert lines[3].endswith("7,638 100 63 1,169")
    assert lines[-1] == "No problems."


def test_check_lists_every_problem_with_its_location(shapes, tmp_path, capsys):
    root = shutil.copytree(shapes, tmp_path / "data")
    train, test = read_scenes(root / "train.jsonl"), read_scenes(root / "test.jsonl")
    test[0].boxes /= 192
    test[1].width = 500
    test[4].boxes[2] += 1000
    (root / test[2].image).unlink()
    (root / test[3].image).write_bytes(b"not a picture")
    write_scenes([*test, train[0]], root / "test.jsonl")
    with (root / "val.jsonl").open("a") as file:
        file.write('{"image": "x"\n{"image": "y", "objects": [{"label": "a", "box": [5, 5, 1, 1]}]}\n')
    with pytest.raises(SystemExit, match="2"):
        main(["check", str(root)])
    printed = capsys.readouterr()
    places = [
        "val.jsonl, line 6",
        "val.jsonl, line 7",
        "train_0000.png' is also in train",
        "within about 0 to 1",
    ]
    assert all(x in printed.out for x in [*places, *(scene.image for scene in test[:4])])
    assert f"{test[4].image}': object 2 lies wholly outside" in printed.out
    assert "has 8 problems" in printed.err
    assert "holds no dataset" in capture_cli_error(main, ["check", tmp_path], capsys)
