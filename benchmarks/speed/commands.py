"""Whole commands and the Python calls behind them."""

import io

import generated
import numpy as np
import torch
from measure import Cost, measure_calls, measure_command, print_row
from PIL import Image
from pytorch_lightning import Trainer

from vrdgraph import RelationModel, SceneDataModule, draw, read_scenes, write_scenes

READ = "import json, sys; all(json.loads(line) for file in sys.argv[1:] for line in open(file))"


def benchmark_start(directory, device):
    truth = generated.write_dataset(directory, test=10) / "test.jsonl"
    write_scenes(
        generated.make_predictions(read_scenes(truth)), predictions := directory / "predictions.jsonl"
    )
    baselines = {
        x: measure_command("python", "-c", f"import {x}", runs=3) for x in ("torch", "pytorch_lightning.cli")
    }
    for name, line, module in [
        ("`vrdgraph --help`", ["vrdgraph", "--help"], "torch"),
        ("`vrdgraph evaluate`, 10 images", ["vrdgraph", "evaluate", truth, predictions], "torch"),
        ("`lightning --help`", ["lightning", "--help"], "torch"),
        ("`lightning fit --help`", ["lightning", "fit", "--help"], "pytorch_lightning.cli"),
    ]:
        print_row(name, measure_command(*line, runs=3), f"`import {module}`", baselines[module])


def benchmark_predict(directory, device):
    checkpoint = _train_checkpoint(directory)
    model = RelationModel.load_from_checkpoint(checkpoint, device)
    for count in (1, 5000):
        data = SceneDataModule(generated.write_dataset(directory / str(count), test=count), batch_size=32)
        scenes, batches = list(data.scenes("test")), [x.to(device) for x in data.loader("test", model)]
        columns = [[getattr(scene, name) for scene in scenes] for name in ("image", "boxes", "labels")]

        @torch.inference_mode()
        def run_forward(batches=batches):
            for batch in batches:
                model(batch.inputs)

        cost, bare = measure_calls(
            lambda columns=columns: model.predict(*columns), run_forward, warm=count == 1
        )
        images, baseline = f"{count:,} image{'s' * (count > 1)}", "the forward pass on ready batches"
        print_row(f"`model.predict`, {images}", cost, baseline, bare)
        both = Cost(
            bare.seconds + measure_command("python", "-c", "import pytorch_lightning", runs=2).seconds
        )
        flags = [
            f"--ckpt_path={checkpoint}",
            f"--data.root={data.root}",
            f"--trainer.default_root_dir={directory}",
        ]
        for line in (
            ["vrdgraph", "predict", checkpoint, data.root / "test.jsonl", "--out", directory / "out.jsonl"],
            *(["lightning", x, *flags, f"--trainer.accelerator={device}"] for x in ("predict", "test")),
        ):
            print_row(
                f"`{line[0]} {line[1]}`, {images}",
                measure_command(*line),
                "that and `import pytorch_lightning`",
                both,
            )


def benchmark_files(directory, device):
    import onnxruntime
    from matplotlib.figure import Figure

    for count in (100, 50_000):
        root = generated.write_dataset(directory / str(count), train=count)
        reading = measure_command("python", "-c", READ, root / "train.jsonl")
        for line in (["check", root], ["convert", root, root / "converted"]):
            print_row(
                f"`vrdgraph {line[0]}`, {count:,} scenes",
                measure_command("vrdgraph", *line),
                "`json` reading them",
                reading,
            )

    checkpoint, (scene,) = _train_checkpoint(directory), generated.make_scenes(1, 20)
    model, image = (
        RelationModel.load_from_checkpoint(checkpoint),
        Image.effect_noise((800, 600), 20).convert("RGB"),
    )
    predicted = model.predict(image, scene.boxes, scene.labels)

    def draw_photo():
        figure = Figure(figsize=(13, 6))
        figure.add_subplot().imshow(image)
        figure.savefig(io.BytesIO())

    cost, baseline_cost = measure_calls(lambda: draw(predicted, image).savefig(io.BytesIO()), draw_photo)
    print_row("`draw`, saved", cost, "matplotlib, the photo alone", baseline_cost)

    exporting = measure_command("vrdgraph", "export", checkpoint, directory / "model.onnx")
    print_row(
        "`vrdgraph export`",
        exporting,
        "its imports",
        measure_command("python", "-c", "import pytorch_lightning, onnxscript"),
    )
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(directory / "model.onnx", settings)
    inputs = {"boxes": np.float32(scene.boxes), "labels": np.arange(20), "scores": np.ones(20, np.float32)}
    cost, baseline_cost = measure_calls(
        lambda: session.run(None, inputs), lambda: model.predict(image, scene.boxes, scene.labels)
    )
    print_row("The export in onnxruntime, 20 objects", cost, "`model.predict`", baseline_cost)


def _train_checkpoint(directory):
    data = SceneDataModule(generated.write_dataset(directory / "trained", train=1000), val_images=0)
    no_output = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    trainer = Trainer(max_epochs=1, devices=1, **no_output)
    trainer.fit(RelationModel(), data)
    trainer.save_checkpoint(directory / "model.ckpt")
    return directory / "model.ckpt"
