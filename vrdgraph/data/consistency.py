"""Checks that predictions or detections follow the conventions of the truth that they are matched with."""

import re
from collections.abc import Iterable

from vrdgraph.errors import MismatchError
from vrdgraph.structures.names import normalize_name
from vrdgraph.structures.scene import Scene
from vrdgraph.utils.text import format_names

CLASS_ID = re.compile(r"((label|class|cls|category|id|rel|pred(icate)?)[_ -]?)?\d+(\.0)?|/m/\w+")
MIN_DISJOINT_NAMES = 5  # with fewer on either side, having none in common can be an ordinary miss


def check_names(
    names: Iterable[str], expected: Iterable[str], kind: str, allow_disjoint: bool = False
) -> None:
    """Refuse names that can never match because they follow another convention.

    Args:
        names: All labels or all predicates of one side.
        expected: Those of the truth.
        kind: What ``names`` are, for messages, such as "predicted labels".
        allow_disjoint: Whether the two sides may have no name in common.
    """
    given, known = set(map(normalize_name, names)), set(map(normalize_name, expected))
    # A dataset may use two spellings as two classes, so only a spelling that replaces another counts.
    unused = {_remove_separators(name): name for name in sorted(known - given)}
    for name in sorted(given - known):
        if other := unused.get(_remove_separators(name)):
            raise MismatchError(f"the {kind} have {name!r} where the truth has {other!r}. Use one spelling.")
    if given and known and given.isdisjoint(known):
        has_ids = are_class_ids(given) != are_class_ids(known)
        if has_ids or (not allow_disjoint and min(len(given), len(known)) >= MIN_DISJOINT_NAMES):
            remedy = "Replace the class ids by names" if has_ids else "Use the truth's names"
            raise MismatchError(
                f"none of the {kind} ({format_names(sorted(given), 3)}) is among the truth's "
                f"({format_names(sorted(known), 3)}). {remedy}."
            )


def are_class_ids(names: Iterable[str]) -> bool:
    """Detect numeric labels.

    Args:
        names: Labels or predicates.

    Returns:
        Whether all look like ids, such as ``17`` or ``LABEL_17``.
    """
    return all(CLASS_ID.fullmatch(normalize_name(name)) for name in names)


def check_size(scene: Scene, width: int, height: int) -> None:
    """Raise a ``MismatchError`` if a scene states another image size than its truth.

    Args:
        scene: A prediction, or detections.
        width: The truth's; 0 if unknown.
        height: The truth's; 0 if unknown.
    """
    if (width and scene.width not in (None, width)) or (height and scene.height not in (None, height)):
        raise MismatchError(
            f"image {scene.image!r} is stated as {scene.width} x {scene.height}, but its truth as "
            f"{width} x {height}. Rescale the boxes and the size to the truth's."
        )


def _remove_separators(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name)
