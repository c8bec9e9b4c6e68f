"""``download=True``, against a server on this machine."""

import hashlib
import json
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from tests.helpers import TINY, fit
from vrdgraph import CDDN, InputError, RelationModel, SceneDataModule
from vrdgraph.data import download

ENDS = {"subject": {"category": 0, "bbox": [0, 9, 0, 9]}, "object": {"category": 1, "bbox": [5, 19, 5, 19]}}
FILES = {
    "objects.json": ["cat", "mat"],
    "predicates.json": ["on"],
    "annotations_test.json": {"b.jpg": [{**ENDS, "predicate": 0}]},
    "annotations_train.json": {"a.jpg": [{**ENDS, "predicate": 0}]},
}


@pytest.fixture
def http_server(tmp_path, monkeypatch):
    """The server's directory, and the paths that it was asked for."""
    (directory := tmp_path / "served").mkdir()
    for name, contents in FILES.items():
        (directory / name).write_text(json.dumps(contents))
    Image.new("RGB", (20, 20)).save(directory / "x.jpg")
    with zipfile.ZipFile(directory / "images.zip", "w") as archive:
        for name in ("sg_dataset/sg_train_images/a.jpg", "sg_dataset/sg_test_images/b.jpg", "../../out.jpg"):
            archive.writestr(name, (directory / "x.jpg").read_bytes())
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "ANNOTATIONS_URL", url)
        monkeypatch.setattr(download, "IMAGES_URL", f"{url}images.zip")
        monkeypatch.setattr(download, "SHA256", {name: compute_sha256(directory / name) for name in FILES})
        yield directory, requested_paths
        server.shutdown()


def compute_sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_checksums_are_those_of_the_real_files(shared):
    assert {name: compute_sha256(shared / "vrd" / name) for name in FILES} == download.SHA256


def test_each_file_is_fetched_once_and_images_only_for_pixels(http_server, tmp_path):
    root, (_, requested_paths) = tmp_path / "data" / "vrd", http_server
    fit(RelationModel(), SceneDataModule(root, download=True))
    assert sorted(requested_paths) == sorted(f"/{name}" for name in FILES)
    for _ in range(2):
        fit(CDDN(**TINY), SceneDataModule(root, download=True))
    assert requested_paths[4:] == ["/images.zip"]
    assert {x.name for x in root.iterdir()} == {*FILES, "sg_train_images", "sg_test_images"}
    assert not list(tmp_path.rglob("out.jpg"))


@pytest.mark.parametrize("harm", [lambda x: x.unlink(), lambda x: x.write_bytes(x.read_bytes()[:-9])])
def test_a_failed_download_leaves_no_file_and_names_the_remedy(http_server, tmp_path, harm):
    root, (directory, _) = tmp_path / "data" / "vrd", http_server
    whole = (directory / "annotations_train.json").read_bytes()
    harm(directory / "annotations_train.json")
    with pytest.raises(InputError, match=f"manually, and put them in {root}"):
        SceneDataModule(root, download=True).scenes("train")
    assert not (tmp_path / "data").exists()

    (directory / "annotations_train.json").write_bytes(whole)
    harm(directory / "images.zip")
    with pytest.raises(InputError, match="Fetch sg_train_images and sg_test_images from the copy") as error:
        fit(CDDN(**TINY), SceneDataModule(root, download=True))
    assert download.IMAGES_URL not in str(error.value)
    assert {x.name for x in root.iterdir()} == set(FILES)
