"""Detecting scores and relations that a scene file holds under other keys than the standard ones."""

import json
import re
from typing import Any

SCORE_KEY = re.compile(r"score|conf(?!ig)|prob(?!lem)|logit|likelihood|certainty|rank", re.IGNORECASE)
RELATION_KEY = re.compile(r"rel|pred|triple|edge|pair", re.IGNORECASE)
STANDARD_KEYS = {"image", "objects", "relations", "label", "box", "subject", "predicate", "object", "score"}


def find_ignored_keys(line: str) -> dict[str, str]:
    """Find the unknown keys that probably replace absent standard ones.

    Args:
        line: A valid line of a scene file.

    Returns:
        For each of ``relations``, ``relations[].score`` and ``objects[].score`` that is absent, an unknown
        key that seems to hold it, if there is one.
    """
    record = json.loads(line)
    lists = {key: value for key, value in _get_unknown_items(record) if isinstance(value, list) and value}
    candidates = {}
    if not record.get("relations"):
        candidates["relations"] = [key for key, value in lists.items() if _is_relation_list(key, value)]
    for group in ("objects", "relations"):
        items = record.get(group) or []
        unscored = [item for item in items if item.get("score") is None]
        keys = [key for item in unscored for key, value in _get_unknown_items(item) if _is_score(key, value)]
        if unscored:  # the scores may be a parallel list
            keys += [
                key for key, value in lists.items() if len(value) == len(items) and SCORE_KEY.search(key)
            ]
        candidates[f"{group}[].score"] = keys
    return {standard: keys[0] for standard, keys in candidates.items() if keys}


def _get_unknown_items(record: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, value) for key, value in record.items() if key not in STANDARD_KEYS and value is not None]


def _is_relation_list(key: str, rows: list[Any]) -> bool:
    has_relation_keys = isinstance(rows[0], dict) and any(map(RELATION_KEY.search, rows[0]))
    return has_relation_keys or bool(RELATION_KEY.search(key))


def _is_score(key: str, value: Any) -> bool:
    return bool(SCORE_KEY.search(key)) or (isinstance(value, float) and 0 < value < 1)
