"""The native layout: a scene file for each split, and optionally the dataset's settings."""

from pathlib import Path
from typing import Any

import msgspec

from vrdgraph.data.problems import catch_problems
from vrdgraph.data.readers.base import Reader, Split, find_split_file
from vrdgraph.data.scene_file import read_scenes
from vrdgraph.data.text import read_json
from vrdgraph.structures.scene import Protocol, Scene

SETTINGS_FILE = "vrdgraph.json"


class DatasetSettings(msgspec.Struct, forbid_unknown_fields=True):
    """The attributes of a ``Reader`` that scene files cannot hold. ``vrdgraph convert`` stores them."""

    protocol: Protocol = "vg"
    exact_sizes: bool = True
    val_from_train: bool = False


class SceneFileReader(Reader):
    expects = "train.jsonl, val.jsonl or test.jsonl"

    def __init__(self, root: Path, *args: Any, **kwargs: Any) -> None:
        super().__init__(root, *args, **kwargs)
        vars(self).update(msgspec.structs.asdict(read_settings(root)))

    def file(self, split: Split) -> Path:
        return find_split_file(self.root, "{}.jsonl", split)

    def parse(self, file: Path, split: Split) -> list[Scene]:
        scenes = read_scenes(file, self.problems)
        for scene in (scene for scene in scenes if scene.ignored_keys):
            with catch_problems(str(file), self.problems):
                scene.require_key("relations")
        return scenes


def read_settings(directory: Path) -> DatasetSettings:
    """Read the settings of scene files.

    Args:
        directory: Their directory.

    Returns:
        The contents of its ``vrdgraph.json``, or the defaults.
    """
    if not (file := directory / SETTINGS_FILE).is_file():
        return DatasetSettings()
    return read_json(file, DatasetSettings, 'Correct it; for example, {"protocol": "vrd"}.')
