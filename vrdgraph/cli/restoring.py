"""Refusing flags that would make a command on a checkpoint do something else than the user meant."""

from typing import Any

from vrdgraph.checkpoint.format import unpack_vocabulary
from vrdgraph.data.datamodule import SceneDataModule
from vrdgraph.data.shapes import LABELS
from vrdgraph.errors import InputError
from vrdgraph.parts import FasterRCNN, HuggingFaceDetector


def check_dataset_is_named(data: SceneDataModule, checkpoint: dict[str, Any], path: str) -> None:
    """Raise an ``InputError`` if the data defaults to Shapes for a checkpoint of other data.

    Args:
        data: The command's datamodule.
        checkpoint: The checkpoint's contents.
        path: Its path, for the message.
    """
    has_shape_labels = tuple(unpack_vocabulary(checkpoint).objects) == LABELS
    if data.root is None and not checkpoint.get(type(data).__qualname__, {}).get("shapes", has_shape_labels):
        raise InputError(
            f"{path} was not trained on the built-in Shapes, which is the default dataset. "
            "Name the dataset with --data.root."
        )


def check_detector_is_unchanged(model: Any, stored_model: Any, checkpoint: dict[str, Any]) -> None:
    """Raise an ``InputError`` if the flags name other detector weights than the checkpoint would restore.

    Args:
        model: The command's model.
        stored_model: The checkpoint's model, without the flags.
        checkpoint: The checkpoint's contents.
    """
    match getattr(model, "detector", None), getattr(stored_model, "detector", None):
        case [HuggingFaceDetector() as new, HuggingFaceDetector() as old] if new.name != old.name:
            argument = f"name {new.name}"
        case [FasterRCNN() as new, FasterRCNN() as old] if str(new.checkpoint) != str(old.checkpoint):
            if not new.has_other_weights(checkpoint["state_dict"]):
                return
            argument = f"checkpoint {new.checkpoint}"
        case _:
            return
    raise InputError(
        f"--model.detector.{argument} would have no effect, because the trained model holds its own "
        "detector. Leave it out, or give the other detector's output with --data.detections."
    )
