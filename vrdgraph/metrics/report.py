"""Formatting metrics as text tables and as JSON."""

import math
from collections.abc import Mapping

from vrdgraph.utils.text import escape_control_characters, format_table

Metrics = Mapping[str, float]
CELL_WIDTH = 8


def format_metrics(title: str, columns: Mapping[str, Metrics]) -> str:
    """Format the overall metrics in percent.

    Args:
        title: The first line.
        columns: The metrics of each model, by name.

    Returns:
        A table with a row for each kind of recall, and a column for each model and K.
    """
    keys = [key.split("@") for key in next(iter(columns.values())) if "/" not in key]
    kinds, ks = (list(dict.fromkeys(part)) for part in zip(*keys, strict=True))
    rows = {kind: [[metrics[f"{kind}@{k}"] for k in ks] for metrics in columns.values()] for kind in kinds}
    return _format_groups(title, list(columns), ks, rows)


def format_predicate_metrics(metrics: Metrics) -> str:
    """Format the per-predicate recalls in percent.

    Args:
        metrics: The result of scoring with ``per_predicate=True``.

    Returns:
        A table with a row for each predicate.
    """
    keys, rows = get_predicate_rows(metrics)
    count = len(keys) // 2
    groups = {
        escape_control_characters(name): [values[:count], values[count:]] for name, values in rows.items()
    }
    return _format_groups("Recall per predicate", ["R", "ngR"], [key[2:] for key in keys[:count]], groups)


def get_predicate_rows(metrics: Metrics) -> tuple[list[str], dict[str, list[float]]]:
    """Group the per-predicate recalls by predicate.

    Args:
        metrics: The result of scoring with ``per_predicate=True``.

    Returns:
        The keys of R and ngR at each K, and each predicate's values of them.
    """
    keys = [key for kind in ("R@", "ngR@") for key in metrics if key.startswith(kind) and "/" not in key]
    names = sorted({key.split("/", 1)[1] for key in metrics if "/" in key})
    return keys, {name: [metrics[f"{key}/{name}"] for key in keys] for name in names}


def to_json_values(metrics: Metrics) -> dict[str, float | None]:
    """Prepare metrics for JSON, which has no NaN.

    Args:
        metrics: Fractions by key.

    Returns:
        The same with None for NaN.
    """
    return {key: None if math.isnan(value) else value for key, value in metrics.items()}


def _format_groups(title: str, groups: list[str], ks: list[str], rows: dict[str, list[list[float]]]) -> str:
    """Each group is one column of the table, with a value for each K."""

    def format_cell(group_index: int, texts: list[str]) -> str:
        return "|" * bool(group_index) + "".join(text.rjust(CELL_WIDTH) for text in texts)

    def format_percentages(values: list[float]) -> list[str]:
        return ["-" if math.isnan(x) else f"{100 * x:.2f}" for x in values]

    header = [f"{name}\n{format_cell(i, [f'@{k}' for k in ks])}" for i, name in enumerate(groups)]
    body = [
        [name, *(format_cell(i, format_percentages(x)) for i, x in enumerate(row))]
        for name, row in rows.items()
    ]
    return "\n".join([title, format_table(["\n%", *header], body)])
