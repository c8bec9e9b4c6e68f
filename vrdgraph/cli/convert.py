"""``vrdgraph convert``."""

from contextlib import ExitStack
from pathlib import Path

import msgspec
from tqdm import tqdm

from vrdgraph.cli.outputs import check_output
from vrdgraph.data.readers import open_dataset
from vrdgraph.data.readers.base import VAL_SPELLINGS
from vrdgraph.data.readers.scene_files import SETTINGS_FILE, DatasetSettings
from vrdgraph.data.scene_file import encode_scenes
from vrdgraph.errors import InputError
from vrdgraph.utils.files import write_atomically

DATASET_FILES = (*(f"{name}.jsonl" for name in ("train", *VAL_SPELLINGS, "test")), SETTINGS_FILE)


def run_command(
    source: Path,
    out_dir: Path,
    val_images: int | None,
    top_objects: int | None,
    top_predicates: int | None,
    overwrite: bool,
) -> None:
    """Write a dataset as scene files.

    Args:
        source: The dataset directory.
        out_dir: The output directory.
        val_images: How many training images to move to the validation split.
        top_objects: How many of the most frequent labels to keep.
        top_predicates: The same for predicates.
        overwrite: Replace an existing dataset.
    """
    reader = open_dataset(source, top_objects, top_predicates)
    inputs = [file for split in reader.splits if (file := reader.file(split))]
    for name in DATASET_FILES:  # converted annotations cannot be distinguished from edited ones
        check_output(out_dir / name, inputs, overwrite)
    if val_images and "val" in reader.splits:
        raise InputError(f"{source} has its own validation split. Leave --val-images out.")

    splits = {split: reader.read(split) for split in reader.splits}
    if val_images is None and "train" in splits:
        val_images = reader.standard_val_images()
    if val_images:
        splits["train"], splits["val"] = reader.hold_out(val_images)
    contents = {
        f"{split}.jsonl": encode_scenes(tqdm(scenes, desc=split, unit="image", leave=False, disable=None))
        for split, scenes in splits.items()
    }
    settings = DatasetSettings(reader.protocol, reader.exact_sizes, reader.val_from_train or bool(val_images))
    if settings != DatasetSettings():
        contents[SETTINGS_FILE] = iter([msgspec.json.encode(settings), b"\n"])

    with ExitStack() as stack:  # no file appears until all are written
        for name, lines in contents.items():
            with stack.enter_context(write_atomically(out_dir / name)).open("wb") as output:
                output.writelines(lines)
    # An earlier dataset's split would become part of this one.
    for name in set(DATASET_FILES) - set(contents):
        (out_dir / name).unlink(missing_ok=True)
    for split, scenes in splits.items():
        print(f"{out_dir / split}.jsonl: {len(scenes):,} images, {scenes.relation_counts.sum():,} relations")
