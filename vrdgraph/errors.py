"""Errors that the user can fix. Each message names the location and the remedy."""


class InputError(ValueError):
    """A file, argument or combination of parts that cannot be used as given."""


class DataNotFoundError(InputError, FileNotFoundError):
    """A dataset, image, vector file or checkpoint does not exist at the given location."""


class MismatchError(InputError):
    """Scenes that are valid, but cannot be matched with the truth. The caller knows which files they are."""


def require_one_of(argument: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise an ``InputError`` unless ``value`` is among ``choices``.

    Args:
        argument: The argument's name, for the message.
        value: Its value.
        choices: The valid values.
    """
    if value not in choices:
        raise InputError(f"{argument} must be one of {', '.join(choices)}; got {value!r}.")
