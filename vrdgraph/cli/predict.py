"""``vrdgraph predict``."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import torch
from tqdm import tqdm

from vrdgraph.cli.outputs import check_output
from vrdgraph.data.images import ImageFinder, find_image, is_image, list_images
from vrdgraph.data.readers.scene_files import read_settings
from vrdgraph.data.scene_file import is_prediction_file, read_scenes, write_scenes
from vrdgraph.errors import DataNotFoundError, InputError
from vrdgraph.inference.prediction import predict_scenes
from vrdgraph.models import RelationModel, SceneModel
from vrdgraph.structures.relation_selection import MAX_SHOWN_PAIRS
from vrdgraph.structures.scene import Scene, Task
from vrdgraph.utils.files import write_atomically
from vrdgraph.utils.text import format_names


def run_command(
    checkpoint: str,
    inputs: list[Path],
    out: Path | None,
    draw: Path | None,
    top: int,
    pairs: str,
    images: Path | None,
    detector: str | None,
    balance: float | None,
    overwrite: bool,
) -> None:
    """Predict the scene graphs of scene files, images or directories.

    Args:
        checkpoint: A file or a URL.
        inputs: The inputs.
        out: The scene file to write; None to print.
        draw: The directory for drawings; None for none.
        top: How many triplets and pairs of an image to keep.
        pairs: ``all`` or ``annotated``.
        images: The directory of a scene file's images, if not its own.
        detector: Replaces the model's detector.
        balance: Replaces the model's ``balance``.
        overwrite: Replace any kind of file.
    """
    sources = [_read_input(path, images) for path in inputs]
    if out:
        models = [Path(name).expanduser() for name in (checkpoint, detector) if name]
        photos = [Path(scene.image) for scenes, _, task in sources if task == "sgdet" for scene in scenes]
        check_output(out, [*models, *inputs, *photos], overwrite, "a file of predictions", is_prediction_file)
    model = SceneModel.load_from_checkpoint(checkpoint, "cuda" if torch.cuda.is_available() else "cpu")
    if balance is not None and isinstance(model, RelationModel):
        model.balance = balance
    names = Counter(scene.image for scenes, _, _ in sources for scene in scenes)
    if repeated := [name for name, times in names.items() if times > 1]:
        raise InputError(
            f"{format_names(repeated, 3)} is in two of the inputs. Predict them in separate runs."
        )
    if detector and not all(task == "sgdet" for _, _, task in sources):
        raise InputError(
            "--detector is for images and directories. A scene file's objects are taken as given."
        )

    problems: list[str] = []

    def iterate_predictions() -> Iterator[Scene]:
        for path, (scenes, directory, task) in zip(inputs, sources, strict=True):
            needs_pixels = model.needs_pixels or detector
            files = [Path(scene.image) for scene in scenes]
            if needs_pixels and task != "sgdet":
                files = list(map(ImageFinder(directory).find, (scene.image for scene in scenes)))
            for scene in predict_scenes(
                model,
                scenes,
                files,
                task=task,
                detector=detector,
                top=top,
                annotated_pairs=pairs == "annotated",
                exact_sizes=task == "sgdet" or read_settings(path.parent).exact_sizes,
                problems=problems,
            ):
                if draw:
                    _save_drawing(scene, directory, draw, top)
                yield scene
        if problems and len(problems) == len(names):  # so that an earlier --out is not replaced by nothing
            raise InputError("\n".join(problems))

    progress = tqdm(iterate_predictions(), total=len(names), unit="image", disable=None)
    if out:
        write_scenes(progress, out)
    else:
        for scene in progress:
            tqdm.write(scene.summary(min(top, MAX_SHOWN_PAIRS)))
    if problems:
        raise InputError("\n".join([f"{len(problems):,} of {len(names):,} images were left out:", *problems]))


def _read_input(path: Path, images: Path | None) -> tuple[list[Scene], Path, Task]:
    """An input's scenes, the directory of their images, and the task: sgdet if objects are to be found."""
    if path.is_dir():
        files = list_images(path)
    elif is_image(path):
        files = [path]
    elif scenes := read_scenes(path):
        return scenes, images or path.parent, "predcls"
    else:
        raise InputError(f"{path} has no scenes. Name a scene file with a line for each image.")
    return [Scene(str(file)) for file in files], Path(), "sgdet"


def _save_drawing(scene: Scene, image_directory: Path, out_dir: Path, top: int) -> None:
    from vrdgraph.drawing import draw  # matplotlib is slow to import

    image = None
    with suppress(DataNotFoundError):  # a model without pixels needs no image file
        image = find_image(scene.image, image_directory)
    # Only the file's own name is used, so nothing is written outside the directory or replaced.
    stem = re.sub(r"[^\w.-]", "_", Path(scene.image).stem)[:100] or "scene"
    paths = (out_dir / (f"{stem}-{i}.png" if i > 1 else f"{stem}.png") for i in count(1))
    path = next(path for path in paths if not os.path.lexists(path))  # a dangling link is not followed
    with write_atomically(path) as temporary_path:
        draw(scene, image, min(top, MAX_SHOWN_PAIRS)).savefig(temporary_path, format="png")
