import io
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image

from tests.helpers import make_random_scenes
from vrdgraph import InputError, Scene, Vocabulary, draw, draw_comparison, draw_recalls, draw_semantic_graph
from vrdgraph.drawing.scenes import MATCHED_COLOR

BOXES = [[0, 0, 20, 20], [10, 10, 39, 29], [5, 5, 8, 8]]


def get_texts(axes):
    return [text.get_text() for text in axes.texts]


def count_collisions(figure):
    figure.savefig(io.BytesIO())
    extents = [[text.get_bbox_patch().get_window_extent() for text in axes.texts] for axes in figure.axes]
    return sum(a.overlaps(b) for boxes in extents for a, b in combinations(boxes, 2))


def test_shows_the_best_predicate_of_the_best_pairs_on_the_image():
    pairs, predicates = [[0, 0, 1, 2], [1, 1, 0, 0]], ["near", "on", "under", "in"]
    scene = Scene("a", BOXES, ["cat", "cat", "cup"], pairs, predicates, relation_scores=[3, 4, 2, 1])
    photo, graph = draw(scene, np.full((30, 40, 3), [255, 0, 0], np.uint8), top=2).axes
    assert get_texts(graph) == ["cat 1", "cat 2", "cup", "on 4.00", "in 1.00"]
    assert sorted(get_texts(photo)) == ["cat 1", "cat 2", "cup", "in", "on"]
    boxes = [x.get_bbox().extents.tolist() for x in photo.patches if hasattr(x, "get_bbox")]
    assert sorted(boxes) == sorted(BOXES)
    assert photo.images[0].get_array()[0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_labels_do_not_collide_even_on_overlapping_boxes(seed):
    labels = ["dining table", "person", "traffic light"]
    scenes = make_random_scenes(seed, relations=30, labels=labels, predicates=["in the front of", "on"])
    scene = max(scenes, key=lambda x: len(x.labels) * len(x.predicates))
    assert count_collisions(draw(scene, top=12)) == count_collisions(draw_comparison(scene, scene)) == 0


def test_a_comparison_marks_the_relations_on_both_sides():
    labels = ["cat", "mat", "cup"]
    truth = Scene("a", BOXES, labels, [[0, 2], [1, 1]], ["on", "near"])
    prediction = Scene("a", BOXES, labels, [[0, 2], [1, 1]], ["on", "under"], relation_scores=[0.5, 0.4])
    sides = draw_comparison(truth, prediction).axes
    matched = [
        [x.get_text() for x in a.texts if to_hex(x.get_bbox_patch().get_fc()) == MATCHED_COLOR] for a in sides
    ]
    assert matched == [["on"], ["on"]]
    assert sides[0].get_title() == "Truth: 1 of 2 found"


def test_recall_bars_run_from_common_to_rare():
    vocabulary = Vocabulary.from_scenes(
        [Scene("a", BOXES, list("xyz"), [[0] * 3, [1] * 3], ["on", "by", "on"])]
    )
    metrics = {"R@100": 0.4, "R@100/by": 0.75, "R@100/on": 0.25, "R@100/in": np.nan, "R@50/on": 0.1}
    (axes,) = draw_recalls(metrics, vocabulary=vocabulary).axes
    assert [x.get_text() for x in axes.get_yticklabels()] == ["on (2)", "by (1)"]
    assert [bar.get_width() for bar in axes.patches] == [25, 75]
    with pytest.raises(InputError, match="no R@20 for each predicate"):
        draw_recalls(metrics, "R@20")


def test_the_semantic_graph_links_the_classes_that_share_a_role():
    scene = Scene("a", BOXES, ["man", "horse", "camel"], [[0, 0], [1, 2]], ["ride", "ride"])
    figure = draw_semantic_graph(Vocabulary.from_scenes([scene]))
    labels_by_position = {x.get_position(): x.get_text() for x in figure.axes[0].texts}
    (line,) = figure.axes[0].lines
    assert {labels_by_position[tuple(end)] for end in line.get_xydata()} == {"horse", "camel"}
    assert (len(labels_by_position), count_collisions(figure)) == (3, 0)


def test_labels_stay_text():
    scene = Scene("a", BOXES[:1], [r"$\nonsense{$"], [[0], [0]], ["$x^$"])
    figures = [
        draw(scene),
        draw_recalls({"R@100/$x^$": 1}),
        draw_semantic_graph(Vocabulary.from_scenes([scene])),
    ]
    for figure in figures:
        figure.savefig(io.BytesIO())  # as mathematics, either would fail to parse
    assert get_texts(figures[0].axes[1]) == [r"$\nonsense{$", "$x^$ itself"]


def test_labels_stay_text_in_svg_and_on_a_terminal():
    scene = Scene("a", BOXES[:1], ["--><script/>\x1b[2J"], [[0], [0]], ["<b>&"])
    assert "\x1b" not in str(scene)
    assert r"\x1b[2J - <b>& - " in str(scene)
    for fonts in ("path", "none"):
        with matplotlib.rc_context({"svg.fonttype": fonts}):
            draw(scene).savefig(file := io.BytesIO(), format="svg")
        tags = {x.tag.rpartition("}")[2] for x in ElementTree.fromstring(file.getvalue()).iter()}
        assert not tags & {"script", "b"}


def test_an_empty_scene_draws_and_shows_in_a_notebook():
    for figure in (draw(Scene("a")), draw_comparison(Scene("a"), Scene("a"))):
        assert Image.open(io.BytesIO(figure._repr_png_())).format == "PNG"
        assert get_texts(figure.axes[1]) == []
