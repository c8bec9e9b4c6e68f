import pytest

from vrdgraph import InputError, Scene, Vocabulary

BOX = [0, 0, 1, 1]


def test_names_merge_across_case_spaces_and_accents_and_are_counted():
    scenes = [
        Scene("a", [BOX] * 3, ["Caf\u00e9", "dog", "dog"], [[1, 2], [0, 0]], ["next  to", "Next to"]),
        Scene("b", [BOX] * 2, [" cafe\u0301", "DOG"], [[0], [1]], ["has"]),
    ]
    vocabulary = Vocabulary.from_scenes(scenes)
    assert (len(vocabulary.objects), len(vocabulary.predicates)) == (2, 2)
    assert vocabulary.seen() == {("dog", "next to", "caf\u00e9"), ("caf\u00e9", "has", "dog")}
    assert vocabulary.triplets.tolist() == [[0, 0, 1], [1, 1, 0]]
    assert vocabulary.counts.tolist() == [1, 2]
    assert sorted(vocabulary.meetings.tolist()) == [[0, 1, 3], [1, 0, 3], [1, 1, 2]]
    assert vocabulary == Vocabulary.from_scenes(scenes[::-1])


def test_no_relations_is_an_error():
    with pytest.raises(InputError, match="no relations"):
        Vocabulary.from_scenes([Scene("a", [BOX], ["dog"])])
