import random
from collections import Counter

import pytest

from tests import reference
from tests.helpers import make_random_scenes
from vrdgraph import Scene, Vocabulary
from vrdgraph.structures.table import SceneTable
from vrdgraph.vocabulary import seen_triplets


@pytest.mark.parametrize("seed", range(5))
def test_it_holds_the_scenes_in_any_selection(seed):
    scored = Scene("s", [[0, 0, 5, 5]], ["Rare "], object_scores=[0.25], width=7, height=9)
    scenes = [*make_random_scenes(seed, scored=True), scored, *make_random_scenes(seed + 9, labels="cd")]
    table, rows = SceneTable.from_scenes(scenes), random.Random(seed).choices(range(len(scenes)), k=6)
    assert list(table) == scenes
    assert (table[-1], list(table[3:15:2]), list(table[:0])) == (scenes[-1], scenes[3:15:2], [])
    assert list(table.select(rows)) == [scenes[row] for row in rows]
    assert set(table.select(rows).labels.categories) == {name for row in rows for name in scenes[row].labels}


def test_changing_a_scene_does_not_change_the_table():
    table = SceneTable.from_scenes([Scene("x", [[0, 0, 5, 5]], ["a"], object_scores=[0.5])])
    scene = table[0]
    scene.boxes += 1
    scene.object_scores *= 0
    assert (table[0].boxes.tolist(), table[0].object_scores.tolist()) == ([[0, 0, 5, 5]], [0.5])


@pytest.mark.parametrize("seed", range(5))
def test_its_statistics_are_those_of_a_plain_count(seed):
    scenes = make_random_scenes(seed, count=30, labels="abcd")
    triplets = [relation[0] for scene in scenes for relation in reference.list_relations(scene)]
    vocabulary = Vocabulary.from_scenes(scenes)
    objects, predicates = vocabulary.objects, vocabulary.predicates
    names = [(objects[s], predicates[p], objects[o]) for s, p, o in vocabulary.triplets]
    assert dict(zip(names, vocabulary.counts, strict=True)) == Counter(triplets)
    seen = seen_triplets(scenes[:9])
    assert seen == {relation[0] for scene in scenes[:9] for relation in reference.list_relations(scene)}
    assert SceneTable.from_scenes(scenes).find_unseen(seen).tolist() == [
        triplet not in seen for triplet in triplets
    ]
