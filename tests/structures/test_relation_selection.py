import torch
from torch_geometric.data import Batch

from vrdgraph import Scene

BOXES = [[0, 0, 99, 199], [20, 50, 80, 110], [2, 0, 101, 199], [300, 0, 399, 199], [0, 0, 99, 195]]
LABELS = ["man", "shirt", "man", "man", "person"]
RELATIONS = [
    (0, "wear", 1, 0.8),
    (1, "on", 0, 0.7),  # the reverse
    (0, "has", 1, 0.6),  # a second predicate
    (2, "wear", 1, 0.5),  # a second box
    (4, "wear", 1, 0.45),  # a second label
    (0, "in", 2, 0.42),  # two boxes of one object
    (3, "by", 0, 0.4),
    (3, "near", 1, 0.01),  # a low score
]


def make_scene(scored=True):
    subjects, predicates, objects, scores = zip(*reversed(RELATIONS), strict=True)
    return Scene(
        "a.jpg", BOXES, LABELS, [subjects, objects], predicates, relation_scores=scores if scored else None
    )


def test_a_prediction_prints_each_relation_once():
    assert str(make_scene()) == "a.jpg: 5 objects\n  0.80  man 1 - wear - shirt\n  0.40  man 2 - by - man 1"


def test_tiny_boxes_are_shown_only_if_there_is_nothing_else():
    boxes, labels = [*BOXES[:2], [900, 0, 905, 9], [910, 0, 915, 9]], ["man", "shirt", "bird", "kite"]
    both = Scene("a", boxes, labels, [[2, 0], [3, 1]], ["by", "wear"], relation_scores=[0.9, 0.1])
    assert str(both).splitlines()[1:] == ["  0.10  man - wear - shirt"]
    alone = Scene("a", boxes, labels, [[2], [3]], ["by"], relation_scores=[0.9])
    assert str(alone).splitlines()[1:] == ["  0.90  bird - by - kite"]


def test_an_unscored_scene_prints_all_relations():
    assert len(str(make_scene(scored=False)).splitlines()) == 1 + len(RELATIONS)
    assert make_scene(scored=False).summary(1) == "a.jpg: 5 objects\n  man - near - shirt\n  ..."


def test_networkx_keeps_parallel_relations():
    graph = make_scene().to_networkx(top=3)
    assert dict(graph.nodes(data="label")) == dict(enumerate(LABELS))
    assert graph.nodes[1]["box"] == BOXES[1]
    assert {(s, x["predicate"], o, x["score"]) for s, o, x in graph.edges(data=True)} == set(RELATIONS[:3])


def test_torch_geometric_graphs_batch():
    batch = Batch.from_data_list(
        [make_scene().to_pyg(top=2), Scene("empty").to_pyg(), make_scene().to_pyg(top=1)]
    )
    assert batch.edge_index.tolist() == [[0, 1, 5], [1, 0, 6]]
    assert batch.predicates == [["wear", "on"], [], ["wear"]]
    torch.testing.assert_close(batch.edge_scores, torch.tensor([0.8, 0.7, 0.8]))
    assert batch.boxes.tolist() == 2 * BOXES
