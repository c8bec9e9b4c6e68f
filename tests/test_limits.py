"""Input past a limit is refused quickly. It runs in one process whose memory and time are capped."""

import json
import struct
import subprocess
import sys
import zlib

import pytest
import torch

from tests.helpers import fit
from vrdgraph import InputError, RelationModel, Scene, SceneDataModule, limits, write_scenes

RUN_WITH_MEMORY_LIMIT = """
import json, resource, sys, time
from vrdgraph import InputError, RelationModel, read_scenes
from vrdgraph.data import load_word_vectors, open_dataset
from vrdgraph.data.images import load_image

model = RelationModel.load_from_checkpoint("model.ckpt")
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
results = {}
for name, code in json.loads(sys.argv[1]).items():
    start = time.process_time()
    try:
        eval(code)
    except InputError as error:
        results[name] = str(error), time.process_time() - start
print(json.dumps(results))
"""
CASES = {
    "objects": (
        "model.predict('x', [[0, 0, 5, 5]] * 50_000, ['star'] * 50_000)",
        "50,000 objects exceed the limit of 1,000",
    ),
    "line": ("read_scenes('endless.txt')", "line 1: it exceeds the limit of 33,554,432 characters"),
    "line of vectors": ("load_word_vectors('endless.txt', ['a'])", "line 1: it exceeds the limit"),
    "nesting": ("read_scenes('deep.jsonl')", "line 1: its nesting exceeds the limit"),
    "nesting in a dataset": ("open_dataset('.').read('train')", "its nesting exceeds the limit"),
    "pixels": ("load_image('huge.png')", "exceeds the limit of 178 million pixels"),
    "arguments": ("RelationModel.load_from_checkpoint('wide.ckpt')", "exceed the limit of 1,000,000 values"),
}


@pytest.fixture(scope="module")
def errors(shapes, tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    fit(RelationModel(), SceneDataModule(shapes)).save_checkpoint(directory / "model.ckpt")
    with (directory / "endless.txt").open("wb") as file:
        file.truncate(2**32)  # sparse, so it uses no disk space
    deep = "[" * 10**6 + "]" * 10**6
    (directory / "deep.jsonl").write_text(f'{{"image": "x", "objects": [], "note": {deep}}}')
    (directory / "relationships.json").write_text(deep)
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 50_000, 50_000, 8, 2, 0, 0, 0), b"IDAT"]
    body = b"".join(struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in chunks)
    (directory / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    contents, repeated = torch.load(directory / "model.ckpt"), []
    for _ in range(60):
        repeated = [repeated, repeated]
    contents["vrdgraph"]["model"]["init_args"]["features"] = repeated
    torch.save(contents, directory / "wide.ckpt")
    cases = json.dumps({name: code for name, (code, _) in CASES.items()})
    return json.loads(
        subprocess.check_output(
            [sys.executable, "-c", RUN_WITH_MEMORY_LIMIT, cases], cwd=directory, timeout=120
        )
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as Linux does")
@pytest.mark.parametrize("name", CASES)
def test_the_error_is_fast_and_names_the_limit(errors, name):
    message, seconds = errors[name]
    assert CASES[name][1] in message
    assert seconds < 3


def test_too_many_objects_stop_a_run_at_its_start(tmp_path):
    scene = Scene("crowd", [[0, 0, 5, 5]] * 1001, ["a"] * 1001, [[0], [1]], ["on"])
    write_scenes([scene], tmp_path / "train.jsonl")
    with pytest.raises(InputError, match="'crowd': its 1,001 objects"):
        SceneDataModule(tmp_path).loader("train")


def test_no_line_is_written_that_could_not_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", 100)
    with pytest.raises(InputError, match="Keep fewer relations"):
        write_scenes([Scene("x" * 100)], tmp_path / "a.jsonl")
