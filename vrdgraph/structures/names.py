"""Normalising names and mapping them to ids."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

NamedTriplet = tuple[str, str, str]


@lru_cache(maxsize=1 << 16)
def normalize_name(name: str) -> str:
    """Compute the key by which labels and predicates are matched.

    Args:
        name: A label or a predicate.

    Returns:
        The name in case-folded NFC form, without extra whitespace.
    """
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def normalize_image_name(name: str) -> str:
    """Compute the key by which images are matched, whichever operating system wrote their names.

    Args:
        name: A scene's ``image``.

    Returns:
        The name in NFC form, with forward slashes.
    """
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


class Names:
    """Maps names to consecutive ids, in order of first appearance.

    Args:
        names: The initial names.

    Attributes:
        spellings: For each id, the first spelling of its name.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.spellings: list[str] = []
        self._ids: dict[str, int] = {}
        self.get_ids(names)

    def get_ids(self, names: Iterable[str]) -> list[int]:
        """Look up names, and add those that are new.

        Args:
            names: Names in any spelling.

        Returns:
            The id of each.
        """
        ids = []
        for name in names:
            ids.append(self._ids.setdefault(normalize_name(name), len(self._ids)))
            if ids[-1] == len(self.spellings):
                self.spellings.append(" ".join(name.split()))
        return ids
