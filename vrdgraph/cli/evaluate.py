"""``vrdgraph evaluate``."""

import json
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from vrdgraph.data.problems import catch_problems
from vrdgraph.data.readers import open_dataset
from vrdgraph.data.readers.scene_files import read_settings
from vrdgraph.data.scene_file import read_scenes, stream_scenes
from vrdgraph.errors import InputError, MismatchError
from vrdgraph.metrics.functional import scene_graph_metrics, tabulate_truth
from vrdgraph.metrics.matching import Match
from vrdgraph.metrics.report import format_metrics, format_predicate_metrics, to_json_values
from vrdgraph.metrics.validation import MAX_SAMPLED_IMAGES, PairSet, infer_pair_set
from vrdgraph.structures.names import NamedTriplet
from vrdgraph.structures.scene import Protocol, Scene
from vrdgraph.structures.table import SceneTable
from vrdgraph.vocabulary import seen_triplets

PROTOCOL_PAIRS: dict[Protocol, PairSet] = {"vg": "all", "vrd": "annotated"}  # scored on true boxes


def run_command(
    truth: Path,
    predictions: Path,
    protocol: Protocol | None,
    pairs: PairSet | None,
    match: Match,
    train: Path | None,
    per_predicate: bool,
    as_json: bool,
) -> None:
    """Score a file of predictions.

    Args:
        truth: A scene file, or a dataset directory for its test split.
        predictions: A scene file.
        protocol: By default the dataset's.
        pairs: The pairs of true boxes that were ranked, if not the protocol's.
        match: ``triplet`` or ``phrase``.
        train: A scene file or a dataset directory, for zero-shot recall.
        per_predicate: Print each predicate's recall too.
        as_json: Print JSON in place of tables.
    """
    target, dataset_protocol = _read_truth(truth)
    protocol, scene_count = protocol or dataset_protocol, 0
    seen = None if train is None else _read_seen_triplets(train)

    def iterate_predictions() -> Iterator[Scene]:
        nonlocal scene_count
        stream = stream_scenes(predictions)
        sample = list(islice(stream, MAX_SAMPLED_IMAGES))
        _check_pairs(infer_pair_set(sample, target), pairs, protocol)
        for scene in chain(sample, stream):
            scene_count += 1
            yield scene

    try:
        result = scene_graph_metrics(
            iterate_predictions(), target, protocol=protocol, match=match, seen=seen, per_predicate=True
        )
    except MismatchError as error:
        raise InputError(f"{predictions} against {truth}: {error}") from None
    if missing_count := len(target) - scene_count:
        warnings.warn(f"{predictions} lacks {missing_count:,} of the images, which score 0.", stacklevel=1)

    metrics = {key: value.item() for key, value in result.items()}
    if as_json:
        print(json.dumps(to_json_values(metrics), indent=1))
        return
    rules = f"protocol {protocol}{f' on {pairs} pairs' if pairs else ''}, {match} match"
    print(format_metrics(f"{rules}, {len(target):,} images of {truth}", {"predictions": metrics}))
    if per_predicate:
        print(f"\n{format_predicate_metrics(metrics)}")


def _read_truth(path: Path) -> tuple[SceneTable, Protocol]:
    if path.is_dir():
        return (reader := open_dataset(path)).read("test"), reader.protocol
    return _read_file(path), read_settings(path.parent).protocol


def _read_seen_triplets(path: Path) -> frozenset[NamedTriplet]:
    return open_dataset(path).read_seen_triplets() if path.is_dir() else seen_triplets(_read_file(path))


def _read_file(path: Path) -> SceneTable:
    scenes = read_scenes(path)
    with catch_problems(str(path), None):
        return tabulate_truth(scenes)


def _check_pairs(found: PairSet | None, stated: PairSet | None, protocol: Protocol) -> None:
    if found in (None, stated or PROTOCOL_PAIRS[protocol]):
        return
    if stated:
        raise MismatchError(f"the predictions rank {found} pairs, not {stated} ones. Leave --pairs out.")
    expected = PROTOCOL_PAIRS[protocol]
    other = next(name for name, pair_set in PROTOCOL_PAIRS.items() if pair_set == found)
    raise MismatchError(
        f"the predictions rank {found} pairs of the true boxes, but protocol {protocol} scores {expected} "
        f"pairs. Predict with --pairs {expected}, or evaluate with --protocol {other}. To score them under "
        f"{protocol} as they are, evaluate with --pairs {found}."
    )
