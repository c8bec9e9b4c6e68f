"""A figure that displays in notebooks, and text placement without overlaps."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.text import Text
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike
from PIL import Image

from vrdgraph.utils.text import escape_control_characters

PLAIN_TEXT: dict[str, Any] = {
    "parse_math": False,
    "usetex": False,
}  # labels are text, even with a dollar sign
MAX_LABEL_LENGTH = 40  # characters
TEXT_MARGIN = 5  # pixels, for the background box
ARROWHEAD_MARGIN = 9  # pixels
ARROW_CURVATURE = 0.15  # of an arrow's length, so that opposite arrows do not coincide
OFFSETS = np.mgrid[-30:31, -30:31].reshape(2, -1).T * 10  # pixels by which a text may be displaced
SORTED_OFFSETS = OFFSETS[np.linalg.norm(OFFSETS * [1.5, 1], axis=1).argsort(kind="stable")]


class Picture(Figure):
    """A matplotlib figure that a notebook can show without pyplot."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dpi=100, **kwargs)
        FigureCanvasAgg(self)  # it measures the texts

    def to_image(self) -> Image.Image:
        """Render the figure.

        Returns:
            A Pillow image.
        """
        return Image.open(io.BytesIO(self._repr_png_()))

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


class LabelPlacer:
    """Places each text at the first candidate position that overlaps no earlier one.

    Args:
        axes: Axes whose limits are final.
    """

    def __init__(self, axes: Axes) -> None:
        axes.apply_aspect()
        self.axes, self.occupied = axes, np.empty((0, 2, 2))  # [T, 2, 2] corners, in the figure's pixels
        self.outlines: dict[Text, Rectangle] = {}  # where arrows stop

    def add_text(self, text: str, positions: ArrayLike, background: ColorType, **style: Any) -> Text:
        """Add a text.

        Args:
            text: The text.
            positions: ``[S, 2]`` candidate centres. If all are occupied, the nearest free position to the
                first is used.
            background: The colour of its box.
            **style: matplotlib's text properties, and ``edge`` for the colour of the box's outline.

        Returns:
            The text.
        """
        bbox = {"boxstyle": "round,pad=0.25", "facecolor": background, "edgecolor": style.pop("edge", "none")}
        artist = self.axes.text(
            0, 0, shorten_label(text), ha="center", va="center", bbox=bbox, zorder=5, **PLAIN_TEXT, **style
        )
        half = np.array(artist.get_window_extent().size) / 2 + TEXT_MARGIN

        candidates = self.axes.transData.transform(np.asarray(positions))
        nearby = candidates[0] + SORTED_OFFSETS
        low, high = self.axes.bbox.get_points()
        centres = np.concatenate([candidates, nearby]).clip(low + half, high - half)[:, None]  # [S, 1, 2]
        overlap = np.minimum(centres + half, self.occupied[:, 1]) - np.maximum(
            centres - half, self.occupied[:, 0]
        )
        best = centres[overlap.clip(min=0).prod(axis=2).sum(axis=1).argmin(), 0]

        self.occupied = np.concatenate([self.occupied, [[best - half, best + half]]])
        start, middle, end = self.axes.transData.inverted().transform([best - half, best, best + half])
        artist.set_position(tuple(middle))
        self.outlines[artist] = Rectangle(tuple(start), *(end - start), transform=self.axes.transData)
        return artist

    def add_arrow(self, start: Text, end: Text, **style: Any) -> np.ndarray:
        """Add an arrow between two texts.

        Args:
            start: The text at its tail.
            end: The text at its head.
            **style: matplotlib's arrow properties.

        Returns:
            ``[S, 2]`` candidate positions along it for its caption, the midpoint first.
        """
        tail, head = start.get_position(), end.get_position()
        a, b = self.axes.transData.transform([tail, head])
        control, t = (a + b) / 2 + ARROW_CURVATURE * (b - a)[::-1] * [1, -1], np.linspace(0, 1, 101)[:, None]
        curve = (1 - t) ** 2 * a + 2 * t * (1 - t) * control + t**2 * b
        if start is not end:
            style |= {"arrowstyle": "-|>", "mutation_scale": 18, "shrinkA": 0, "shrinkB": 0, "zorder": 4}
            style |= {"patchA": self.outlines[start], "patchB": self.outlines[end]}
            self.axes.add_artist(
                FancyArrowPatch(tail, head, connectionstyle=f"arc3,rad={ARROW_CURVATURE}", **style)
            )
            tip = curve[self.outlines[end].contains_points(curve).argmax()]  # no text may cover it
            self.occupied = np.concatenate(
                [self.occupied, [[tip - ARROWHEAD_MARGIN, tip + ARROWHEAD_MARGIN]]]
            )
        return self.axes.transData.inverted().transform(curve[[50, 44, 56, 38, 62, 32, 68, 26]])


def shorten_label(text: str) -> str:
    """Prepare a label for display.

    Args:
        text: The label.

    Returns:
        One line of at most ``MAX_LABEL_LENGTH`` printable characters.
    """
    text = escape_control_characters(" ".join(text.split()))
    return text if len(text) <= MAX_LABEL_LENGTH else f"{text[: MAX_LABEL_LENGTH - 1]}…"
