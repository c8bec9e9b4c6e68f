import pytest
import torch

from tests import reference
from vrdgraph.ops.boxes import compute_intersection, compute_sizes, compute_union, iou


@pytest.mark.parametrize("seed", range(3))
def test_properties_of_random_boxes(seed):
    torch.manual_seed(seed)
    # On a small grid, so that equal, touching, nested and zero-area boxes are all common.
    a, b = torch.randint(-3, 5, (2, 300, 2, 2)).sort(dim=2).values.flatten(2).double()
    overlap, union = iou(a, b), compute_union(a, b)
    assert overlap.tolist() == pytest.approx(list(map(reference.iou, a.tolist(), b.tolist())))
    assert union.tolist() == [list(x) for x in map(reference.compute_union, a.tolist(), b.tolist())]
    assert torch.equal(overlap, iou(b, a))
    assert torch.equal(overlap, iou(a + 1000, b + 1000))
    assert torch.equal(overlap == 1, (a == b).all(dim=1))
    assert torch.equal(compute_intersection(a, union), compute_sizes(a).prod(dim=1))
    assert (overlap.min(), overlap.max() <= 1) == (0, True)
