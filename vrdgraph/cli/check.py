"""``vrdgraph check``."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from vrdgraph.data.images import ImageFinder, load_image, read_box_frame
from vrdgraph.data.leaks import SharedImage, find_shared_images
from vrdgraph.data.problems import catch_problems
from vrdgraph.data.readers import open_dataset
from vrdgraph.data.readers.scene_files import read_settings
from vrdgraph.data.scene_file import read_scenes
from vrdgraph.errors import DataNotFoundError, InputError
from vrdgraph.structures.names import normalize_name
from vrdgraph.structures.table import SceneTable
from vrdgraph.utils.text import escape_control_characters, format_names, format_table
from vrdgraph.vocabulary import seen_triplets

MIN_PREDICATE_EXAMPLES = 10  # a predicate with fewer is reported as rare
Splits = dict[str, SceneTable]


def run_command(source: Path, images: Path | None) -> None:
    """Summarise a dataset and list its problems.

    Args:
        source: A dataset directory or a scene file.
        images: The directory of the images, if not the source's.
    """
    problems: list[str] = []
    splits: Splits = {}
    directory, exact_sizes = images or source.parent, True
    shared: Iterable[SharedImage] = ()
    if source.is_dir():
        reader = open_dataset(source)
        reader.problems, directory, exact_sizes = problems, images or source, reader.exact_sizes
        for split in reader.splits:
            with catch_problems(split, problems):  # a file may be unreadable as a whole
                splits[split] = reader.read(split)
        shared = find_shared_images(splits, directory, reader.get_image_id)
    else:
        scenes_read = read_scenes(source, problems)
        for scene in (scene for scene in scenes_read if scene.ignored_keys):
            for key in scene.ignored_keys:
                with catch_problems(str(source), problems):
                    scene.require_key(key)
        splits[source.name], exact_sizes = (
            SceneTable.from_scenes(scenes_read),
            read_settings(source.parent).exact_sizes,
        )

    print("\n".join(_summarize_splits(splits, escape_control_characters(source.resolve().name))))
    problems += [f"{image}. Keep it in one split." for image in shared]
    for name, scenes in splits.items():
        problems += [f"{name}: {x}" for x in _find_outside_boxes(scenes)]
        problems += [f"{name}: {x}" for x in _check_images(name, scenes, directory, exact_sizes)]
    print("\n" + ("\n".join(problems) or "No problems."))
    if problems:
        raise InputError(f"{source} has {len(problems):,} problems, listed above.")


def _summarize_splits(splits: Splits, dataset: str) -> Iterator[str]:
    header = ["images", "objects", "most in one", "relations", "classes", "predicates", "unseen triplets"]
    rows = []
    seen = seen_triplets(splits.get("train", ()))
    for split, scenes in splits.items():
        sizes, is_unseen = scenes.object_counts, scenes.find_unseen(seen)
        names = [len(_count_names(scenes, kind)) for kind in ("labels", "predicates")]
        counts = [len(scenes), sizes.sum(), sizes.max(initial=0), len(is_unseen), *names]
        unseen_count = f"{is_unseen.sum():,}" if seen and split != "train" else "-"
        rows.append([split, *(f"{x:,}" for x in counts), unseen_count])
    yield format_table([dataset, *header], rows)

    first, *others = splits or [""]
    if splits and (ranked := _count_names(splits[first], "predicates").most_common()):
        total = sum(count for _, count in ranked)
        yield f"\nMost frequent in {first}: " + ", ".join(
            f"{escape_control_characters(x)} {count / total:.0%}" for x, count in ranked[:5]
        )
        rare = [name for name, count in ranked if count < MIN_PREDICATE_EXAMPLES]
        yield (
            f"{len(rare)} of its {len(ranked)} predicates have under {MIN_PREDICATE_EXAMPLES} examples"
            + f": {format_names(rare)}" * bool(rare)
        )
    for kind in ("labels", "predicates") if first == "train" else ():
        known = _count_names(splits[first], kind)
        for split in others:
            if new := [name for name in _count_names(splits[split], kind) if name not in known]:
                yield f"{kind.capitalize()} in {split} but not in train: {format_names(new)}"


def _count_names(scenes: SceneTable, kind: str) -> Counter[str]:
    return Counter(map(normalize_name, getattr(scenes, kind).get_names(slice(None))))


def _find_outside_boxes(scenes: SceneTable) -> Iterator[str]:
    batch = scenes.batch
    sizes = scenes.sizes[batch]
    is_outside = sizes.all(axis=1) & ((scenes.boxes[:, :2] > sizes) | (scenes.boxes[:, 2:] < 0)).any(axis=1)
    for row in np.flatnonzero(is_outside):
        image, i = scenes.images[batch[row]], row - scenes.object_spans[batch[row], 0]
        yield f"image {image!r}: object {i} lies wholly outside the image. Correct its box."


def _check_images(split: str, scenes: SceneTable, directory: Path, exact_sizes: bool) -> list[str]:
    files, missing, finder = [], [], ImageFinder(directory)
    for row, image in enumerate(scenes.images):
        try:
            files.append((row, finder.find(image)))
        except DataNotFoundError as error:
            missing.append(str(error))
    if missing and not files:
        print(f"No image of {split} is in {directory}, so only models without pixels can use it.")
        return []
    print(f"Found {len(files):,} of {len(scenes):,} images of {split}.")

    def check_image(row: int, file: Path) -> str | None:
        try:
            load_image(file)
            read_box_frame(scenes[row], file, exact_sizes)
        except InputError as error:
            return str(error)
        return None

    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda x: check_image(*x), files)
        return [
            *missing,
            *filter(None, tqdm(results, split, len(files), leave=False, unit="image", disable=None)),
        ]
