"""Conversion of arrays and high-bit-depth images to 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vrdgraph.errors import InputError

RANGE_TOLERANCE = 1.001  # resampling overshoots the maximum slightly


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Convert a decoded image of any mode to 8-bit RGB, with transparency composited on white.

    Args:
        image: A Pillow image.

    Returns:
        ``image`` itself if it is opaque RGB, or else a new image.

    Raises:
        ValueError: If a 32-bit image has values outside every supported range.
    """
    if image.mode.startswith("I;16"):  # convert() would clip it to white
        image = Image.fromarray(_scale_to_uint8(np.asarray(image), 65535))
    elif image.mode in ("I", "F"):  # 32-bit formats do not store their range, so the values determine it
        values = np.asarray(image)
        maxima = (1, 255, 65535) if image.mode == "F" else (255, 65535)
        maximum = next((x for x in maxima if _is_in_range(values, x)), None)
        if maximum is None:
            raise ValueError(f"its values span {values.min():.3g} to {values.max():.3g}, outside 0 to 65,535")
        image = Image.fromarray(_scale_to_uint8(values, maximum))
    if image.has_transparency_data:  # the colour stored under a transparent pixel is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def convert_array(pixels: Any) -> Image.Image:
    """Convert an array or a tensor to an 8-bit Pillow image.

    Args:
        pixels: ``[H, W]``, ``[H, W, C]`` or ``[C, H, W]``; floats from 0 to 1, uint16, or integers to 255.

    Returns:
        An image with the same channels.
    """
    is_tensor = hasattr(pixels, "detach")
    if is_tensor:
        pixels = (pixels.float() if pixels.is_floating_point() else pixels).detach().cpu()
    array = np.asarray(pixels)
    if array.ndim == 3 and array.shape[0] <= 4 and (is_tensor or array.shape[2] > 4):
        array = array.transpose(1, 2, 0)
    if array.ndim not in (2, 3) or array.shape[2:] > (4,) or not array.size or array.dtype.kind not in "uif":
        raise InputError(
            "An image must be a path, a PIL image, or numbers of shape [H, W], [H, W, 3] or [3, H, W]; "
            f"got {type(pixels).__name__} of shape {array.shape}."
        )
    maximum = 1 if array.dtype.kind == "f" else 65535 if array.dtype == np.uint16 else 255
    if not _is_in_range(array, maximum):
        raise InputError(
            f"An image of {array.dtype} must be 0 to {maximum}; got {array.min():.3g} to {array.max():.3g}. "
            "Undo any normalisation."
        )
    return Image.fromarray(_scale_to_uint8(array.squeeze(2) if array.shape[2:] == (1,) else array, maximum))


def _is_in_range(values: NDArray[Any], maximum: int) -> bool:
    return bool(values.min() >= 0 and values.max() <= maximum * RANGE_TOLERANCE)


def _scale_to_uint8(values: NDArray[Any], maximum: int) -> NDArray[np.uint8]:
    if values.dtype == np.uint8:
        return values
    return (values.astype(np.float32) * (255 / maximum)).round().clip(max=255).astype(np.uint8)
