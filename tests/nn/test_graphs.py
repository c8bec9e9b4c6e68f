import pytest
import torch

from tests import reference
from vrdgraph.nn import scene_graph, semantic_graph


def to_dense(edge_index, weight, size):
    return torch.zeros(size, size).index_put(tuple(edge_index), weight, accumulate=True)


def test_classes_that_share_a_role_are_linked():
    person, horse, elephant, hat, ride, wear = 0, 1, 2, 3, 0, 1
    triplets = torch.tensor([[person, ride, horse], [person, ride, elephant], [person, wear, hat]])
    edge_index, weight = semantic_graph(triplets, 4)
    assert sorted(edge_index.T.tolist()) == [[horse, elephant], [elephant, horse]]
    assert weight.tolist() == [0.5, 0.5]


def test_semantic_graph_equals_equation_1():
    triplets = torch.randint(5, (60, 3))
    expected = reference.build_semantic_adjacency(triplets.tolist(), 6)
    torch.testing.assert_close(to_dense(*semantic_graph(triplets, 6), 6), expected / expected.sum())


@pytest.mark.parametrize("thresholds", [(0.5, 0.5), (0.1, 0.0), (1.0, 0.3)])
def test_scene_graph_equals_equations_4_and_5_within_each_image(thresholds, device):
    corners = torch.rand(30, 2) * 100
    boxes = torch.cat([corners, corners + 5 + torch.rand(30, 2) * 60], dim=1)
    edge_index = scene_graph(boxes.to(device), torch.arange(30, device=device) // 20, *thresholds).cpu()
    expected = torch.block_diag(
        *(reference.build_scene_adjacency(part.tolist(), *thresholds) for part in boxes.split(20))
    )
    assert 0 < expected.sum() < 20 * 19
    assert torch.equal(to_dense(edge_index, torch.tensor(1.0), 30), expected)
