import math
from statistics import mean

import pytest
import torch

from tests import reference
from tests.helpers import get_true_objects, make_batch, make_random_scenes
from vrdgraph import Vocabulary
from vrdgraph.parts import (
    AllPairs,
    AnnotatedPairs,
    Channels,
    ContextLoss,
    CrossEntropyLoss,
    Output,
    RankingLoss,
    RelatednessLoss,
    SampledPairs,
    VisualLoss,
)


@pytest.mark.parametrize("dynamic", [True, False])
def test_ranking_loss_equals_equations_8_and_9(dynamic, device):
    scenes = make_random_scenes(0)
    vocabulary = Vocabulary.from_scenes(scenes)
    batch = make_batch(scenes, vocabulary).to(device)
    objects = get_true_objects(batch)
    # Unannotated pairs are scored too, and must take no part.
    pairs = torch.cat([AnnotatedPairs()(objects, batch.targets), AllPairs()(objects, None)], dim=1).unique(
        dim=1
    )
    logits = torch.randn(pairs.size(1), 3, device=device, requires_grad=True)
    loss = RankingLoss(dynamic_margin=dynamic)
    loss.build(vocabulary, Channels())
    result = loss.to(device)(Output(objects, pairs, logits, logits[:, :0], objects), batch.targets)["ranking"]

    sums, start = [], 0
    for scene in scenes:
        true = {(s, p, o) for (s, o), p in zip(scene.pairs.T.tolist(), scene.predicates, strict=True)}
        others = {(s, p, o) for s, _, o in true for p in "pqr"} - true
        psi = {
            (s, p, o): logits[pairs.T.tolist().index([start + s, start + o]), "pqr".index(p)]
            for s, p, o in true | others
        }
        prior = {
            (s, p, o): dynamic * reference.compute_prior(scenes, scene.labels[s], p, scene.labels[o])
            for s, p, o in psi
        }
        if true:
            sums.append(sum((1 + prior[r] - prior[x] + psi[x] - psi[r]).relu() for r in true for x in others))
        start += len(scene.labels)
    expected = sum(sums) / len(sums)
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in (result, expected)))


@pytest.mark.parametrize("kind", [CrossEntropyLoss, VisualLoss, ContextLoss])
def test_the_predicate_losses_equal_cross_entropy_with_a_class_for_no_relation(kind, device):
    scenes = make_random_scenes(0)
    vocabulary, loss = Vocabulary.from_scenes(scenes), kind()
    loss.build(vocabulary, Channels({"x": 4}, pairs=5))
    batch, loss = make_batch(scenes, vocabulary).to(device), loss.to(device)
    objects = get_true_objects(batch)
    objects = objects.with_features("x", torch.randn(len(objects), 4, device=device))
    pairs = AllPairs()(objects, None)
    output = Output(
        objects, pairs, *torch.randn(pairs.size(1), 8, device=device).split([3, 5], dim=1), objects
    )
    (result,) = loss(output, batch.targets).values()

    truth, terms = (
        list(zip(batch.targets.pairs.T.tolist(), batch.targets.predicates.tolist(), strict=True)),
        [],
    )
    for row, (s, o) in enumerate(pairs.T.tolist()):
        logits = output.logits[row]
        if kind is VisualLoss:
            logits = loss.linear(output.pair_features[row])
        if kind is ContextLoss:
            logits = loss.subject_classifier(objects.joined()[s]) + loss.object_classifier(
                objects.joined()[o]
            )
        odds = [*logits.exp().tolist(), 1]
        classes = {predicate for pair, predicate in truth if pair == [s, o]} or {3}
        terms.append(mean(-math.log(odds[c] / sum(odds)) for c in classes))
    assert result.item() == pytest.approx(mean(terms), rel=1e-5)


def compute_relatedness_terms(select_pairs, device):
    """The loss of logits that depend on the image alone, and what it would be on all pairs."""
    scenes = make_random_scenes(0, predicates="p")
    batch = make_batch(scenes, Vocabulary.from_scenes(scenes)).to(device)
    objects, odds = get_true_objects(batch), torch.rand(len(scenes), 2, device=device)
    pairs = select_pairs(objects, batch.targets)
    logits = odds[objects.batch[pairs[0]]].log()
    terms = RelatednessLoss(relatedness=0.5)(Output(objects, pairs, logits, logits, objects), batch.targets)

    predicate_loss = relatedness_loss = count = 0
    for scene, (true, other) in zip(scenes, odds.tolist(), strict=True):
        related = len({(s, o) for s, o in scene.pairs.T.tolist() if s != o})
        unrelated = len(scene.labels) * (len(scene.labels) - 1) - related
        probability = (true + other) / (1 + true + other)
        predicate_loss -= related * math.log(true / (true + other))
        relatedness_loss -= related * math.log(probability) + unrelated * math.log(1 - probability)
        count += related
    expected = {"predicate": predicate_loss / count, "relatedness": 0.5 * relatedness_loss / count}
    return {name: x.item() for name, x in terms.items()}, expected


@pytest.mark.parametrize("select_pairs", [AllPairs(), SampledPairs(4, 0.5)])
def test_the_relatedness_loss_of_a_sample_is_that_of_all_pairs(select_pairs, device):
    terms, expected = compute_relatedness_terms(select_pairs, device)
    assert terms == pytest.approx(expected, rel=1e-5)
