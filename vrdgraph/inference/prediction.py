"""Predicting scenes, in batches of bounded memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from vrdgraph.data.dataset import SceneDataset
from vrdgraph.data.images import ImageSource
from vrdgraph.data.problems import Problems
from vrdgraph.errors import InputError
from vrdgraph.inference.predictor import Predictor, load_external_detector
from vrdgraph.parts import Detector
from vrdgraph.structures.batch import Batch, Inputs
from vrdgraph.structures.scene import Scene, Task

TOP = 100  # the largest K of both protocols
IMAGE_BATCH_SIZE, BOX_BATCH_SIZE = 4, 256  # with and without pixels


def predict_batch(model: Predictor, batch: Batch, top: int, features: bool = False) -> list[Scene]:
    """Predict one batch.

    Args:
        model: A trained model in evaluation mode.
        batch: ``B`` scenes on the model's device.
        top: Keep this many triplets, and the best predicate of this many pairs.
        features: Keep the feature vectors.

    Returns:
        ``B`` scenes.
    """
    if top < 1:
        raise InputError(f"top must be at least 1; got {top}.")
    if not batch.scenes:  # in a distributed run, a process's last batch may be padding only
        return []
    decoded = model.decode(batch.inputs, top, features)
    scenes = decoded.to_scenes(batch.scenes, batch.label_names, model.vocabulary.predicates)
    if batch.inputs.images is not None:
        for scene, size in zip(scenes, batch.inputs.images.sizes.round().long().tolist(), strict=True):
            scene.width, scene.height = scene.width or size[0], scene.height or size[1]
    return scenes


def predict_scenes(
    model: Predictor,
    scenes: Sequence[Scene],
    images: Sequence[ImageSource] = (),
    *,
    task: Task = "predcls",
    detector: Detector | str | Path | None = None,
    top: int = TOP,
    annotated_pairs: bool = False,
    features: bool = False,
    exact_sizes: bool = True,
    problems: Problems = None,
) -> Iterator[Scene]:
    """Predict the relations of scenes.

    Args:
        model: A trained model.
        scenes: The input. Their predicates are ignored.
        images: Each scene's image, if the model or the detector needs pixels.
        task: What is taken from the scenes: boxes and labels (predcls), boxes (sgcls) or neither (sgdet).
        detector: Replaces the model's own.
        top: Keep this many triplets, and the best predicate of this many pairs.
        annotated_pairs: Score only the pairs that a scene relates.
        features: Keep the feature vectors.
        exact_sizes: Refuse an image whose size is not its scene's.
        problems: If it is a list, an unusable image is reported in it and skipped.

    Yields:
        One prediction for each scene, in order.
    """
    for scene in scenes if task == "predcls" else ():
        scene.require_key("objects[].score")
        if annotated_pairs:
            scene.require_key("relations")
    external = None if detector is None or task == "predcls" else load_external_detector(detector, model)
    dataset = SceneDataset(
        scenes,
        model.vocabulary,
        task=task,
        annotated_pairs=annotated_pairs,
        images=images if model.needs_pixels or external is not None else (),
        exact_sizes=exact_sizes,
        detector_labels=model.detector_labels if external is None else external.labels,
    )
    modes = {module: module.training for module in model.modules()}
    for batch in _iterate_batches(dataset, problems):
        batch = batch.to(model.device)
        try:
            with torch.inference_mode():
                if external is not None:
                    batch.inputs.detections = external(Inputs(detect=True, images=batch.inputs.images))
                predictions = predict_batch(model.eval(), batch, top, features)
        finally:
            for module, training in modes.items():
                module.training = training
        yield from predictions


def _iterate_batches(dataset: SceneDataset, problems: Problems) -> Iterator[Batch]:
    batch_size, rows = IMAGE_BATCH_SIZE if dataset.images else BOX_BATCH_SIZE, range(len(dataset))
    for start in rows[::batch_size]:
        for group in dataset.split_rows(rows[start : start + batch_size]):
            yield from _load_batches(dataset, group, problems)


def _load_batches(dataset: SceneDataset, rows: list[int], problems: Problems) -> Iterator[Batch]:
    """One batch, or, if an image is unreadable, one for each of the others."""
    try:
        batch = dataset.load_batch(rows)
        if batch.inputs.images is not None:
            batch.inputs.images.decode()
    except InputError as error:
        if problems is None:
            raise
        if len(rows) == 1:
            problems.append(str(error))
        for row in rows if len(rows) > 1 else ():
            yield from _load_batches(dataset, [row], problems)
    else:
        yield batch
