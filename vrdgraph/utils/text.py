"""Formatting names and tables for messages and terminals."""

import re
from collections.abc import Sequence


def format_names(names: Sequence[str], limit: int = 10) -> str:
    """Quote names for a message.

    Args:
        names: The names.
        limit: How many to show. The others are counted.

    Returns:
        Text such as ``'cat', 'dog' and 3 more``.
    """
    remainder = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + remainder


def escape_control_characters(text: str) -> str:
    """Make a user's text safe to print, so that it cannot contain terminal escape sequences.

    Args:
        text: Any text.

    Returns:
        The text with each control character replaced by its Python escape.
    """
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out a text table whose first column is left-aligned and whose others are right-aligned.

    Args:
        header: The column titles, which may have several lines.
        rows: The cells, already formatted.

    Returns:
        The table, with a rule under the header.
    """
    from tabulate import tabulate

    alignments = ["left", *["right"] * (len(header) - 1)] if rows else None
    return tabulate(rows, header, disable_numparse=bool(rows), colalign=alignments)
