import json
import random
from pathlib import Path

import pytest
from pytorch_lightning import Trainer

from vrdgraph import Scene
from vrdgraph.cli import files, lightning
from vrdgraph.data.dataset import SceneDataset
from vrdgraph.parts import Objects

REPOSITORY = Path(__file__).resolve().parents[1]
TINY = {
    "backbone": "resnet10t",
    "pretrained": False,
    "stage": 1,
    "image_size": (32, 48),
    "pool_size": 3,
    "appearance_channels": 16,
    "channels": 8,
    "lr": 2e-3,
}
SMALL_KVCD = {"backbone": None, "hidden_channels": 8, "pair_channels": 12}
SMALL_DETECTOR = {
    "backbone": "test_resnet",
    "pretrained": False,
    "min_size": 96,
    "max_size": 128,
    "pyramid_channels": 16,
    "head_channels": 64,
    "smallest_anchor": 20,
    "proposals": 40,
    "lr": 4e-3,
}


def make_trainer(**kwargs):
    no_output = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    return Trainer(**{"max_epochs": 1, "accelerator": "cpu", **no_output, **kwargs})


def fit(model, data, **kwargs):
    fitted = make_trainer(**kwargs)
    fitted.fit(model, data)
    return fitted


def make_batch(scenes, vocabulary, **kwargs):
    return SceneDataset(scenes, vocabulary, **kwargs).load_batch(range(len(scenes)))


def get_true_objects(batch):
    return Objects.from_flat_scenes(batch.targets)


def capture_cli_error(command, args, capsys):
    """Run a command that must exit with status 2, and return its standard error."""
    with pytest.raises(SystemExit) as exit_:
        command([str(arg) for arg in args])
    message = capsys.readouterr().err
    assert exit_.value.code == 2
    assert "Traceback" not in message
    return message


def run_vrdgraph(args):
    files.main([str(arg) for arg in args])


def run_lightning(args):
    """Run a command for one epoch on the CPU, unless ``args`` say otherwise. Returns its run directory."""
    command, *flags = map(str, args)
    configs = [flag for flag in flags if flag.startswith("--config")]
    defaults = ["--trainer.max_epochs=1", "--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false"]
    lightning.main([command, *configs, *defaults, *(flag for flag in flags if flag not in configs)])
    return max(Path("runs").iterdir(), key=lambda path: int(path.name.removeprefix("version_")))


def read_result(run_directory, name="test"):
    return json.loads((run_directory / f"{name}.json").read_text())[0]


def make_riding_scene(image, predicate="ride", labels=("person", "horse"), **kwargs):
    boxes = [[10, 5, 30, 35], [5, 20, 50, 45]]
    return Scene(image, boxes, labels, relations=[(0, predicate, 1)], **kwargs)


def make_random_scenes(seed, count=12, relations=8, scored=False, labels="ab", predicates="pqr"):
    """Few distinct values, so that overlaps, duplicates, self-pairs and tied scores are all common."""
    rng = random.Random(seed)
    scenes = []
    for i in range(count):
        corners = [(rng.randrange(0, 12, 2), rng.randrange(0, 6, 2)) for _ in range(rng.randrange(6))]
        size = rng.randint(0, relations) if corners else 0
        scenes.append(
            Scene(
                f"{i}.jpg",
                [(x, y, x + rng.choice([11, 15]), y + 15) for x, y in corners],
                rng.choices(labels, k=len(corners)),
                [[rng.randrange(len(corners)) for _ in range(size)] for _ in range(2)],
                rng.choices(predicates, k=size),
                relation_scores=[rng.randrange(8) for _ in range(size)] if scored else None,
            )
        )
    return scenes
