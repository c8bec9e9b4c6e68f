import pytest
import torch

from tests.helpers import make_batch
from vrdgraph import RelationModel, SceneDataModule
from vrdgraph.models import pair_stage
from vrdgraph.parts import MLPHead


@pytest.mark.parametrize("reverses", [True, False])
@pytest.mark.parametrize("named", [None, [[0, 2, 1, 3], [1, 2, 0, 0]]])
def test_predicate_logits_average_a_pair_and_its_reverse_whichever_pairs_are_scored(
    shapes, reverses, named, device, monkeypatch
):
    monkeypatch.setattr(pair_stage, "CHUNK_VALUE_COUNT", 2 * 2048)  # many chunks
    data = SceneDataModule(shapes)
    model = RelationModel(head=MLPHead(reverses=reverses)).build(data.vocabulary).to(device).eval()
    inputs = make_batch(data.scenes("test")[:2], data.vocabulary).inputs
    inputs.pairs = named and torch.tensor(named)
    output, head = model(inputs.to(device)), model.head

    def embed_pair(pair):
        return head.embed(output.objects, pair, model.features[1].pair_features(output.objects, pair))[0]

    for pair, logits in zip(output.pairs.split(1, dim=1), output.logits, strict=True):
        predicate_logits, relatedness_logit = head.linear(embed_pair(pair)).split([8, 1])
        if reverses:
            predicate_logits = (predicate_logits + head.reverse_linear(embed_pair(pair.flip(0)))) / 2
        torch.testing.assert_close(
            logits, predicate_logits.log_softmax(0) + relatedness_logit, atol=1e-4, rtol=1e-4
        )
