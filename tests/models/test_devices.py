"""What a GPU needs of the training step and the metrics. All but the CUDA cases also hold on a CPU."""

import warnings
from collections import Counter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import SMALL_KVCD, make_batch
from vrdgraph import CDDN, KVCD, RelationModel, Scene, SceneDataModule
from vrdgraph.metrics import SceneGraphMetrics

MODELS = {
    "default": RelationModel,
    "CDDN": lambda: CDDN(None, pair_budget=8),
    "KVCD": lambda: KVCD(**SMALL_KVCD, dependency="vis+ctx"),
}
# Operations that synchronise the host with the device.
SYNC_OPERATIONS = (
    "_local_scalar_dense",
    "nonzero",
    "unique",
    "bincount",
    "repeat_interleave",
    "equal",
    "index.",
)


class HostSyncCounter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.counts.update(name for name in SYNC_OPERATIONS if name in str(function))
        return function(*args, **kwargs or {})


def make_model_and_batch(shapes, name, device, copies=1):
    """A model, and a batch of ``copies`` copies of two scenes."""
    data = SceneDataModule(shapes)
    scenes = [
        Scene(f"{i} {x.image}", x.boxes, x.labels, x.pairs, x.predicates)
        for i in range(copies)
        for x in data.scenes("test")[:2]
    ]
    torch.manual_seed(0)
    return MODELS[name]().build(data.vocabulary).to(device), make_batch(scenes, data.vocabulary).to(device)


def run_training_step(model, batch, forward=None):
    output = (model if forward is None else forward)(batch.inputs, batch.targets)
    terms = [x for loss in model.losses for x in loss(output, output.targets).values()]
    total = sum([*terms, *output.objects.losses.values()])
    total.backward()
    return total.item()


@torch.no_grad()
def compute_recall(model, batch, protocol="vrd", wrap=lambda update: update):
    output = model.eval()(batch.inputs)
    metric = SceneGraphMetrics(model.vocabulary.predicates, protocol=protocol).to(model.device)
    wrap(metric.update)(output.objects.rank_relations(output.pairs, model.scores(output), 100), batch.targets)
    return metric.compute()["ngR@20"].item()


@pytest.mark.parametrize("name", MODELS)
def test_host_synchronisations_do_not_grow_with_the_batch(shapes, name, device):
    counts = []
    for copies in (1, 8):
        model, batch = make_model_and_batch(shapes, name, device, copies)
        with HostSyncCounter() as counter, warnings.catch_warnings(record=True, action="always") as warned:
            if device == "cuda":
                torch.cuda.set_sync_debug_mode("warn")
            try:
                run_training_step(model, batch)
                compute_recall(model, batch)
            finally:
                if device == "cuda":
                    torch.cuda.set_sync_debug_mode("default")
        counts.append((counter.counts.total(), sum("synchronizing" in str(x.message) for x in warned)))
    assert counts[0][0] > 0
    assert all(more <= fewer for fewer, more in zip(*counts, strict=True))


@pytest.mark.parametrize("name", MODELS)
def test_bfloat16_autocast_stays_close(shapes, name, device):
    results = []
    for enabled in (False, True):
        model, batch = make_model_and_batch(shapes, name, device)
        with torch.autocast(device, torch.bfloat16, enabled=enabled):
            results.append(run_training_step(model.eval(), batch))
            assert 0 <= compute_recall(model, batch) <= 1
        assert all(x.grad.isfinite().all() for x in model.parameters() if x.grad is not None)
    assert results[1] == pytest.approx(results[0], rel=0.02)


@pytest.mark.parametrize("name", MODELS)
def test_compiling_changes_neither_the_step_nor_the_metric(shapes, name, device):
    # On a CPU, generating code takes minutes; benchmarks/speed does that.
    options, results = {"backend": "eager" if device == "cpu" else "inductor"}, []
    for wrap in (lambda x: x, lambda x: torch.compile(x, **options)):
        torch.compiler.reset()
        model, batch = make_model_and_batch(shapes, name, device)
        model.train(device == "cpu")  # generated code draws other random numbers
        results.append(
            (run_training_step(model, batch, wrap(model)), compute_recall(model, batch, wrap=wrap))
        )
    assert results[1] == pytest.approx(results[0], rel=1e-3)
