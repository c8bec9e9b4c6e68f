from dataclasses import replace

import pytest
import torch
from torch.nn.functional import gelu, linear

from tests.helpers import get_true_objects, make_batch, make_random_scenes
from vrdgraph import InputError, Vocabulary
from vrdgraph.ops.geometry import compute_pair_geometry
from vrdgraph.parts import Channels, NeighbourAttention


def build_part(device="cpu", **settings):
    scenes = make_random_scenes(0)
    vocabulary, part = Vocabulary.from_scenes(scenes), NeighbourAttention(8, 6, 2, dropout=0, **settings)
    assert part.build(vocabulary, Channels({"x": 5})).objects == {"x": 5, "neighbours": 8}
    objects = get_true_objects(make_batch(scenes, vocabulary))
    objects = replace(objects, scores=torch.rand(len(objects))).to(device)
    return part.to(device), objects.with_features("x", torch.randn(len(objects), 5, device=device))


def test_it_equals_a_softmax_over_each_objects_neighbours_with_an_extra_zero_logit(device):
    part, objects = build_part(device)
    x, expected = part.eval().input_mlp(objects.joined()), []
    projected = linear(part.node_norm(x), part.node_projection.weight, part.node_projection.bias)
    for i in range(len(objects)):
        logits, messages = [x.new_zeros(2)], [x.new_zeros(2, 3)]
        for j in range(len(objects)):
            if j != i and objects.batch[j] == objects.batch[i]:
                geometry = compute_pair_geometry(objects.boxes[[i]], objects.boxes[[j]])[0]
                geometry = torch.cat([geometry, objects.labels[[i]] == objects.labels[j]])
                edge = gelu(projected[i, :6] + projected[j, 6:] + part.geometry_projection(geometry))
                logits.append(part.attention(edge) + objects.scores[j].log())
                messages.append(part.message(edge).view(2, 3))
        mixed = (torch.stack(logits).softmax(dim=0)[:, :, None] * torch.stack(messages)).sum(dim=0)
        expected.append(part.output_mlp(x[i] + part.output_projection(mixed.flatten())))
    torch.testing.assert_close(part(objects).features["neighbours"], torch.stack(expected))


@pytest.mark.parametrize("strangers", [0, 1])
def test_distractors_are_added_in_training_only_and_are_not_returned(strangers, device):
    part, objects = build_part(device, strangers=strangers)
    trained, evaluated = part.train()(objects), part.eval()(objects)
    assert torch.allclose(trained.joined(), evaluated.joined()) == (strangers == 0)
    assert trained.boxes.equal(objects.boxes)
    assert trained.scores.equal(objects.scores)


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match="heads must divide edge_channels; got 5 and 48"):
        NeighbourAttention(heads=5)
