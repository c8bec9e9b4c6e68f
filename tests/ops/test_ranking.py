import pytest
import torch

from vrdgraph.ops.pairs import enumerate_pairs
from vrdgraph.structures.objects import Objects


@pytest.mark.parametrize("top", [1, 3, 10, 100])
def test_keeps_the_best_triplets_and_the_best_predicate_of_the_best_pairs(top, device):
    batch = torch.tensor([0, 0, 0, 0, 1, 3, 3, 3], device=device)
    objects = Objects(torch.zeros(8, 4, device=device), batch, batch.float(), batch)
    pairs = enumerate_pairs(batch)
    scores = torch.randn(pairs.size(1), 9, device=device)

    expected = []
    for image in range(4):
        rows = [
            (row, s, o)
            for row, (s, o) in zip(scores.tolist(), pairs.T.tolist(), strict=True)
            if batch[s] == image
        ]
        triplets = sorted([(x, s, p, o) for row, s, o in rows for p, x in enumerate(row)], reverse=True)
        best = sorted([(max(row), s, row.index(max(row)), o) for row, s, o in rows], reverse=True)
        expected += sorted({*triplets[:top], *best[:top]}, reverse=True)

    kept = objects.rank_relations(pairs, scores, top)
    columns = (kept.relation_scores, kept.pairs[0], kept.predicates, kept.pairs[1])
    assert list(zip(*(x.tolist() for x in columns), strict=True)) == expected
