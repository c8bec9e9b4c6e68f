"""Error handling and options that both commands share."""

import argparse
import importlib
import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vrdgraph.errors import InputError

# Warnings from the libraries about their own internals, or about intended behaviour.
IGNORED_WARNINGS = (
    r".*torch\.jit\.script",
    r".*LeafSpec",
    r".*could be decompression bomb",
    r".*does not have many workers",
    r".*smaller than the logging interval",
    r"Be aware that when using `ckpt_path`",
    r"The dirpath has changed",
    r"Total length of `list` across ranks is zero",
    r"\s*(By default only one Jsonargparse|.* was deprecated in v4\.)",
)


@contextmanager
def handle_errors() -> Iterator[None]:
    """Print warnings as one line, and exit on bad input with its message and status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may have letters that the console lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    original_formatter = warnings.formatwarning
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        with warnings.catch_warnings():
            for message in IGNORED_WARNINGS:
                warnings.filterwarnings("ignore", message)
            yield
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    finally:
        warnings.formatwarning = original_formatter


def add_import_option(parser: argparse.ArgumentParser) -> None:
    """Add ``--import``.

    Args:
        parser: A command's parser.
    """
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this module first, for your own parts or readers",
    )


def import_modules(names: list[str]) -> None:
    """Import the user's modules, which may be in the working directory.

    Args:
        names: Dotted module names.
    """
    if names:
        sys.path.append(str(Path.cwd()))
    for name in names:
        try:
            importlib.import_module(name)
        except (ModuleNotFoundError, TypeError) as error:
            raise InputError(
                f"--import {name}: {error}. Give a dotted name, without .py, of a module that is "
                "installed or in the current directory."
            ) from None
