"""Atomic file writes."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from vrdgraph.errors import InputError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Replace ``path`` by a temporary file if the block succeeds, and leave it unchanged otherwise.

    Args:
        path: The destination. Its directory is created, and a symbolic link is followed.

    Yields:
        The temporary file to write.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write to.")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        yield temporary_path
        with temporary_path.open("ab") as file:  # without fsync, a power failure could leave an empty file
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not is_disk_full or error.filename not in (None, str(temporary_path)):  # or from a nested write
            raise
        message = f"{error.strerror}. Free some space, or write to another disk"
        raise OSError(error.errno, message, str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)
