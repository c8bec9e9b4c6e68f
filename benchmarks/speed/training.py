"""Training beside a bare loop."""

import contextlib
import io
import statistics
import time

import generated
import torch
from heads import make_default_model
from measure import Cost, has_bf16, measure_calls, measure_command, print_row, time_call
from pytorch_lightning import Callback, Trainer

from vrdgraph import RelationModel, SceneDataModule

BATCH = 32


class EpochTimer(Callback):
    """Times each epoch, with its loading, logging and validation. It can run a baseline after each."""

    def __init__(self):
        self.epochs, self.baselines, self.start = [], [], 0.0

    def on_train_epoch_start(self, trainer, model):
        self.start = time.perf_counter()

    def on_train_epoch_end(self, trainer, model):
        self.epochs.append(time.perf_counter() - self.start)
        if baseline := getattr(EpochTimer, "baseline", None):
            self.baselines.append(time_call(baseline))


def make_bare_epoch(data, device, compiled=False, precision=None):
    """An epoch of forward, backward and update, on batches that are ready."""
    model = RelationModel().build(data.vocabulary).to(device)
    batches = [batch.to(device) for batch in data.loader("train", model)]
    optimizer, forward = torch.optim.AdamW(model.parameters()), torch.compile(model) if compiled else model

    def run_epoch():
        for batch in batches:
            with torch.autocast(device, precision, enabled=precision is not None):
                output = forward(batch.inputs, batch.targets)
                loss = sum(model.losses[0](output, output.targets).values())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return run_epoch


def benchmark_fit(directory, device):
    from vrdgraph.cli.experiment import ExperimentCLI

    for count in (1000, 10_000):
        root = generated.write_dataset(directory / str(count), train=count, val=count // 20)
        EpochTimer.baseline = staticmethod(make_bare_epoch(SceneDataModule(root, batch_size=BATCH), device))
        flags = ["--config=layout", f"--data.root={root}", f"--trainer.default_root_dir={directory}"]
        flags += [f"--trainer.accelerator={device}", "--trainer.devices=1", "--data.min_epoch=0"]
        epochs = f"--trainer.max_epochs={8 if count == 1000 else 2}"
        with contextlib.redirect_stdout(io.StringIO()):
            cli = ExperimentCLI(["fit", *flags, epochs, "--trainer.callbacks+=training.EpochTimer"])
        (timer,) = (x for x in cli.trainer.callbacks if isinstance(x, EpochTimer))
        cost, bare = (Cost(statistics.median(x)) for x in (timer.epochs, timer.baselines))
        print_row(f"`lightning fit`, `layout`, an epoch of {count:,} images", cost, "a bare loop", bare)
        if count == 1000:
            command_cost = measure_command("lightning", "fit", *flags)
            print_row("The whole command, 8 such epochs", command_cost, "a bare loop", Cost(8 * bare.seconds))


def benchmark_cache(directory, device):
    model, timer = make_default_model(), EpochTimer()
    data = SceneDataModule(
        generated.write_dataset(directory, images=True, train=400, val=20), batch_size=BATCH
    )
    model.load_pretrained = lambda: None  # the weights do not change the time
    no_output = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(
        max_epochs=4,
        accelerator=device,
        devices=1,
        callbacks=[timer],
        **no_output,
        enable_model_summary=False,
    )
    trainer.fit(model, data)
    first, *later = timer.epochs
    print_row(
        "`Trainer.fit`, `default`, a later epoch of 400 images",
        Cost(statistics.median(later)),
        "the first",
        Cost(first),
    )


def benchmark_step(directory, device):
    data = SceneDataModule(
        generated.write_dataset(directory, train=10 * BATCH), batch_size=BATCH, val_images=0
    )
    variants = {"`torch.compile`": {"compiled": True}}
    if has_bf16(device):
        variants["bf16"] = {"precision": torch.bfloat16}
    plain, *others = measure_calls(
        make_bare_epoch(data, device),
        *(make_bare_epoch(data, device, **x) for x in variants.values()),
        seconds=25,
    )
    for name, cost in zip(variants, others, strict=True):
        print_row(f"Ten training steps of `layout`, {name}", cost, "float32, not compiled", plain)


def benchmark_processes(directory, device):
    if device == "cuda" and torch.cuda.device_count() < 2:
        return
    root = generated.write_dataset(directory, train=8000, val=400)
    flags = ["--config=layout", f"--data.root={root}", f"--trainer.default_root_dir={directory}"]
    flags += [f"--trainer.accelerator={device}", "--trainer.max_epochs=3"]
    one, two = (measure_command("lightning", "fit", *flags, f"--trainer.devices={x}") for x in (1, 2))
    print_row("`lightning fit`, 3 epochs of 8,000 images, two processes", two, "one process", one)
