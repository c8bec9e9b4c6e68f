"""Downloading the VRD dataset (Lu et al., 2016). Files appear only after all are verified."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from vrdgraph.data.images import VRD_DIRECTORIES
from vrdgraph.errors import DataNotFoundError

ANNOTATIONS_URL = (
    "https://raw.githubusercontent.com/nish996/visual_relationship_detection/"
    "c98cdcf2c899f8b3bff29509ca4134a7f304f054/datasets/json_dataset/"
)
SHA256 = {
    "objects.json": "1c57d1730f9991ec8e11ee6dd42e05cb1497ced2126bb93feda91dd4fe627ef3",
    "predicates.json": "b16fc9f3ec075d0deb72cbaf251fdb39b9bc200624b8e51122f1c6e1b886287a",
    "annotations_test.json": "f3dc50010f4d3149ccc79a568c89ad46a617c9cb2c7f773d7ac0aed163eaf9c9",
    "annotations_train.json": "2e7404157ffc2022fb7230baf2ffd453d5a4dc5875cd5adbc688002a7d401d6c",
}
IMAGES_URL = "http://imagenet.stanford.edu/internal/jcjohns/scene_graphs/sg_dataset.zip"
# That address has been reported dead since 2021, so the error message names this page, which links a copy.
IMAGES_HELP_URL = "https://github.com/GriffinLiang/vrd-dsr/issues/19"


def download_annotations(root: Path) -> None:
    """Download those of the four JSON files (5 MB) that are missing.

    Args:
        root: The dataset directory.
    """
    if missing := [
        name for name in SHA256 if not any(root.glob(f"json_dataset/{name}")) and not (root / name).exists()
    ]:
        with _create_staging_directory(root, f"{', '.join(missing)} from {ANNOTATIONS_URL}") as directory:
            for file in [_download_file(ANNOTATIONS_URL + name, SHA256[name], directory) for name in missing]:
                file.replace(root / file.name)


def download_images(root: Path) -> None:
    """Download those of the two image directories that are missing.

    Args:
        root: The dataset directory.
    """
    missing = [
        name for name in VRD_DIRECTORIES if not any((root / x / name).is_dir() for x in ("", "sg_dataset"))
    ]
    if missing:
        source = f"{' and '.join(missing)} from the copy of sg_dataset.zip linked at {IMAGES_HELP_URL}"
        with _create_staging_directory(root, source, show_cause=False) as directory:
            # The archive's checksum is unknown. Extraction verifies each member's CRC.
            with zipfile.ZipFile(_download_file(IMAGES_URL, None, directory)) as archive:
                archive.extractall(directory)
            extracted = [directory / "sg_dataset" / name for name in missing]
            if not all(images.is_dir() for images in extracted):
                raise ValueError("the archive does not hold them")
            for images in extracted:
                images.replace(root / images.name)


@contextmanager
def _create_staging_directory(root: Path, source: str, show_cause: bool = True) -> Iterator[Path]:
    """A temporary directory in ``root``. After a failure it is removed, with any parents created for it."""
    new_directories = [directory for directory in (root, *root.parents) if not directory.exists()]
    try:
        root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".download-", dir=root) as directory:
            yield Path(directory)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        cause = error if show_cause else getattr(error, "strerror", None) or "its official address failed"
        raise DataNotFoundError(
            f"VRD could not be downloaded ({cause}). Fetch {source} manually, and put them in {root}."
        ) from None
    finally:
        for parent in new_directories:
            with suppress(OSError):  # it holds the download
                parent.rmdir()


def _download_file(url: str, sha256: str | None, directory: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    return Path(pooch.retrieve(url, sha256, url.rpartition("/")[2], directory, progressbar=True))
