"""Merging the records of a photograph that a dataset lists more than once."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from vrdgraph.data.problems import Problems, catch_problems
from vrdgraph.errors import InputError
from vrdgraph.structures.names import normalize_image_name
from vrdgraph.structures.scene import Scene


def merge_repeated_images(scenes: Iterable[Scene], file: Path, problems: Problems) -> list[Scene]:
    """Merge the scenes that name the same image.

    Args:
        scenes: One for each record.
        file: The source of the records, for messages.
        problems: Collects the errors, if it is a list.

    Returns:
        One scene for each image, in order of first appearance, with the union of the records' objects and
        relations. What one record repeats stays repeated; what two records share counts once.
    """
    groups = defaultdict(list)
    for scene in scenes:
        groups[normalize_image_name(scene.image)].append(scene)
    merged = []
    for image, records in groups.items():
        with catch_problems(f"{file}, image {image!r}", problems):
            merged.append(records[0] if len(records) == 1 else _merge_records(records))
    return merged


def _merge_records(records: list[Scene]) -> Scene:
    sizes = sorted({(x.width, x.height) for x in records if x.width and x.height})
    if len(sizes) > 1:
        raise InputError(f"its records state the sizes {sizes}. Correct one, or rename its image.")
    indices: dict[tuple[str, tuple[float, ...], int], int] = {}  # by label, box and occurrence in a record
    relations: Counter[tuple[int, str, int]] = Counter()
    for record in records:
        occurrences, rows = Counter[tuple[str, tuple[float, ...]]](), []
        for key in zip(record.labels, map(tuple, record.boxes.tolist()), strict=True):
            occurrences[key] += 1
            rows.append(indices.setdefault((*key, occurrences[key]), len(indices)))
        triplets = zip(*record.pairs.tolist(), record.predicates, strict=True)
        relations |= Counter((rows[s], predicate, rows[o]) for s, o, predicate in triplets)
    width, height = sizes[0] if sizes else (None, None)
    boxes, labels = [box for _, box, _ in indices], [label for label, _, _ in indices]
    return Scene(records[0].image, boxes, labels, relations=relations.elements(), width=width, height=height)
