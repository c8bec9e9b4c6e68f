"""Which epoch ``fit`` keeps, resuming with other settings, and termination."""

import json
import signal
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback

from tests.helpers import SMALL_KVCD, capture_cli_error, run_lightning
from vrdgraph import RelationModel, Scene, read_scenes, write_scenes

pytestmark = pytest.mark.usefixtures("working_directory")


class ScriptedLoss(RelationModel):
    """Epoch 1 has the lowest mean, epoch 2 the lowest last value, and epoch 0 the highest of both."""

    def training_step(self, batch, batch_idx):
        self.log("train/scripted", [[9.0, 9.0], [1.0, 3.0], [8.0, 2.0]][self.current_epoch][batch_idx])
        return super().training_step(batch, batch_idx)


class Terminate(Callback):
    def __init__(self, hook: str):
        setattr(self, hook, lambda *_, **__: signal.raise_signal(signal.SIGTERM))


def load_checkpoint(run_directory, name):
    return torch.load(run_directory / "checkpoints" / f"{name}.ckpt")


@pytest.mark.parametrize(
    ("flags", "epoch"), [([], 1), (["--trainer.limit_val_batches=0"], 1), (["--monitor_mode=max"], 0)]
)
def test_a_training_monitor_keeps_the_epoch_with_the_lowest_mean(shapes, flags, epoch):
    model = f"--model={__name__}.ScriptedLoss"
    run = run_lightning(
        ["fit", model, f"--data.root={shapes}", "--monitor=train/scripted", "--trainer.max_epochs=3", *flags]
    )
    assert load_checkpoint(run, "best")["epoch"] == epoch


def test_validation_without_relations_keeps_the_last_epoch(shapes):
    write_scenes(read_scenes(shapes / "train.jsonl"), "data/train.jsonl")
    write_scenes([Scene("v", [[0, 0, 5, 5]] * 2, ["star"] * 2)], "data/val.jsonl")
    assert (
        load_checkpoint(run_lightning(["fit", "--data.root=data", "--trainer.max_epochs=3"]), "best")["epoch"]
        == 2
    )


def test_resuming_applies_a_new_learning_rate_at_the_same_step_of_the_schedule(shapes):
    model = '{"class_path": "vrdgraph.CDDN", "init_args": {"backbone": null, "decay_epochs": 2, "lr": 0.01}}'
    first = run_lightning(["fit", f"--model={model}", f"--data.root={shapes}", "--trainer.max_epochs=3"])
    resume = ["fit", f"--config={first / 'config.yaml'}", f"--ckpt_path={first / 'checkpoints/last.ckpt'}"]
    runs = [run_lightning([*resume, "--trainer.max_epochs=5", f"--model.lr={lr}"]) for lr in (0.01, 0.5, 0)]
    checkpoints = [load_checkpoint(run, "last") for run in runs]
    states = [checkpoint["optimizer_states"][0] for checkpoint in checkpoints]
    assert [state["param_groups"][0]["lr"] for state in states] == pytest.approx([1e-4, 5e-3, 0])
    assert [state["state"][0]["step"] for state in states] == [10] * 3
    torch.testing.assert_close(
        checkpoints[2]["state_dict"], load_checkpoint(first, "last")["state_dict"], rtol=0, atol=0
    )


def test_resuming_without_a_usable_optimiser_state_is_refused(shapes, capsys):
    model = json.dumps({"class_path": "vrdgraph.KVCD", "init_args": SMALL_KVCD})
    run = run_lightning(["fit", f"--model={model}", f"--data.root={shapes}"])
    resume = ["fit", f"--data.root={shapes}", "--trainer.max_epochs=2"]
    args = [*resume, f"--ckpt_path={run / 'checkpoints/last.ckpt'}", "--model.optimizer=adamw"]
    assert "started with another optimiser" in capture_cli_error(run_lightning, args, capsys)
    del (contents := load_checkpoint(run, "last"))["optimizer_states"]
    torch.save(contents, "weights.ckpt")
    assert "holds weights only" in capture_cli_error(
        run_lightning, [*resume, "--ckpt_path=weights.ckpt"], capsys
    )


@pytest.mark.parametrize(
    ("command", "hook"),
    [
        ("fit", "on_train_batch_end"),
        ("fit", "on_train_end"),
        ("test", "on_test_batch_end"),
        ("predict", "on_predict_batch_end"),
    ],
)
def test_sigterm_exits_with_status_143_and_no_result(layout_checkpoint, shapes, command, hook):
    callback = f'{{"class_path": "{__name__}.Terminate", "init_args": {{"hook": "{hook}"}}}}'
    args = [command, f"--data.root={shapes}", "--data.batch_size=2", f"--trainer.callbacks+={callback}"]
    with pytest.raises(SystemExit) as exit_info:
        run_lightning([*args, *[f"--ckpt_path={layout_checkpoint}"] * (command != "fit")])
    assert exit_info.value.code == 143
    assert not list(Path().rglob("*.json*"))
