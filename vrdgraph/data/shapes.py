"""Shapes: a small generated dataset with real pixels and three kinds of predicate.

Two circles and two or three other shapes stand on a 3 x 3 grid. An ordered pair takes the first rule
that applies, and no relation if none does:

1. Appearance: one circle is "brighter than" the other, which is "darker than" it.
2. Classes: a triangle "pops" a circle and a star "decorates" a square, wherever they are.
3. Geometry: "left of" and "right of" within a row, "above" and "below" within a column.

Shade is drawn independently of class, position, size and order, so only pixels determine the first kind.
"""

import atexit
import colorsys
import math
import random
import shutil
from functools import cache
from itertools import permutations
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from PIL import Image, ImageDraw

from vrdgraph.data.scene_file import write_scenes
from vrdgraph.errors import InputError
from vrdgraph.structures.scene import Scene

GRID, CELL = 3, 64
BACKGROUND = (128, 128, 128)
CLASS_PREDICATES = {("triangle", "circle"): "pops", ("star", "square"): "decorates"}
LABELS = ("circle", "square", "star", "triangle")


class _Shape(NamedTuple):
    label: str
    row: int
    column: int
    lightness: float


def write_shapes(folder: str | Path, train: int = 400, val: int = 50, test: int = 100, seed: int = 0) -> Path:
    """Generate the Shapes dataset as scene files and images.

    Args:
        folder: A new or empty directory.
        train: The number of training images.
        val: The number of validation images.
        test: The number of test images.
        seed: The random seed.

    Returns:
        The directory.
    """
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Give a new directory for Shapes.")
    (folder / "images").mkdir(parents=True)
    for split, count in (("train", train), ("val", val), ("test", test)):
        rng = random.Random(f"{split} {seed}")
        scenes = [_generate_scene(folder, f"images/{split}_{i:04}.png", rng) for i in range(count)]
        if scenes:
            write_scenes(scenes, folder / f"{split}.jsonl")
    return folder


@cache
def get_default_shapes() -> Path:
    """Generate the default Shapes dataset, once for each process.

    Returns:
        A temporary directory, which is removed at exit.
    """
    directory = mkdtemp(prefix="vrdgraph-shapes-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return write_shapes(directory)


def _generate_scene(directory: Path, name: str, rng: random.Random) -> Scene:
    others = rng.choices(["square", "triangle", "star"], k=rng.randint(2, 3))
    shades = [rng.uniform(0.15, 0.3), rng.uniform(0.7, 0.85)]
    appearances = [("circle", shade) for shade in shades] + [(label, rng.choice(shades)) for label in others]
    rng.shuffle(appearances)
    cells = rng.sample(range(GRID * GRID), len(appearances))
    shapes = [
        _Shape(label, cell // GRID, cell % GRID, shade)
        for (label, shade), cell in zip(appearances, cells, strict=True)
    ]

    image = Image.new("RGB", (GRID * CELL, GRID * CELL), BACKGROUND)
    boxes = [_draw_shape(ImageDraw.Draw(image), shape, rng) for shape in shapes]
    image.save(directory / name, compress_level=1)

    pairs = permutations(range(len(shapes)), 2)
    relations = [(s, predicate, o) for s, o in pairs if (predicate := _get_predicate(shapes[s], shapes[o]))]
    labels = [shape.label for shape in shapes]
    return Scene(name, boxes, labels, relations=relations, width=image.width, height=image.height)


def _draw_shape(canvas: ImageDraw.ImageDraw, shape: _Shape, rng: random.Random) -> tuple[int, ...]:
    radius = rng.randint(CELL // 4, 3 * CELL // 8)
    x, y = (cell * CELL + CELL // 2 + rng.randint(-6, 6) for cell in (shape.column, shape.row))
    colour = tuple(round(255 * c) for c in colorsys.hls_to_rgb(rng.random(), shape.lightness, 0.8))
    box = (x - radius, y - radius, x + radius, y + radius)
    if shape.label == "circle":
        canvas.ellipse(box, colour)
    elif shape.label == "square":
        canvas.rectangle(box, colour)
    elif shape.label == "triangle":
        canvas.polygon([(x, y - radius), (x - radius, y + radius), (x + radius, y + radius)], colour)
    else:
        spokes = [(radius * (0.45 if i % 2 else 1), i * math.pi / 5) for i in range(10)]
        canvas.polygon([(x + r * math.sin(angle), y - r * math.cos(angle)) for r, angle in spokes], colour)
    return box


def _get_predicate(s: _Shape, o: _Shape) -> str | None:
    if s.label == o.label == "circle":
        return "brighter than" if s.lightness > o.lightness else "darker than"
    if (s.label, o.label) in CLASS_PREDICATES:
        return CLASS_PREDICATES[s.label, o.label]
    if s.row == o.row:
        return "left of" if s.column < o.column else "right of"
    if s.column == o.column:
        return "above" if s.row < o.row else "below"
    return None
