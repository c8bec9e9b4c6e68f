"""Charts of a dataset: each predicate's recall, and the graph of the classes."""

import math
from collections.abc import Mapping

import matplotlib
import networkx as nx
import numpy as np
import torch

from vrdgraph.drawing.canvas import PLAIN_TEXT, LabelPlacer, Picture, shorten_label
from vrdgraph.drawing.layout import compute_layout
from vrdgraph.errors import InputError
from vrdgraph.vocabulary import Vocabulary

MAX_BARS = 150


def draw_recalls(
    figures: Mapping[str, float], key: str = "R@100", vocabulary: Vocabulary | None = None
) -> Picture:
    """Draw a bar for each predicate that occurs in the truth, up to 150.

    Args:
        figures: Metrics with each predicate's recall, such as ``model.results[0].model`` after a test.
        key: Which recall.
        vocabulary: Orders the bars from common to rare, and adds the training counts. By default, by recall.

    Returns:
        A matplotlib figure.
    """
    recalls = {name.partition("/")[2]: float(x) for name, x in figures.items() if name.startswith(f"{key}/")}
    recalls = {name: 100 * x for name, x in recalls.items() if not math.isnan(x)}
    if not recalls:
        raise InputError(f"The metrics have no {key} for each predicate. Score with per_predicate=True.")
    counts = (
        {}
        if vocabulary is None
        else dict(zip(vocabulary.predicates, vocabulary.predicate_counts(), strict=True))
    )
    names = sorted(recalls, key=lambda name: (-counts.get(name, 0), -recalls[name]))[:MAX_BARS]

    figure = Picture(figsize=(7, 1 + 0.2 * len(names)), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 108), ylim=(len(names) - 0.4, -0.6), xlabel=f"{key}, %")
    axes.bar_label(
        axes.barh(range(len(names)), [recalls[x] for x in names], color="#5b9bd5"),
        fmt="%.0f",
        padding=2,
        size=8,
    )
    ticks = [shorten_label(name) + (f" ({counts.get(name, 0):,})" if counts else "") for name in names]
    axes.set_yticks(range(len(names)), ticks, size=9, **PLAIN_TEXT)
    mean = float(np.mean(list(recalls.values())))
    axes.axvline(mean, color="0.3", linestyle=":", linewidth=1, zorder=0)
    axes.set_title(f"Recall of each predicate{' (training count)' * bool(counts)}; mean {mean:.1f}", size=11)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def draw_semantic_graph(vocabulary: Vocabulary, top: int = 50, links: int = 2) -> Picture:
    """Draw CDDN's graph of the classes, which links those that have the same roles in triplets.

    Args:
        vocabulary: A model's or a datamodule's.
        top: How many classes to show, those with the highest degree.
        links: How many of each one's links to show, the strongest after normalising by degree.

    Returns:
        A matplotlib figure.
    """
    from vrdgraph.nn import semantic_graph  # torch-geometric is slow to import, and `draw` needs none

    edge_index, weights = semantic_graph(torch.tensor(vocabulary.triplets), len(vocabulary.objects))
    totals = np.bincount(edge_index[0], weights, len(vocabulary.objects))
    graph = nx.empty_graph(np.argsort(-totals, kind="stable")[:top].tolist())
    a, b = edge_index.numpy()
    strengths = weights.numpy() / np.sqrt(totals[a] * totals[b])
    is_shown = np.isin(b, list(graph))
    for node in list(graph):
        rows = np.flatnonzero((a == node) & is_shown)
        graph.add_edges_from((node, int(b[row])) for row in rows[np.argsort(-strengths[rows])[:links]])

    figure = Picture(figsize=(11, 8))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0.04, 0.96), ylim=(0, 1))
    axes.set_axis_off()
    placer, positions, palette = (
        LabelPlacer(axes),
        compute_layout(graph, graph.edges),
        matplotlib.colormaps["Set3"],
    )
    for n, group in enumerate(
        nx.community.louvain_communities(graph, seed=0) if graph.edges else [set(graph)]
    ):
        for i in sorted(group):
            label = placer.add_text(
                vocabulary.objects[i], [positions[i]], palette(n % palette.N), size=11, edge="0.4"
            )
            positions[i] = np.array(label.get_position())
    for i, j in graph.edges:
        axes.plot(*np.transpose([positions[i], positions[j]]), color="0.65", linewidth=1)
    return figure
