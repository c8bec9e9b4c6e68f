"""Opening the text files that users supply."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

import msgspec

from vrdgraph import limits
from vrdgraph.data.problems import NESTING_MESSAGE
from vrdgraph.errors import DataNotFoundError, InputError

T = TypeVar("T")


class UniqueKey:
    """A key of a JSON object that is unequal to every other, so that a repeated key is not overwritten."""

    def __init__(self, text: str) -> None:
        self.text = text


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file, with or without a byte-order mark.

    Args:
        path: The file.

    Yields:
        The open file. A decoding error in the block becomes an ``InputError``.
    """
    if not path.exists() or path.is_dir():
        raise DataNotFoundError(f"{path} is not a file. Check the path.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None


def enumerate_lines(file: TextIO, path: str | Path) -> Iterator[tuple[int, str]]:
    """Iterate over the lines that are not blank. An overlong line is refused before it is read whole.

    Args:
        file: An open file.
        path: Its path, for error messages.

    Yields:
        The line number, from 1, and the line.
    """
    for number, line in enumerate(iter(partial(file.readline, limits.MAX_LINE_LENGTH + 1), ""), start=1):
        if len(line) > limits.MAX_LINE_LENGTH:
            raise InputError(
                f"{path}, line {number}: it exceeds the limit of {limits.MAX_LINE_LENGTH:,} characters. "
                "Put each record on a line of its own."
            )
        if not line.isspace():
            yield number, line


def read_json(path: Path, schema: type[T], remedy: str) -> T:
    """Read and validate a JSON file.

    Args:
        path: The file.
        schema: The type of its contents.
        remedy: The advice for contents that do not match it.

    Returns:
        The contents.
    """
    with open_text(path) as file:
        try:
            return msgspec.json.decode(file.read(), type=schema, strict=False, dec_hook=operator.call)
        except RecursionError:
            raise InputError(f"{path}: {NESTING_MESSAGE}") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: {error}. {remedy}") from None
