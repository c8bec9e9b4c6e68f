"""Word vectors for any label, from a sentence encoder on the Hugging Face Hub."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vrdgraph.data.text import read_json
from vrdgraph.errors import DataNotFoundError, require_one_of
from vrdgraph.structures.names import normalize_name
from vrdgraph.utils.imports import import_optional

HUB_NAME = re.compile(r"[\w-]+/[\w.-]+")
VECTOR_FILES = (".txt", ".bin", ".gz", ".vec", ".bz2", ".zip")
# The modes of sentence-transformers, in the order in which it concatenates them. Each maps [T, D] to [D].
POOLING: dict[str, Callable[[Tensor], Tensor]] = {
    "cls": lambda x: x[0],
    "max": lambda x: x.amax(dim=0),
    "mean": lambda x: x.mean(dim=0),
    "mean_sqrt_len_tokens": lambda x: x.sum(dim=0) / len(x) ** 0.5,
    "weightedmean": lambda x: (weights := torch.arange(1.0, len(x) + 1)) @ x / weights.sum(),
    "lasttoken": lambda x: x[-1],
}
REMEDY = "Use the files that were published with the text encoder."


def find_encoder(source: str | Path) -> str | None:
    """Interpret the ``word_vectors`` argument as a text encoder.

    Args:
        source: Its value.

    Returns:
        The Hub name or the absolute directory, or None if it is not a model.
    """
    path = Path(source).expanduser()
    if path.exists():
        return str(path.resolve()) if (path / "config.json").is_file() else None
    return str(source) if HUB_NAME.fullmatch(str(source)) and path.suffix not in VECTOR_FILES else None


def encode_labels(encoder: str, labels: Sequence[str], pooling: str | None = None) -> NDArray[np.float32]:
    """Compute the labels' vectors.

    Args:
        encoder: A Hub name or a directory.
        labels: ``C`` names.
        pooling: Keys of ``POOLING``, joined by ``+``. By default, the encoder's own setting.

    Returns:
        ``[C, D]`` vectors.
    """
    pooling = pooling or read_pooling(encoder)
    for mode in pooling.split("+"):
        require_one_of(f"The pooling of {encoder}", mode, tuple(POOLING))
    return np.stack(
        [_encode_text(encoder, normalize_name(label).replace("_", " "), pooling) for label in labels]
    )


@cache
def read_pooling(encoder: str) -> str:
    """Read an encoder's pooling from its sentence-transformers files.

    Args:
        encoder: A Hub name or a directory.

    Returns:
        The ``pooling`` argument of ``encode_labels``; ``mean`` if there are no such files.
    """
    _load_encoder(encoder)  # raises for an invalid name
    for module in _read_config(encoder, "modules.json", list[dict[str, Any]]) or ():
        if str(module.get("type")).endswith("Pooling"):
            config = _read_config(encoder, f"{module.get('path')}/config.json", dict[str, Any]) or {}
            # Older files have a flag for each mode, such as pooling_mode_cls_token.
            flags = " ".join(key for key, value in config.items() if value)
            enabled = [mode for mode in POOLING if re.search(rf"pooling_mode_{mode}(_tokens?)?\b", flags)]
            modes = config.get("pooling_mode") or enabled or "mean"
            return modes if isinstance(modes, str) else "+".join(modes)
    return "mean"


def _read_config(encoder: str, name: str, schema: Any) -> Any:
    """A JSON file of the encoder, or None if it has no such file."""
    from transformers.utils import cached_file

    try:
        path = cached_file(encoder, name, _raise_exceptions_for_missing_entries=False)
    except OSError:
        raise DataNotFoundError(f"{name} of {encoder} could not be fetched. Check the network.") from None
    return path and read_json(Path(path), schema, REMEDY)


@cache
def _encode_text(encoder: str, text: str, pooling: str) -> NDArray[np.float32]:
    tokenizer, network = _load_encoder(encoder)
    with torch.inference_mode(), torch.autocast("cpu", enabled=False):
        tokens = tokenizer(text, truncation=True, return_tensors="pt")
        outputs = network(**tokens).last_hidden_state[0].float()
        return torch.cat([POOLING[mode](outputs) for mode in pooling.split("+")]).numpy()


@cache
def _load_encoder(encoder: str) -> tuple[Any, Any]:
    transformers = import_optional("transformers", "hf", "A text encoder")
    try:
        # A checkpoint may name the encoder, so nothing that can hold code is read.
        with torch.random.fork_rng(devices=[]):
            return (
                transformers.AutoTokenizer.from_pretrained(encoder, trust_remote_code=False),
                transformers.AutoModel.from_pretrained(
                    encoder, trust_remote_code=False, use_safetensors=True, attn_implementation="eager"
                ).eval(),
            )
    except (OSError, ValueError) as error:
        raise DataNotFoundError(
            f"{encoder} is not a file of word vectors, and could not be loaded as a text encoder "
            f"({str(error).splitlines()[0]}). Check the name and the network."
        ) from None
