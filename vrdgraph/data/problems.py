"""Reporting an invalid record with its location: by raising, or by collecting all messages."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from vrdgraph.errors import InputError

Problems = list[str] | None  # a list collects the messages; None raises the first
NESTING_MESSAGE = "its nesting exceeds the limit of about 1,000 levels. Remove the nested value."


def report_problem(message: str, problems: Problems) -> None:
    """Raise or collect one error.

    Args:
        message: The location, the cause and the remedy.
        problems: Collects the message if it is a list. Otherwise an ``InputError`` is raised.
    """
    if problems is None:
        raise InputError(message) from None
    problems.append(message)


@contextmanager
def catch_problems(
    location: str, problems: Problems, remedy: str = "Correct or remove it."
) -> Iterator[None]:
    """Report the errors of reading one record.

    Args:
        location: The record's location, which is put before each message.
        problems: As for ``report_problem``.
        remedy: The advice for a record that does not match the format's schema.
    """
    try:
        yield
    except RecursionError:
        report_problem(f"{location}: {NESTING_MESSAGE}", problems)
    except (InputError, msgspec.DecodeError, OverflowError) as error:
        advice = "" if isinstance(error, InputError) else f". {remedy}"
        report_problem(f"{location}: {error}{advice}", problems)
