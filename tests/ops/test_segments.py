import pytest
import torch

from vrdgraph.ops.chunking import map_pair_chunks
from vrdgraph.ops.pairs import enumerate_pairs
from vrdgraph.ops.segments import find_unique_rows


@pytest.mark.parametrize("count", [0, 1, 200])
def test_unique_rows_equal_torch_unique(count):
    rows = torch.randint(3, (count, 4)) / 2
    distinct, inverse = find_unique_rows(rows)
    assert distinct.tolist() == rows.unique(dim=0).tolist()
    assert distinct[inverse].tolist() == rows.tolist()


def test_chunks_give_the_unchunked_result_and_keep_a_pair_with_its_reverse():
    pairs, chunks = enumerate_pairs(torch.tensor([0] * 5 + [1] * 3)), []
    result = map_pair_chunks(lambda x: chunks.append(x) or x.T * 2, pairs, 8, chunk_size=6)
    assert result.tolist() == (pairs.T * 2).tolist()
    assert [x.size(1) for x in chunks] == [6, 6, 6, 6, 2]
    assert all(sorted(x.T.tolist()) == sorted(x.flip(0).T.tolist()) for x in chunks)
