from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch

from vrdgraph import InputError, Scene, read_scenes, write_scenes

GOOD = {
    "boxes": [[0, 0, 5, 5], [2, 2, 9, 9]],
    "labels": ["cat", "mat"],
    "pairs": [[0, 1, 0], [1, 0, 1]],
    "predicates": ["on", "under", "near"],
}


def test_triplets_are_named_and_ranked_with_ties_in_order():
    scene = Scene("a", **GOOD, relation_scores=[0.2, 0.9, 0.2])
    assert scene.triplets(top=2) == [("mat", "under", "cat", 0.9), ("cat", "on", "mat", 0.2)]


def test_tensors_make_the_same_scene_as_lists():
    tensors = {name: torch.tensor(GOOD[name]) for name in ("boxes", "pairs")}
    assert Scene("a", **GOOD | tensors) == Scene("a", **GOOD) != Scene("a", **GOOD, width=9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": ["cat"]}, r"boxes must have shape \(1, 4\)"),
        ({"labels": [3, 4]}, "labels must be a list of names"),
        ({"predicates": ["on", " ", "near"]}, "none of them empty"),
        ({"boxes": [[0, 0, 5, 5], [20, 20, 7, 7]]}, "object 1 .* x, y, width, height"),
        ({"pairs": [[0, 2, 0], [1, 0, 1]]}, "relation 1 joins objects 2 and 0"),
        ({"pairs": [[0, 1, -1], [1, 0, 1]]}, "relation 2 joins"),
        ({"pairs": [[0, 0.9, 0], [1, 0, 1]]}, "pairs has fractions"),
        ({"boxes": [[0, 0, 5, 5], [1, 1, 7]]}, r"boxes must be numbers of shape \(2, 4\)"),
        ({"relation_scores": [1, float("nan"), 1]}, "relation_scores must be finite"),
    ],
)
def test_bad_fields_are_refused_with_the_image(change, message):
    with pytest.raises(InputError, match=f"image 'a': .*{message}"):
        Scene("a", **GOOD | change)


def test_two_rows_of_relations_are_not_transposed():
    boxes, labels = [[0, 0, 5, 5]] * 4, ["person", "horse", "hat", "head"]
    scene = Scene("a", boxes, labels, relations=[(0, "ride", 1, 0.9), (2, "on", 3, 0.5)])
    assert scene.triplets() == [("person", "ride", "horse", 0.9), ("hat", "on", "head", 0.5)]
    assert scene == Scene("a", boxes, labels, [[0, 2], [1, 3]], ["ride", "on"], relation_scores=[0.9, 0.5])
    assert Scene("a", boxes, labels, relations=iter([])) == Scene("a", boxes, labels)
    with pytest.raises(InputError, match=r"ambiguous. Give relations="):
        Scene("a", boxes, labels, pairs=[(0, 1), (2, 3)], predicates=["ride", "on"])


@pytest.mark.parametrize("relations", [[(0, 1, "on")], [(0, 1)], [(0, "on", 1), (1, "on", 0, 0.5)], [3]])
def test_rows_of_another_form_are_refused(relations):
    with pytest.raises(InputError, match="rows of subject index, predicate, object index"):
        Scene("a", GOOD["boxes"], GOOD["labels"], relations=relations)


def test_a_path_and_numpy_sizes_round_trip(tmp_path):
    scene = Scene(Path("photos/a.jpg"), **GOOD, width=np.int64(64), height=torch.tensor(48.0))
    reassigned = Scene("b", **GOOD)
    reassigned.image, reassigned.width = Path("b.jpg"), np.float32(9)
    write_scenes([scene, reassigned], tmp_path / "a.jsonl")
    expected = [Scene("photos/a.jpg", **GOOD, width=64, height=48), Scene("b.jpg", **GOOD, width=9)]
    assert read_scenes(tmp_path / "a.jsonl") == expected
    with pytest.raises(InputError, match=r"positive integers; got 63\.5"):
        Scene("a", width=63.5)


def test_repeated_names_are_not_written(tmp_path):
    with pytest.raises(InputError, match=r"Scenes 0 and 2 are both named 'x/a'"):
        write_scenes([Scene("x\\a"), Scene("b"), Scene("x/a")], tmp_path / "a.jsonl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["graphml", "gexf"])
def test_the_networkx_graph_can_be_saved(tmp_path, kind):
    graph = Scene("a", **GOOD, relation_scores=[0.2, 0.9, 0.1]).to_networkx().copy()
    assert (
        nx.get_node_attributes(graph, "box")
        == dict(graph.nodes(data="box"))
        == dict(enumerate(GOOD["boxes"]))
    )
    getattr(nx, f"write_{kind}")(graph, tmp_path / "graph.xml")
    loaded = getattr(nx, f"read_{kind}")(tmp_path / "graph.xml", node_type=int)
    assert [loaded.nodes[1][key] for key in ("label", "x1", "y1", "x2", "y2")] == ["mat", 2, 2, 9, 9]
    edges = {(s, x["predicate"], o, x["score"]) for s, o, x in loaded.edges(data=True)}
    assert edges == {(0, "on", 1, 0.2), (1, "under", 0, 0.9), (0, "near", 1, 0.1)}
