"""Finding and opening image files."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vrdgraph.data.pixels import convert_array, convert_to_rgb
from vrdgraph.errors import DataNotFoundError, InputError
from vrdgraph.structures.names import normalize_image_name
from vrdgraph.structures.scene import Scene

if TYPE_CHECKING:
    from torch import Tensor

ImageSource: TypeAlias = "str | Path | Image.Image | np.ndarray | Tensor"
FileKey = tuple[Path, int, int, int, int]

VRD_DIRECTORIES = ("sg_train_images", "sg_test_images")
# Where datasets keep their images, relative to the directory of the annotations.
SUBDIRECTORIES = (
    "",
    "images",
    *VRD_DIRECTORIES,
    *(f"sg_dataset/{name}" for name in VRD_DIRECTORIES),
    "VG_100K",
    "VG_100K_2",
    "coco",
    "../coco",
)
# Users often merge Visual Genome's two directories, or those of the splits, into one.
MERGED_DIRECTORY = re.compile(r"^(VG_100K(_2)?|train|val|valid|validation|test)/")
# Copies of VRD differ from its annotations in a few suffixes. Elsewhere, a.png beside a.jpg may be a mask.
VRD_SUFFIXES = (".jpg", ".png", ".gif")
# The VRD photographs with another suffix or an EXIF rotation, which are recognised in any directory.
VRD_STEMS = ("4392556686_44d71ff5a0_o", "2743361338_3d1a1e3b93_o", "194654941_052c0bd67f_o")
# Photo formats for which Pillow may have no decoder. They are reported, not skipped.
PHOTO_SUFFIX = re.compile(r"\.(hei[cf]|hif|avif|jxl|exr|dng|cr[23]|nef|arw|raf|orf|rw2)", re.IGNORECASE)
MAX_OVERHANG = 1.05  # of an image's side; boxes beyond it indicate another coordinate frame


class ImageHeader(NamedTuple):
    size: tuple[int, int]  # width and height after EXIF rotation
    is_transposed: bool  # whether that rotation swaps them


class ImageFinder:
    """Maps scene names to files.

    Args:
        directory: Is searched first, followed by its ``SUBDIRECTORIES``.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._prefixes = [f"{directory / name}/" for name in SUBDIRECTORIES if (directory / name).is_dir()]

    def search(self, name: str) -> str | None:
        """Search for an image.

        Args:
            name: A scene's name.

        Returns:
            The path of its file, or None if there is none.
        """
        # Strings, because pathlib takes several times as long, for each image of a dataset.
        return next(filter(os.path.isfile, self._iterate_candidates(name)), None)

    def find(self, name: str) -> Path:
        """Find an image, or raise ``DataNotFoundError``.

        Args:
            name: A scene's name.

        Returns:
            Its file.
        """
        if (path := self.search(name)) is None:
            raise DataNotFoundError(
                f"Image {name!r} is not in {self.directory} or its images/, or where VRD and Visual Genome "
                "keep theirs. Put it there, or name the directory that has it with --data.images (lightning) "
                "or --images (vrdgraph)."
            )
        return Path(path)

    def _iterate_candidates(self, name: str) -> Iterator[str]:
        plain = normalize_image_name(name)
        decomposed = unicodedata.normalize("NFD", plain)  # as macOS stores accents
        for spelling in dict.fromkeys([name, plain, decomposed, MERGED_DIRECTORY.sub("", plain)]):
            yield from (os.path.join(prefix, spelling) for prefix in self._prefixes)  # noqa: PTH118
        for prefix in self._prefixes:
            if _is_vrd_photo(path := prefix + plain):
                yield from (str(Path(path).with_suffix(suffix)) for suffix in VRD_SUFFIXES)


def find_image(name: str, directory: Path) -> Path:
    """Find one image with a new ``ImageFinder``.

    Args:
        name: A scene's name.
        directory: The directory to search.

    Returns:
        Its file.
    """
    return ImageFinder(directory).find(name)


def list_images(directory: Path) -> list[Path]:
    """List the image files of a directory, without hidden files and subdirectories.

    Args:
        directory: The directory.

    Returns:
        The files, sorted by name.
    """
    files = sorted(x for x in directory.iterdir() if not x.name.startswith(".") and is_image(x))
    if not files:
        raise DataNotFoundError(f"{directory} has no images. For a dataset, name one of its scene files.")
    return files


def is_image(path: Path) -> bool:
    """Recognise an image file by its suffix or its header.

    Args:
        path: Any path.

    Returns:
        Whether it is an image file, decodable or not.
    """
    if not path.is_file():
        return False
    if Image.registered_extensions().get(path.suffix.lower()) in Image.OPEN or _is_photo_format(path):
        return True
    with suppress(InputError), _translate_errors(path), Image.open(path):
        return True
    return False


def get_file_key(path: Path) -> FileKey:
    """Compute a cache key for a file.

    Args:
        path: The file.

    Returns:
        A value that differs between files, and changes when the file does.
    """
    with _translate_errors(path):
        status = path.stat()
    return path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=1 << 17)
def read_header(key: FileKey) -> ImageHeader:
    """Read an image's size without decoding it.

    Args:
        key: The file's ``get_file_key``.

    Returns:
        The size that ``load_image`` would give.
    """
    with _translate_errors(key[0]), Image.open(key[0]) as image:
        # Pillow rotates a TIFF by itself.
        rotates = image.format != "TIFF" and not _is_vrd_photo(str(key[0]))
        is_transposed = rotates and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return ImageHeader((image.height, image.width) if is_transposed else image.size, is_transposed)


def load_image(source: ImageSource) -> Image.Image:
    """Decode an image and apply its EXIF rotation, except in VRD, whose boxes refer to the stored pixels.

    Args:
        source: A path, a Pillow image, an array or a tensor.

    Returns:
        An RGB image.
    """
    if not isinstance(source, str | Path | Image.Image):
        source = convert_array(source)
    with (
        _translate_errors(source),
        nullcontext(source) if isinstance(source, Image.Image) else Image.open(source) as x,
    ):
        is_vrd_photo = _is_vrd_photo(str(Path(getattr(x, "filename", "")).absolute()))
        return convert_to_rgb(x.copy() if is_vrd_photo else ImageOps.exif_transpose(x))


def read_box_frame(scene: Scene, file: Path, exact: bool = True) -> tuple[float, float]:
    """Compute ``compute_box_frame`` from a file's header. Boxes that ignore its EXIF rotation are refused.

    Args:
        scene: The image's scene.
        file: The image.
        exact: As for ``compute_box_frame``.

    Returns:
        The width and height in the units of the boxes.
    """
    (width, height), is_transposed = read_header(get_file_key(file))
    if is_transposed and not (scene.width or scene.height):
        extent = scene.boxes[:, 2:].max(axis=0, initial=0) / MAX_OVERHANG
        if (extent > (width, height)).any() and (extent <= (height, width)).all():
            raise InputError(
                f"Image {scene.image!r} is {width} x {height} after its EXIF rotation, but its boxes fit "
                f"only the stored {height} x {width} pixels. Rotate the boxes, or remove the orientation tag."
            )
    return compute_box_frame(scene, (width, height), exact)


def compute_box_frame(scene: Scene, size: tuple[int, int], exact: bool = True) -> tuple[float, float]:
    """Compute an image's size in the units of its scene's boxes.

    Args:
        scene: The image's scene.
        size: The image's width and height in pixels.
        exact: Refuse another size than the scene states. Otherwise the long sides are matched.

    Returns:
        The width and height.
    """
    width, height = size
    stated = (scene.width or width, scene.height or height)
    if exact and stated != size:
        raise InputError(
            f"Image {scene.image!r} is {width} x {height} as displayed, but its scene says "
            f"{scene.width} x {scene.height}. Use the original image, or rescale the boxes and the size."
        )
    scale = max(stated) / max(size)
    return width * scale, height * scale


def _is_vrd_photo(path: str) -> bool:
    directory, _, name = path.replace("\\", "/").rpartition("/")
    return bool(name) and (directory.endswith(VRD_DIRECTORIES) or name.startswith(VRD_STEMS))


def _is_photo_format(source: object) -> bool:
    return isinstance(source, str | Path) and bool(PHOTO_SUFFIX.fullmatch(Path(source).suffix))


@contextmanager
def _translate_errors(source: object) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DataNotFoundError(f"Image {source} does not exist. Check the path.") from None
    except Image.DecompressionBombError:
        raise InputError(f"Image {source} exceeds the limit of 178 million pixels. Scale it down.") from None
    except (OSError, SyntaxError, ValueError) as error:
        remedy = "Convert it to JPEG or PNG" if _is_photo_format(source) else "Replace or remove it"
        raise InputError(f"Image {source} cannot be read ({error}). {remedy}.") from None
