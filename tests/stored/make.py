"""Writes the missing files of the current checkpoint format. Existing files never change."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorch_lightning import Trainer

from vrdgraph import CDDN, KVCD, DetectionModel, RelationModel, SceneDataModule, parts, write_scenes
from vrdgraph.checkpoint.format import FORMAT_VERSION
from vrdgraph.data import write_shapes

BACKBONE = {"backbone": "test_resnet", "stage": 0, "image_size": 32, "pool_size": 2}
DETECTOR = {"min_size": 64, "max_size": 64, "pyramid_channels": 2, "head_channels": 4, "proposals": 4}
TRAINER = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def make_resumable_model():
    return RelationModel(
        features=[parts.WordVectors(2), parts.Layout(2, 2)],
        contexts=[parts.NeighbourAttention(2, 2, 1, strangers=0, dropout=0)],
        pairs=parts.AllPairs(),
        head=parts.MLPHead(2, dropout=0),
    )


# Each takes the directory, which has the checkpoints of the earlier entries.
MODELS = {
    "default": lambda _: RelationModel(
        features=[parts.WordVectors(8), parts.Layout(8, 8)],
        contexts=[parts.NeighbourAttention(8, 4, 2)],
        head=parts.WithoutRepeats(parts.MLPHead(8)),
    ),
    "cddn": lambda _: CDDN(None, channels=8, pair_budget=6),
    "kvcd": lambda _: KVCD(None, hidden_channels=2, pair_channels=12),
    "pixels": lambda _: RelationModel(
        features=[
            parts.Appearance(**BACKBONE, pretrained=False, out_channels=2),
            parts.FrozenAppearance(**BACKBONE, out_channels=2),
        ],
        contexts=[],
        head=parts.MLPHead(4),
    ),
    "detector": lambda _: DetectionModel("lcnet_035", pretrained=False, **DETECTOR),
    "kvcd_detector": lambda directory: KVCD(
        detector=parts.FasterRCNN(directory / "detector.ckpt", max_objects=4, score_threshold=0),
        hidden_channels=2,
        pair_channels=2,
        dependency="vis+ctx",
    ),
}


def write_dataset(directory):
    root = write_shapes(directory, train=24, val=5, test=1)
    (root / "vectors.txt").write_text("star 1 0\ncircle 0 1\nsquare 1 1\ntriangle 1 -1\n")
    return root


def predict_scene(model, name, root):
    (scene,) = SceneDataModule(root).scenes("test")
    given = () if "detector" in name else (scene.boxes, scene.labels)
    predicted = model.predict(root / scene.image, *given, top=5)
    predicted.image = "x"
    return predicted


def resume_run(path, root):
    """Continue for one epoch. It is one batch without dropout or sampling, so no seed affects it."""
    trainer, model = Trainer(max_epochs=3, **TRAINER), make_resumable_model()
    trainer.fit(model, SceneDataModule(root, batch_size=24), ckpt_path=path)
    return model


def write_files(directory, root):
    for name, make_model in MODELS.items():
        if not (path := directory / f"{name}.ckpt").exists():
            torch.manual_seed(0)
            trainer, model = Trainer(max_epochs=1, **TRAINER), make_model(directory)
            data = SceneDataModule(root, word_vectors=root / "vectors.txt")
            model.load_pretrained = model.load_pretrained if "detector" in name else lambda: None
            trainer.fit(model, data)
            trainer.save_checkpoint(path, weights_only=True)
            write_scenes([predict_scene(model, name, root)], path.with_suffix(".jsonl"))
    if not (path := directory / "resumable.ckpt").exists():
        torch.manual_seed(0)
        trainer = Trainer(max_epochs=2, **TRAINER)
        trainer.fit(make_resumable_model(), SceneDataModule(root, batch_size=24))
        trainer.save_checkpoint(path)
        write_scenes([predict_scene(resume_run(path, root), "", root)], directory / "resumed.jsonl")


if __name__ == "__main__":
    (output_directory := Path("tests/stored", f"format_{FORMAT_VERSION}")).mkdir(exist_ok=True)
    with TemporaryDirectory() as temporary:
        write_files(output_directory, write_dataset(Path(temporary)))
