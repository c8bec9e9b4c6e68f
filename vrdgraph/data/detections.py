"""A detections file, aligned with a dataset's splits."""

import warnings
from functools import cached_property
from pathlib import Path

from vrdgraph.data.consistency import check_names, check_size
from vrdgraph.data.problems import catch_problems
from vrdgraph.data.scene_file import read_scenes
from vrdgraph.errors import InputError
from vrdgraph.structures.names import normalize_image_name
from vrdgraph.structures.scene import Scene
from vrdgraph.structures.table import SceneTable
from vrdgraph.utils.text import format_names


class DetectionsFile:
    """A scene file of detections, which is read on first use.

    Args:
        path: The file.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = path

    def align_with_targets(self, truth: SceneTable, split: str) -> list[Scene] | None:
        """Look up and validate the detections of a split.

        Args:
            truth: The split's scenes.
            split: Its name.

        Returns:
            The detections of each scene, or None if the file has none of the split. For test, that is an
            error.
        """
        images = truth.image_keys
        missing = [image for image in images if image not in self._scenes]
        if len(missing) == len(images):
            if split != "test":
                return None
            raise InputError(
                f"{self.path} has none of the {split} images, such as {format_names(missing, 2)}. "
                "Name its images as the dataset does."
            )
        if missing:
            warnings.warn(
                f"{self.path} lacks {format_names(missing, 3)}, which get no detections.", stacklevel=2
            )
        scenes = [self._scenes.get(image) or Scene(image) for image in images]
        with catch_problems(str(self.path), None):
            for scene, size in zip(scenes, truth.sizes.tolist(), strict=True):
                scene.require_key("objects[].score")
                check_size(scene, *size)
            labels = {label for scene in self._scenes.values() for label in scene.labels}
            check_names(labels, truth.labels.categories, "detected labels")
        return scenes

    @cached_property
    def _scenes(self) -> dict[str, Scene]:
        return {
            normalize_image_name(scene.image): scene for scene in read_scenes(Path(self.path).expanduser())
        }
