"""Which existing files a command may replace."""

from collections.abc import Callable, Iterable
from pathlib import Path

from vrdgraph.errors import InputError


def check_output(
    path: Path,
    inputs: Iterable[Path],
    overwrite: bool,
    kind: str = "",
    is_own_kind: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Raise an ``InputError`` if writing ``path`` would lose data.

    Args:
        path: The output.
        inputs: The files that the command reads. They are never replaced.
        overwrite: Whether any other file may be replaced.
        kind: What the command writes, for the message.
        is_own_kind: Whether an existing file is an earlier output, which may always be replaced.
    """
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write to.")
    if any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{path} is also an input. Name another output.")
    if not (overwrite or path.stat().st_size == 0 or is_own_kind(path)):
        reason = f", and is not {kind}" if kind else ""
        raise InputError(f"{path} exists{reason}. Name another output, or add --overwrite to replace it.")
