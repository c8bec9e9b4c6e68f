"""Converting the arguments of ``SceneModel.predict`` to scenes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from vrdgraph.data.images import list_images
from vrdgraph.errors import InputError
from vrdgraph.inference.prediction import predict_scenes
from vrdgraph.inference.predictor import Predictor
from vrdgraph.structures.scene import Scene, Task


def predict_images(
    model: Predictor, images: Any, boxes: Any, labels: Any, scores: Any, **options: Any
) -> Scene | list[Scene]:
    """Implement ``SceneModel.predict``.

    Args:
        model: A trained model.
        images: One image, or a list, a directory or a 4-dimensional array of them.
        boxes: ``[N, 4]``, or None. For several images, an entry for each.
        labels: ``N`` names, or None; likewise.
        scores: ``[N]`` confidences, or None; likewise.
        **options: As for ``predict_scenes``.

    Returns:
        A scene for one image, and a list for several.
    """
    if boxes is None and (labels is not None or scores is not None):
        raise InputError("Give boxes with the labels: one box for each name.")
    task: Task = "sgdet" if boxes is None else "sgcls" if labels is None else "predcls"
    if isinstance(images, str | Path) and str(images) and Path(images).expanduser().is_dir():
        images = list_images(Path(images).expanduser())
    is_list = isinstance(images, Iterable) and not isinstance(images, str) and getattr(images, "ndim", 4) == 4
    sources = [Path(x).expanduser() if isinstance(x, str) else x for x in (images if is_list else [images])]
    columns = [[None] * len(sources) if x is None else x if is_list else [x] for x in (boxes, labels, scores)]
    if any(len(column) != len(sources) for column in columns):
        raise InputError(f"For {len(sources)} images, boxes, labels and scores need an entry for each.")

    scenes = [_create_scene(model, i, *row) for i, row in enumerate(zip(sources, *columns, strict=True))]
    predictions = predict_scenes(model, scenes, sources, task=task, **options)
    return list(tqdm(predictions, total=len(scenes), unit="image", delay=1)) if is_list else next(predictions)


def _create_scene(model: Predictor, index: int, source: Any, boxes: Any, labels: Any, scores: Any) -> Scene:
    name = source if isinstance(source, Path) else getattr(source, "filename", "") or f"image {index}"
    boxes, scores = (x.tolist() if isinstance(x, torch.Tensor) else x for x in (boxes, scores))
    boxes = () if boxes is None else boxes
    if labels is None:  # placeholders, which the task withholds from the model
        labels = model.vocabulary.objects[:1] * len(boxes)
    return Scene(str(name), boxes, labels, object_scores=scores)
