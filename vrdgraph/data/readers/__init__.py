"""The readers of dataset layouts, and detecting a directory's layout."""

from pathlib import Path

from vrdgraph.data.readers.base import Reader
from vrdgraph.data.readers.coco import CocoReader, InlineCocoReader
from vrdgraph.data.readers.psg import PSGReader
from vrdgraph.data.readers.scene_files import SceneFileReader
from vrdgraph.data.readers.vg150 import VG150Reader
from vrdgraph.data.readers.visual_genome import VisualGenomeReader
from vrdgraph.data.readers.vrd import VRDReader
from vrdgraph.errors import DataNotFoundError

READERS: list[type[Reader]] = [
    SceneFileReader,
    VRDReader,
    VG150Reader,
    VisualGenomeReader,
    CocoReader,
    InlineCocoReader,
    PSGReader,
]


def register_reader(layout: type[Reader]) -> type[Reader]:
    """Make every interface recognise a layout, before the built-in ones. Use it as a class decorator.

    Args:
        layout: A ``Reader`` subclass.

    Returns:
        The class.
    """
    READERS.insert(0, layout)
    return layout


def open_dataset(
    root: str | Path, top_objects: int | None = None, top_predicates: int | None = None
) -> Reader:
    """Detect a dataset's layout from its files.

    Args:
        root: The dataset directory.
        top_objects: As for ``Reader``.
        top_predicates: As for ``Reader``.

    Returns:
        Its reader.
    """
    root = Path(root).expanduser()
    if not root.is_dir():
        raise DataNotFoundError(f"{root} is not a directory. Give the directory that holds the dataset.")
    for layout in READERS:
        if (reader := layout(root, top_objects, top_predicates)).splits:
            return reader
    expected = "; or ".join(layout.expects for layout in READERS)
    raise DataNotFoundError(f"{root} holds no dataset. It needs {expected}.")
