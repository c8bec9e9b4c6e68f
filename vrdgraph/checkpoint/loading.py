"""Loading a checkpoint file that may be damaged or untrusted."""

import io
import pickle
import stat
import zipfile
from os import PathLike
from pathlib import Path
from typing import IO, Any

import torch

from vrdgraph.checkpoint.allocation import limit_parameters
from vrdgraph.checkpoint.format import ENTRY_KEY, get_entry
from vrdgraph.checkpoint.serialization import check_config_size, from_config
from vrdgraph.errors import DataNotFoundError, InputError

CheckpointSource = str | Path | IO[bytes]


def load_checkpoint(path: CheckpointSource, mmap: bool = False, weights_only: bool = True) -> dict[str, Any]:
    """Load a checkpoint onto the CPU, after verifying its checksums.

    Args:
        path: A file, a URL or an open binary file.
        mmap: Map a local file's tensors instead of copying them.
        weights_only: Accept tensors and plain data only, so that the file cannot run code.

    Returns:
        The checkpoint's contents.
    """
    source = path
    if isinstance(path, str | PathLike):
        source = _download_file(str(path)) if is_url(path) else Path(path).expanduser()
    if isinstance(source, Path) and not source.is_file():
        raise DataNotFoundError(f"The checkpoint {path} is not a file. Check the path.")
    _verify_archive(source, str(path))
    try:
        mmap = mmap and isinstance(source, Path)
        checkpoint = torch.load(source, "cpu", weights_only=weights_only, mmap=mmap)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} holds more than tensors and plain data, so loading it could run code. "
            "Use a checkpoint that vrdgraph wrote."
        ) from None
    except (RuntimeError, OSError, ValueError):
        raise InputError(f"{path} is not a checkpoint, or is damaged. Copy it again.") from None
    get_entry(checkpoint, str(path))
    return checkpoint


def load_unbuilt_model(
    path: CheckpointSource, /, weights_only: bool = True, **overrides: Any
) -> tuple[Any, dict[str, Any]]:
    """Construct a checkpoint's model, without building its layers.

    Args:
        path: As for ``load_checkpoint``.
        weights_only: As for ``load_checkpoint``.
        **overrides: Replacements for the stored constructor arguments.

    Returns:
        The model, and the checkpoint's contents for its ``restore``.
    """
    checkpoint = load_checkpoint(path, True, weights_only)  # mapped, so the optimiser's state is not copied
    try:
        check_config_size(config := checkpoint[ENTRY_KEY]["model"])
        with limit_parameters(checkpoint["state_dict"]):
            return from_config(config, **overrides), checkpoint
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def is_url(path: CheckpointSource) -> bool:
    """Distinguish remote checkpoints from local ones.

    Args:
        path: A checkpoint's location.

    Returns:
        Whether it has a URL scheme.
    """
    return "://" in str(path)


def resolve_device(map_location: Any) -> str | torch.device | int:
    """Interpret the ``map_location`` argument of ``torch.load``.

    Args:
        map_location: None, a device, or a mapping or function of devices.

    Returns:
        The device to which it sends a tensor from the CPU.
    """
    if isinstance(map_location, dict):
        return map_location.get("cpu", "cpu")
    if callable(map_location):
        storage = map_location(torch.empty(0).untyped_storage(), "cpu")
        return "cpu" if storage is None else storage.device
    return "cpu" if map_location is None else map_location


def _verify_archive(source: CheckpointSource, location: str) -> None:
    """Verify the CRC-32 of each member, which torch stores but does not check."""
    try:
        with zipfile.ZipFile(source) as archive:
            # torch does not read a member that has the directory attribute, which no checksum covers.
            members = (x for x in archive.infolist() if x.file_size)
            skipped = (x.filename for x in members if x.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY)
            damaged = archive.testzip() or next(skipped, None)
    except PermissionError:
        raise
    except Exception:  # a damaged header can raise nearly any type
        raise InputError(f"{location} is not a checkpoint, or is truncated. Copy it again.") from None
    if damaged is not None:
        raise InputError(f"{location} is damaged: the checksum of {damaged!r} is wrong. Copy it again.")
    if not isinstance(source, str | Path):
        source.seek(0)


def _download_file(url: str) -> io.BytesIO:
    import fsspec

    try:
        filesystem, name = fsspec.url_to_fs(url)
        return io.BytesIO(filesystem.cat_file(name))
    except Exception as error:  # each filesystem has its own exception types
        raise DataNotFoundError(
            f"The checkpoint {url} could not be fetched ({error!r}). Check the address and the network."
        ) from None
