import gzip
import struct

import numpy as np
import pytest
from gensim import downloader
from gensim.models import KeyedVectors

from vrdgraph import InputError
from vrdgraph.data import load_word_vectors, open_dataset

VECTORS = {
    "Dog": (9, 9),
    "dog": (1, 2),
    "traffic": (2, 0),
    "light": (0, 4),
    "hot_dog": (5, 5),
    "Café": (7, -8),
}
LABELS, EXPECTED = (
    ["DOG", "traffic light", "hot  dog", "café", "the light"],
    [[1, 2], [1, 2], [5, 5], [7, -8], [0, 4]],
)
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in VECTORS.items())
BINARY = b"6 2\n" + b"".join(
    f"{word} ".encode() + struct.pack("<2f", *v) + b"\n" for word, v in VECTORS.items()
)
FILES = {
    "glove.txt": GLOVE.encode(),
    "glove.840B.txt": f", 0 0\n. . . 1 1\ndog name@domain.com 3 3\n{GLOVE}\n".encode(),
    "windows.txt": f"\ufeff6 2\n{GLOVE}\n".replace("\n", " \r\n").encode(),
    "numberbatch.txt.gz": gzip.compress(
        ("7 2\n/c/de/dog 0 0\n" + "".join(f"/c/en/{line}\n" for line in GLOVE.splitlines())).encode()
    ),
    "word2vec.bin": BINARY,
    "word2vec.gz": gzip.compress(BINARY),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_vectors(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert load_word_vectors(tmp_path / name, LABELS).tolist() == EXPECTED


def test_a_download_name_goes_to_gensim(tmp_path, monkeypatch):
    (path := tmp_path / "word2vec-google-news-300.gz").write_bytes(FILES["word2vec.gz"])
    monkeypatch.setattr(downloader, "load", lambda name, return_path: str(tmp_path / f"{name}.gz"))
    assert load_word_vectors(path.stem, LABELS).tolist() == EXPECTED
    with pytest.raises(FileNotFoundError, match="not a file"):
        load_word_vectors("glove.6B.300d.txt", LABELS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat 1 2\n", "no vector for 'dog'"),
        (b"cat 1 2\ndog 1\n", "line 2 has 1 numbers, not 2"),
        (b"dog nan 2\n", "not finite"),
        (BINARY[:30], "cannot be read as word vectors"),
        (b"", "no vectors"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_word_vectors(tmp_path / "vectors", ["dog"])


@pytest.mark.parametrize(
    ("name", "binary"), [("glove.6B.300d.vrd.txt", False), ("word2vec.news.300d.labels.bin", True)]
)
def test_real_files_agree_with_plain_gensim(shared, name, binary):
    labels = sorted({label for scene in open_dataset(shared / "vrd").read("test") for label in scene.labels})
    path = shared / "vectors" / name
    whole = KeyedVectors.load_word2vec_format(path, binary=binary, no_header=not binary)
    expected = [
        whole[key] if (key := x.replace(" ", "_")) in whole else whole[x.split()].mean(0) for x in labels
    ]
    np.testing.assert_allclose(load_word_vectors(path, labels), expected, rtol=1e-6)
