"""Lightning's stock callbacks and tuners."""

import pytest
import torch
from pytorch_lightning import callbacks
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.tuner import Tuner

from tests.helpers import TINY, fit, make_trainer
from vrdgraph import CDDN, RelationModel, SceneDataModule
from vrdgraph.nn.backbone import Backbone

pytestmark = pytest.mark.usefixtures("working_directory")
OBJECTS = {"boxes": [[0, 0, 5, 5], [2, 2, 9, 9]], "labels": ["star", "circle"]}


class RecordSteps(callbacks.Callback):
    def __init__(self):
        self.weights, self.learning_rates = [], []

    def on_train_batch_start(self, trainer, *_):
        self.learning_rates.append([group["lr"] for group in trainer.optimizers[0].param_groups])

    def on_train_batch_end(self, trainer, model, *_):
        self.weights.append({name: x.clone() for name, x in model.state_dict().items()})


class FreezeFeatures(callbacks.BaseFinetuning):
    def freeze_before_training(self, model):
        self.freeze(model.features)

    def finetune_function(self, *_):
        pass


@pytest.fixture
def pretrained_value(monkeypatch):
    """The value of all published weights."""
    monkeypatch.setattr(
        Backbone, "load_pretrained", lambda self: [x.data.fill_(0.01) for x in self.parameters()]
    )
    return 0.01


@pytest.mark.parametrize("make", [RelationModel, lambda: CDDN(None, pair_budget=8)])
def test_the_checkpoint_holds_the_exponential_average_of_all_weights(shapes, make):
    model, data, steps = make(), SceneDataModule(shapes, batch_size=8), RecordSteps()
    fit(
        model, data, callbacks=[steps, callbacks.EMAWeightAveraging(decay=0.7)], max_epochs=2
    ).save_checkpoint("a.ckpt")
    expected = steps.weights[0]
    for weights in steps.weights[1:]:
        expected = {name: 0.7 * x + 0.3 * weights[name] for name, x in expected.items()}
    loaded = RelationModel.load_from_checkpoint("a.ckpt")
    torch.testing.assert_close(loaded.state_dict(), expected)
    assert model.predict("x", **OBJECTS) == loaded.predict("x", **OBJECTS)  # no index or count was averaged


@pytest.mark.filterwarnings("ignore:Be aware")
def test_weight_averaging_resumes_without_the_word_vectors(shapes, working_directory):
    (vectors := working_directory / "v.txt").write_text("star 1 0\ncircle 0 1\nsquare 1 1\ntriangle 1 -1\n")
    models = [CDDN(None), CDDN(None), CDDN(None)]
    for model, epochs in zip(models, (2, 1), strict=False):
        torch.manual_seed(0)
        data = SceneDataModule(shapes, word_vectors=vectors)
        saver = callbacks.ModelCheckpoint(".", f"after_{epochs}")
        fit(
            model,
            data,
            max_epochs=epochs,
            enable_checkpointing=True,
            callbacks=[callbacks.EMAWeightAveraging(), saver],
        )
    resumed = make_trainer(max_epochs=2, callbacks=[callbacks.EMAWeightAveraging()])
    resumed.fit(models[2], SceneDataModule(shapes), ckpt_path="after_1.ckpt")
    torch.testing.assert_close(models[2].state_dict(), models[0].state_dict())


def test_a_late_average_starts_from_the_pretrained_weights(shapes, pretrained_value):
    model = CDDN(**TINY | {"pretrained": True})
    fit(model, SceneDataModule(shapes), callbacks=[callbacks.EMAWeightAveraging(update_starting_at_step=99)])
    assert (next(model.features[0].backbone.parameters()) == pretrained_value).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: callbacks.StochasticWeightAveraging(1e-3, swa_epoch_start=1, annealing_epochs=1),
        lambda: callbacks.WeightAveraging(),
        lambda: callbacks.ModelPruning("l1_unstructured", amount=0.1, parameter_names=["weight"]),
        lambda: callbacks.EarlyStopping("val/R@50", mode="max"),
        lambda: callbacks.GradientAccumulationScheduler({1: 2}),
        lambda: callbacks.BatchSizeFinder(max_trials=2),
        lambda: callbacks.Timer("00:01:00:00"),
        callbacks.LearningRateMonitor,
        callbacks.SpikeDetection,
    ],
)
def test_a_run_with_a_stock_callback_saves_the_model_that_it_ends_with(shapes, make):
    model, data = RelationModel(), SceneDataModule(shapes)
    fit(model, data, callbacks=[make()], max_epochs=3, logger=CSVLogger(".")).save_checkpoint("a.ckpt")
    assert RelationModel.load_from_checkpoint("a.ckpt").predict("x", **OBJECTS) == model.predict(
        "x", **OBJECTS
    )


def test_a_fine_tuning_callback_freezes_built_layers(shapes):
    fit(RelationModel(), SceneDataModule(shapes), callbacks=[FreezeFeatures(), steps := RecordSteps()])
    first, last = steps.weights
    assert {name.partition(".")[0] for name in first if not first[name].equal(last[name])} == {
        "contexts",
        "head",
    }


@pytest.mark.parametrize("as_callback", [False, True])
def test_the_found_learning_rate_trains_the_pretrained_model(shapes, pretrained_value, as_callback):
    model, data, steps = (
        CDDN(**TINY | {"pretrained": True}),
        SceneDataModule(shapes, batch_size=2),
        RecordSteps(),
    )
    finder = callbacks.LearningRateFinder(num_training_steps=24, early_stop_threshold=None)
    runner = make_trainer(callbacks=[steps, *[finder] * as_callback], max_epochs=2)
    if not as_callback:
        Tuner(runner).lr_find(model, datamodule=data, num_training=24, early_stop_threshold=None)
    runner.fit(model, data)
    assert model.lr != TINY["lr"]
    assert steps.learning_rates == [[model.lr, 1e-5]] * 24
    assert (next(model.features[0].backbone.parameters()) == pretrained_value).all()
    runner.save_checkpoint("a.ckpt")
    assert CDDN.load_from_checkpoint("a.ckpt").lr == model.lr
