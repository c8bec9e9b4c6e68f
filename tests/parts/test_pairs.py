from collections import Counter
from itertools import permutations

import pytest

from tests.helpers import get_true_objects, make_batch
from vrdgraph import InputError, Scene, Vocabulary
from vrdgraph.parts import SampledPairs


def make_scene(objects, related):
    pairs = list(permutations(range(objects), 2))[:related]
    return Scene(
        f"{objects} {related}",
        [[0, 0, 5, 5]] * objects,
        ["a"] * objects,
        list(zip(*pairs, strict=True)),
        ["p"] * related,
    )


def test_each_image_gets_its_own_budget_with_at_most_a_quarter_related(device):
    scenes = [make_scene(6, 10), make_scene(6, 1), make_scene(3, 2), make_scene(1, 0), make_scene(4, 12)]
    batch = make_batch(scenes, Vocabulary.from_scenes(scenes)).to(device)
    objects, related = get_true_objects(batch), set(map(tuple, batch.targets.pairs.T.tolist()))
    sampled = set()
    for _ in range(60):
        pairs = list(map(tuple, SampledPairs(12)(objects, batch.targets).T.tolist()))
        counts = Counter((objects.batch[s].item(), (s, o) in related) for s, o in set(pairs))
        assert [(counts[i, True], counts[i, False]) for i in range(5)] == [
            (3, 9),
            (1, 11),
            (2, 4),
            (0, 0),
            (3, 0),
        ]
        assert counts.total() == len(pairs)
        sampled |= set(pairs)
    assert sampled == set(map(tuple, SampledPairs(12)(objects, None).T.tolist()))
    assert len(sampled) == 30 + 30 + 6 + 12


def test_a_budget_below_one_related_pair_is_refused():
    with pytest.raises(InputError, match="related_share"):
        SampledPairs(3)
