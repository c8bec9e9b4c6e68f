import random

import pytest

from tests.helpers import make_random_scenes
from vrdgraph import InputError, Scene, read_scenes, write_scenes

LINE = (
    '{"image": "é.jpg", "width": 640, "height": 480.0, "note": {"a": 1}, "objects": [{"label": "person", '
    '"box": [12, 30, 200, 410.5], "score": 0.98}, {"label": "馬", "box": [-5, 180, 720, 470]}], '
    '"relations": [{"subject": 0, "predicate": "ride", "object": 1, "score": 0.71}]}'
)
SCENE = Scene(
    "é.jpg",
    [[12, 30, 200, 410.5], [-5, 180, 720, 470]],
    ["person", "馬"],
    [[0], [1]],
    ["ride"],
    object_scores=[0.98, 1],
    relation_scores=[0.71],
    width=640,
    height=480,
)


@pytest.mark.parametrize("form", ["{}", "\ufeff{}\r\n", "\n  \n{}\n\n"])
def test_reads_lines_with_any_common_encoding_and_spacing(tmp_path, form):
    (path := tmp_path / "a.jsonl").write_bytes(form.format(LINE).encode())
    assert read_scenes(path) == [SCENE]


def test_round_trip(tmp_path):
    scenes = [SCENE, *make_random_scenes(0, scored=True), Scene("line\u2028break\n")]
    write_scenes(scenes, tmp_path / "new" / "a.jsonl")
    assert read_scenes(tmp_path / "new" / "a.jsonl") == scenes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE[:50], "truncated"),
        (LINE, "also on line 1"),
        (LINE.replace("0.71", "NaN"), "without NaN"),
        (LINE.replace('"object": 1', '"object": 2'), "relation 0 joins objects 0 and 2"),
        (LINE.replace(", 410.5", ""), r"length 4.*objects\[0\].box"),
        (LINE.replace('"objects"', '"things"'), "missing required field `objects`"),
        (LINE.replace('{"a": 1}', "[" * 100_000), "nesting exceeds the limit"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (path := tmp_path / "a.jsonl").write_text(f"{LINE}\n\n{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match=f"a.jsonl, line 3: .*{message}"):
        read_scenes(path)


def test_another_encoding_and_a_missing_file_are_named(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(LINE, encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_scenes(path)
    with pytest.raises(FileNotFoundError, match=r"b\.jsonl is not a file"):
        read_scenes(tmp_path / "b.jsonl")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def yield_then_interrupt():
        yield Scene("new")
        raise KeyboardInterrupt

    write_scenes([SCENE], path := tmp_path / "a.jsonl")
    with pytest.raises(KeyboardInterrupt):
        write_scenes(yield_then_interrupt(), path)
    assert read_scenes(path) == [SCENE]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("seed", range(5))
def test_any_names_and_numbers_survive_the_round_trip(tmp_path, seed):
    rng = random.Random(seed)

    def sample_names(count):
        return [
            "x" + "".join(rng.choices('aÉß馬😀"\\/$<,= \t\r\n\x00\u2028\ufeff', k=6)) for _ in range(count)
        ]

    def sample_numbers(count):
        return [rng.uniform(-1, 1) * 10 ** rng.randint(-300, 300) for _ in range(count)]

    scenes = [
        Scene(
            f"{i}{sample_names(1)[0]}",
            [sorted([5, *sample_numbers(3)]) for _ in range(n)],
            sample_names(n),
            [rng.choices(range(n), k=n) for _ in range(2)],
            sample_names(n),
            object_scores=sample_numbers(n),
            relation_scores=rng.choice([None, sample_numbers(n)]),
        )
        for i, n in enumerate(rng.choices(range(5), k=10))
    ]
    write_scenes(scenes, tmp_path / "a.jsonl")
    assert read_scenes(tmp_path / "a.jsonl") == scenes


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ([0.1, 0.2, 0.6, 1.02], "Multiply them by the image's size"),
        ([300, 200, 50, 80], "x, y, width, height"),
    ],
)
def test_boxes_in_another_convention_are_refused(tmp_path, box, message):
    (tmp_path / "a.jsonl").write_text(f'{{"image": "a", "objects": [{{"label": "b", "box": {box}}}]}}')
    with pytest.raises(InputError, match=f"line 1: image 'a': .*{message}"):
        read_scenes(tmp_path / "a.jsonl")
