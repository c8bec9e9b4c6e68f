"""Word vectors for labels, from GloVe, word2vec or Numberbatch files, through gensim."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import smart_open
from gensim import downloader
from gensim.models import KeyedVectors
from numpy.typing import NDArray

from vrdgraph.data.text import enumerate_lines
from vrdgraph.errors import DataNotFoundError, InputError
from vrdgraph.structures.names import normalize_name
from vrdgraph.utils.text import format_names

DOWNLOAD_NAME = re.compile(r"(glove|word2vec|conceptnet|fasttext)(-[a-z0-9]+)+")
HEADER = re.compile(rb"\d+ \d+")
CONCEPTNET_PREFIX = "/c/en/"
BYTE_ORDER_MARK = b"\xef\xbb\xbf"

Vectors = dict[str, NDArray[np.float32]]


def load_word_vectors(source: str | Path, labels: Sequence[str]) -> NDArray[np.float32]:
    """Look up word vectors. A phrase that the source lacks is the mean of its known words.

    Args:
        source: A text or binary file, gzipped or not, or one of gensim's download names, such as
            ``glove-wiki-gigaword-300``.
        labels: The names to look up. One with no known word is an error.

    Returns:
        ``[len(labels), D]`` vectors.
    """
    path = _locate_file(str(source))
    words = [re.split(r"[\s_-]+", normalize_name(label)) for label in labels]
    required_tokens = {key for parts in words for key in (*parts, "_".join(parts), "-".join(parts))}
    try:
        vectors = _read_vectors(path, required_tokens)
    except InputError:
        raise
    except (ValueError, EOFError, OSError) as error:
        raise InputError(
            f"{path} cannot be read as word vectors ({error}). It must be a whole file in word2vec's binary "
            "format, or UTF-8 text with a word and its numbers on each line, separated by spaces."
        ) from None

    rows, missing = [], []
    for label, parts in zip(labels, words, strict=True):
        phrases = [key for key in ("_".join(parts), "-".join(parts)) if key in vectors]
        if known := phrases[:1] or [word for word in parts if word in vectors]:
            rows.append(np.mean([vectors[key] for key in known], axis=0))
        else:
            missing.append(label)
    if missing:
        raise InputError(
            f"{source} has no vector for {format_names(missing)}. Add or rename them, use other vectors, "
            "or leave word_vectors out to learn all embeddings."
        )
    return np.stack(rows)


def _locate_file(source: str) -> Path:
    if (path := Path(source).expanduser()).is_file():
        return path
    if not DOWNLOAD_NAME.fullmatch(source):
        raise DataNotFoundError(
            f"The word vectors {source} are not a file. Give a path, or a name to download: "
            "glove-wiki-gigaword-300, word2vec-google-news-300 or conceptnet-numberbatch-17-06-300."
        )
    try:
        return Path(downloader.load(source, return_path=True))
    except (OSError, ValueError) as error:
        raise DataNotFoundError(
            f"The word vectors {source} could not be downloaded ({error}). "
            "Check the name and the network, or fetch the file yourself and give its path."
        ) from None


def _read_vectors(path: Path, required_tokens: set[str]) -> Vectors:
    with smart_open.open(path, "rb") as file:
        first, sample = file.readline(4096).removeprefix(BYTE_ORDER_MARK).strip(), file.read(4096)
    has_header = bool(HEADER.fullmatch(first))
    # Text has no control bytes. The suffix is unreliable: gensim's binary word2vec is a plain ".gz".
    if has_header and re.search(rb"[\x00-\x08\x0e-\x1f]", sample):
        loaded = KeyedVectors.load_word2vec_format(path, binary=True, unicode_errors="replace")
    else:
        loaded = _read_text(path, required_tokens, int(first.split()[1]) if has_header else None)

    vectors: Vectors = {}
    for token in loaded.index_to_key:
        # word2vec has both "Apple" and "apple": prefer the lower-case one, or else the first.
        if (key := _normalize_token(token)) in required_tokens and (
            key not in vectors or token.endswith(key)
        ):
            vectors[key] = loaded[token]
            if not np.isfinite(vectors[key]).all():
                raise ValueError(f"the vector of {token!r} is not finite")
    return vectors


def _read_text(path: Path, required_tokens: set[str], size: int | None) -> KeyedVectors:
    """Pass only the required lines to gensim: parsing all takes a hundred times as long."""
    lines = []
    with smart_open.open(path, encoding="utf-8-sig") as file:
        for number, line in islice(enumerate_lines(file, path), size is not None, None):  # after any header
            size = size or len(line.split()) - 1
            if _normalize_token(line.split(maxsplit=1)[0]) not in required_tokens:
                continue
            fields = line.split()
            if len(fields) > size + 1 and not re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", fields[1]):
                continue  # a token with spaces, as GloVe 840B has, that starts with a required word
            if len(fields) != size + 1:
                raise ValueError(f"line {number} has {len(fields) - 1} numbers, not {size}")
            lines.append(" ".join(fields) + "\n")
    if not size:
        raise ValueError("it has no vectors")
    with TemporaryDirectory() as directory:
        excerpt = Path(directory, "excerpt.txt")
        excerpt.write_text(f"{len(lines)} {size}\n" + "".join(lines), encoding="utf-8")
        return KeyedVectors.load_word2vec_format(excerpt)


def _normalize_token(token: str | None) -> str:
    # gensim leaves None in place of a repeated token.
    return normalize_name(token.removeprefix(CONCEPTNET_PREFIX)) if token else ""
