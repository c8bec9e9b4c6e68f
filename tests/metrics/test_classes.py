import pytest
from torchmetrics import MetricCollection

from tests import reference
from tests.helpers import make_random_scenes
from vrdgraph import InputError, Scene
from vrdgraph.metrics import MeanRecall, Recall, SceneGraphMetrics, ZeroShotRecall
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.names import Names
from vrdgraph.vocabulary import seen_triplets

TARGET, PREDS = make_random_scenes(0, count=40), make_random_scenes(1, count=40, relations=40, scored=True)
SEEN, PREDICATES = seen_triplets(TARGET[:3]), ["p", "q", "r", "absent"]


@pytest.mark.parametrize("protocol", ["vg", "vrd"])
def test_flat_batches_accumulate_to_the_reference(protocol, device):
    metric = SceneGraphMetrics(PREDICATES, ks=(2, 9), seen=SEEN, protocol=protocol, per_predicate=True).to(
        device
    )
    for start in range(0, 40, 7):
        tables = Names(), Names(PREDICATES)
        preds = FlatScenes.from_predictions(PREDS[start : start + 7], *tables)
        metric.update(
            preds.to(device), FlatScenes.from_scenes(TARGET[start : start + 7], *tables, SEEN).to(device)
        )
    expected = reference.compute_recalls(PREDS, TARGET, protocol, "triplet", (2, 9), SEEN)
    assert {key: x.item() for key, x in metric.compute().items()} == pytest.approx(expected, abs=1e-8)
    assert sum(x.numel() for x in metric.metric_state.values()) == (2 * 2 + 1) * (2 + len(PREDICATES))


def test_a_collection_does_not_merge_metrics_that_agree_on_the_first_batch():
    collection = MetricCollection(
        {
            "R@2": Recall(2),
            "R@9": Recall(9),
            "ngR@9": Recall(9, graph_constraint=False),
            "mR@9": MeanRecall(9, predicates=PREDICATES),
            "zR@9": ZeroShotRecall(9, seen=SEEN),
            "vrd": Recall(9, protocol="vrd"),
            "all unseen": ZeroShotRecall(9, seen=set()),
        }
    )
    collection.update([], [Scene("empty")])
    collection.update(PREDS, TARGET)
    expected = reference.compute_recalls(PREDS, TARGET, "vg", "triplet", (2, 9), SEEN)
    expected["vrd"] = reference.compute_recalls(PREDS, TARGET, "vrd", "triplet", [9], SEEN)["R@9"]
    expected["all unseen"] = expected["R@9"]
    assert len({expected[key] for key in collection}) == 6
    assert {k: x.item() for k, x in collection.compute().items()} == pytest.approx(
        {k: expected[k] for k in collection}
    )


def test_calling_gives_the_batch_and_compute_gives_the_total():
    metric = Recall(9)
    metric(PREDS[:20], TARGET[:20])
    second, whole = (
        reference.compute_recalls(PREDS, x, "vg", "triplet", [9], SEEN)["R@9"] for x in (TARGET[20:], TARGET)
    )
    assert metric(PREDS[20:], TARGET[20:]).item() == pytest.approx(second)
    assert metric.compute().item() == pytest.approx(whole)


def test_a_true_predicate_that_was_not_declared_is_an_error():
    with pytest.raises(InputError, match="predicates 'r'"):
        MeanRecall(predicates=["p", "q"]).update(PREDS, TARGET)
