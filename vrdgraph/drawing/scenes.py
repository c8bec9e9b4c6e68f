"""Scenes as drawings: boxes and arrows on the image, and the graph beside it."""

from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from matplotlib.typing import ColorType
from PIL import Image

from vrdgraph.data.images import ImageSource, compute_box_frame, load_image
from vrdgraph.drawing.canvas import PLAIN_TEXT, LabelPlacer, Picture
from vrdgraph.drawing.layout import compute_layout
from vrdgraph.metrics.matching import compute_match_ranks
from vrdgraph.ops.assignment import MATCH_IOU
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.names import Names
from vrdgraph.structures.relation_selection import (
    MAX_SHOWN_PAIRS,
    Edges,
    get_nodes,
    number_labels,
    select_relations,
)
from vrdgraph.structures.scene import Scene

MAX_UNRELATED_OBJECTS = 20  # of a scene without relations
SMALL_BOX_SIZE = 0.15  # fraction of the image's sides
MATCHED_COLOR, UNMATCHED_COLOR = "#9be39b", "#ffc27a"
LEFT_AXES, RIGHT_AXES = (0.01, 0.06, 0.485, 0.88), (0.505, 0.06, 0.485, 0.88)
# Candidate positions of a label in its box, as fractions of the width and height.
LABEL_POSITIONS = np.array([(x, y) for x in (0.5, 0.2, 0.8) for y in (0.5, 0.25, 0.75, 0.05, 0.95)])


def draw(scene: Scene, image: "ImageSource | None" = None, top: int = MAX_SHOWN_PAIRS) -> Picture:
    """Draw a scene's best relations on its image, and their graph. ``savefig`` on the result keeps it.

    Args:
        scene: A truth or a prediction. A prediction shows only the best predicate of any two objects.
        image: A path, PIL image, array or tensor. By default the file ``scene.image``, or a blank background.
        top: How many pairs to show.

    Returns:
        A matplotlib figure.
    """
    figure, edges = Picture(figsize=(13, 6)), select_relations(scene, top)
    _draw_photo(figure.add_axes((0.01, 0.02, 0.57, 0.96)), scene, _load_photo(scene, image), edges, {})
    _draw_graph(figure.add_axes((0.59, 0.02, 0.4, 0.96)), scene, edges)
    return figure


def draw_comparison(
    truth: Scene, prediction: Scene, image: "ImageSource | None" = None, top: int = MAX_SHOWN_PAIRS
) -> Picture:
    """Draw the truth beside a prediction, and mark the relations on which they agree, as for R@100.

    Args:
        truth: The true scene.
        prediction: The predicted scene.
        image: As for ``draw``.
        top: How many pairs to show on each side.

    Returns:
        A matplotlib figure.
    """
    figure, photo, names = Picture(figsize=(14, 6.4)), _load_photo(truth, image), (Names(), Names())
    true, predicted = (FlatScenes.from_predictions([scene], *names) for scene in (truth, prediction))
    match = partial(compute_match_ranks, one_to_one=False, match="triplet", iou_threshold=MATCH_IOU)
    true_count = len(truth.predicates)
    is_recalled = match(predicted, true, top=100)[0] < 100
    is_correct = match(true, predicted, top=true_count)[1] < true_count
    titles = f"Truth: {int(is_recalled.sum())} of {true_count} found", "Prediction"
    for rectangle, title, scene, hits in zip(
        (LEFT_AXES, RIGHT_AXES), titles, (truth, prediction), (is_recalled, is_correct), strict=True
    ):
        axes, edges = figure.add_axes(rectangle), select_relations(scene, top)
        backgrounds = {
            pair: MATCHED_COLOR if hits[relations].any() else UNMATCHED_COLOR
            for pair, relations in edges.items()
        }
        _draw_photo(axes, scene, photo, edges, backgrounds)
        axes.set_title(title, **PLAIN_TEXT)
    keys = [
        Patch(color=MATCHED_COLOR, label="in both"),
        Patch(color=UNMATCHED_COLOR, label="on this side only"),
    ]
    figure.legend(handles=keys, loc="lower center", ncols=2, frameon=False)
    return figure


def _load_photo(scene: Scene, image: "ImageSource | None") -> Image.Image | None:
    if image is None and not Path(scene.image).is_file():
        return None
    return load_image(scene.image if image is None else image)


def _style_nodes(scene: Scene, edges: Edges) -> dict[int, tuple[str, ColorType]]:
    """The name and colour of each object that is shown."""
    names = number_labels(
        scene.labels, get_nodes(edges) or range(min(len(scene.labels), MAX_UNRELATED_OBJECTS))
    )
    palette = matplotlib.colormaps["Set3"]
    return {i: (name, palette(n % palette.N)) for n, (i, name) in enumerate(names.items())}


def _format_caption(scene: Scene, pair: tuple[int, int], relations: list[int]) -> str:
    return ", ".join(dict.fromkeys(scene.predicates[r] for r in relations)) + " itself" * (pair[0] == pair[1])


def _draw_photo(
    axes: Axes,
    scene: Scene,
    photo: Image.Image | None,
    edges: Edges,
    backgrounds: dict[tuple[int, int], str],
) -> None:
    if photo is None:
        extent = scene.boxes[:, 2:].max(axis=0, initial=1)
        width, height = scene.width or extent[0], scene.height or extent[1]
    else:
        width, height = compute_box_frame(scene, photo.size)
        photo = photo.reduce(max(1, max(photo.size) // 1600))  # finer detail would only cost time
        axes.imshow(photo, extent=(0, width, height, 0))
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal", facecolor="0.35", xticks=[], yticks=[])

    placer, labels_by_node, nodes = LabelPlacer(axes), dict[int, Text](), _style_nodes(scene, edges)
    areas = (scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(axis=1)
    for i in sorted(nodes, key=lambda i: areas[i]):  # small boxes have the fewest candidate positions
        (name, colour), (x1, y1, x2, y2) = nodes[i], scene.boxes[i].clip(0, [width, height] * 2)
        axes.add_artist(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=colour, linewidth=2))
        # Prefer the position that is farthest from the other labels, to leave space for the arrows.
        positions = np.array([x1, y1]) + np.array([x2 - x1, y2 - y1]) * LABEL_POSITIONS
        if (
            x2 - x1 < SMALL_BOX_SIZE * width and y2 - y1 < SMALL_BOX_SIZE * height
        ):  # a label inside would cover the object
            positions = np.array([((x1 + x2) / 2, y) for y in (y1 - 0.025 * height, y2 + 0.025 * height)])
        others = np.array([label.get_position() for label in labels_by_node.values()]).reshape(-1, 2)
        clearance = np.linalg.norm((positions[:, None] - others) * [0.6, 1], axis=2).min(
            axis=1, initial=0.22 * max(width, height)
        )
        labels_by_node[i] = placer.add_text(
            name, positions[np.argsort(-clearance, kind="stable")], colour, size=10, weight="bold"
        )
    outlined = {
        "color": "white",
        "linewidth": 1.6,
        "path_effects": [withStroke(linewidth=3.4, foreground="0.15")],
    }
    arrows = [placer.add_arrow(labels_by_node[s], labels_by_node[o], **outlined) for s, o in edges]
    for positions, ((s, o), relations) in zip(arrows, edges.items(), strict=True):
        background = backgrounds.get((s, o), "white")
        placer.add_text(
            _format_caption(scene, (s, o), relations),
            positions,
            background,
            size=9,
            style="italic",
            edge="0.15",
        )


def _draw_graph(axes: Axes, scene: Scene, edges: Edges) -> None:
    axes.set(xlim=(0, 1), ylim=(1, 0))
    axes.set_axis_off()
    placer, nodes = LabelPlacer(axes), _style_nodes(scene, edges)
    node_positions = compute_layout(nodes, edges)
    labels_by_node = {
        i: placer.add_text(name, [node_positions[i]], colour, size=12, edge="0.3")
        for i, (name, colour) in nodes.items()
    }
    arrows = [placer.add_arrow(labels_by_node[s], labels_by_node[o], color="0.4") for s, o in edges]
    for positions, ((s, o), relations) in zip(arrows, edges.items(), strict=True):
        score = "" if scene.relation_scores is None else f" {scene.relation_scores[relations[0]]:.2f}"
        placer.add_text(
            _format_caption(scene, (s, o), relations) + score, positions, "white", size=10, style="italic"
        )
