"""Scenes as batches. Only here does the task decide what a model may see."""

import warnings
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info

from vrdgraph import limits
from vrdgraph.data.consistency import are_class_ids
from vrdgraph.data.images import ImageSource, compute_box_frame, get_file_key, load_image, read_box_frame
from vrdgraph.data.text_encoder import encode_labels
from vrdgraph.errors import InputError
from vrdgraph.ops.chunking import split_by_cost
from vrdgraph.ops.pairs import find_unique_pairs
from vrdgraph.structures.batch import Batch, Inputs
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.images import MAX_DECODED_PIXELS, Images
from vrdgraph.structures.names import NamedTriplet, Names
from vrdgraph.structures.objects import Objects
from vrdgraph.structures.scene import Scene, Task
from vrdgraph.structures.table import SceneTable
from vrdgraph.utils.text import format_names
from vrdgraph.vocabulary import Vocabulary

MAX_BATCH_PAIRS = 2**15  # outside training, unless one image has more


class SceneDataset(Dataset[Batch]):
    """Splits scenes into inputs and targets, a batch at a time.

    Args:
        scenes: The truth.
        vocabulary: The model's. Other names get the ids after its own, so they can still be matched.
        task: ``predcls`` shows true boxes and labels, ``sgcls`` true boxes, ``sgdet`` neither.
        annotated_pairs: With true boxes, have the model score just the pairs that the truth relates.
        training: With ``sgdet``, show the true boxes too, so that every true relation can be learned.
        repeat_count: How often each scene occurs in an epoch.
        detections: Each scene's detected objects, which replace the model's own detector's.
        detector_labels: The labels that the model's detector can give.
        images: Each scene's image, if the model needs pixels.
        cache_images: The model caches its results for these files. They get cache keys, and are decoded only
            on demand.
        exact_sizes: Refuse an image whose size is not its scene's. Otherwise their long sides are matched.
        seen: The training triplets, to mark the others as unseen.
        multiple_of: Pad the length to a multiple of this with rows that batches leave out. A distributed
            sampler would otherwise pad with real scenes, which would count twice.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        *,
        task: Task = "predcls",
        annotated_pairs: bool = False,
        training: bool = False,
        repeat_count: int = 1,
        detections: Sequence[Scene] | None = None,
        detector_labels: Sequence[str] = (),
        images: Sequence[ImageSource] = (),
        cache_images: bool = False,
        exact_sizes: bool = True,
        seen: Collection[NamedTriplet] | None = None,
        multiple_of: int = 1,
    ) -> None:
        self.scenes, self.task, self.training = SceneTable.from_scenes(scenes), task, training
        self.num_rows, self.cache_images = repeat_count * len(scenes), cache_images
        self.annotated_pairs = annotated_pairs
        self.detections = (
            None if detections is None or task == "predcls" else SceneTable.from_scenes(detections)
        )
        self.images, self.exact_sizes, self.seen, self.multiple_of = images, exact_sizes, seen, multiple_of
        if task != "sgdet" or training:
            _check_objects(self.scenes, limits.MAX_OBJECTS)
        if self.detections is not None:
            _check_objects(
                self.detections, limits.MAX_OBJECTS if task == "sgdet" else limits.MAX_CANDIDATE_DETECTIONS
            )

        # Every name gets its id now, so that loader workers agree on the ids.
        visible_scenes = self.scenes if task == "predcls" else self.detections
        self.objects = Names([*vocabulary.objects, *detector_labels])
        ids = dict.fromkeys(self.objects.get_ids(visible_scenes.labels.categories if visible_scenes else ()))
        if unknown := [self.objects.spellings[i] for i in ids if i >= len(vocabulary.objects)]:
            if len(unknown) == len(ids) and are_class_ids(unknown) and not are_class_ids(vocabulary.objects):
                raise InputError(
                    f"The labels {format_names(unknown, 3)} are class ids, and the model knows names such as "
                    f"{format_names(vocabulary.objects[:3])}. Replace the ids by names."
                )
            warnings.warn(
                f"The model treats these labels as {vocabulary.stand_in}: {format_names(unknown, 50)}.",
                stacklevel=2,
            )
        new_labels = self.objects.spellings[len(vocabulary.objects) :]
        self.new_vectors = None
        if vocabulary.encoder and new_labels:
            self.new_vectors = torch.tensor(encode_labels(vocabulary.encoder, new_labels, vocabulary.pooling))
        self.objects.get_ids(self.scenes.labels.categories)
        self.predicates = Names([*vocabulary.predicates, *self.scenes.predicates.categories])

    def __len__(self) -> int:
        return self.num_rows + -self.num_rows % self.multiple_of

    def __getitem__(self, row: int) -> Batch:
        if not 0 <= row < len(self):
            raise IndexError(row)
        return self.load_batch([row])

    def __getitems__(self, rows: Sequence[int]) -> Any:
        try:
            return self.load_batch(rows)
        except InputError as error:
            if get_worker_info() is None:
                raise
            return error  # `SceneLoader` raises it in the main process

    def load_batch(self, rows: Sequence[int]) -> Batch:
        """Collate scenes.

        Args:
            rows: Their indices. Those of the padding are skipped.

        Returns:
            The batch.
        """
        rows = [row % len(self.scenes) for row in rows if row < self.num_rows]
        scenes = self.scenes.select(rows)
        targets = FlatScenes.from_scenes(scenes, self.objects, self.predicates, self.seen)
        inputs = self._create_inputs(rows, targets)
        inputs.images = self._load_images(rows, scenes) if self.images else None
        return Batch(inputs, targets, scenes, self.objects.spellings)

    def split_rows(self, rows: Sequence[int]) -> list[list[int]]:
        """Split a batch into consecutive groups of at most ``MAX_BATCH_PAIRS`` pairs.

        Args:
            rows: The indices of its scenes.

        Returns:
            The groups. A scene with more pairs is a group by itself.
        """
        table = self.detections if self.task == "sgdet" and self.detections is not None else self.scenes
        start, stop = table.object_spans[np.asarray(rows, dtype=np.int64) % len(table)].T
        return [list(rows[x]) for x in split_by_cost(((stop - start) ** 2).tolist(), MAX_BATCH_PAIRS)]

    def _create_inputs(self, rows: list[int], truth: FlatScenes) -> Inputs:
        inputs = Inputs(detect=self.task == "sgdet", new_vectors=self.new_vectors)
        if self.detections is not None:
            detections = FlatScenes.from_scenes(self.detections.select(rows), self.objects, Names())
            inputs.detections = Objects.from_flat_scenes(detections)
        if self.task != "sgdet" or self.training:
            inputs.boxes, inputs.batch = truth.boxes, truth.batch
            # The true boxes that training appends to a file's detections keep their labels.
            if self.task == "predcls" or (inputs.detect and inputs.detections is not None):
                inputs.labels, inputs.scores = truth.labels, truth.object_scores
        if self.task != "sgdet" and self.annotated_pairs:
            inputs.pairs, _ = find_unique_pairs(truth.pairs, len(truth.labels))
        return inputs

    def _load_images(self, rows: list[int], scenes: SceneTable) -> Images:
        sources = [self.images[row] for row in rows]
        # The keys come first, so that the entry of a file that changes meanwhile is never stale.
        keys = [get_file_key(x) for x in sources if isinstance(x, Path)] if self.cache_images else None
        pixels: list[torch.Tensor | partial[torch.Tensor]] = []
        frames = []
        for scene, source in zip(scenes, sources, strict=True):
            if isinstance(source, str | Path):
                pixels.append(partial(_decode_image, source))
                frames.append(read_box_frame(scene, Path(source), self.exact_sizes))
            else:
                pixels.append(x := _decode_image(source))
                frames.append(compute_box_frame(scene, (x.size(2), x.size(1)), self.exact_sizes))
        images = Images(pixels, torch.tensor(frames, dtype=torch.float32).view(-1, 2), keys)
        if not self.cache_images and images.sizes.prod(dim=1).sum() <= MAX_DECODED_PIXELS:
            images.decode()  # here, where a loader worker can do it
        return images


def _decode_image(source: ImageSource) -> torch.Tensor:
    return torch.from_numpy(np.array(load_image(source))).permute(2, 0, 1)


def _check_objects(scenes: SceneTable, max_objects: int) -> None:
    """Refuse too many objects, and scores that are not probabilities."""
    if (counts := scenes.object_counts).max(initial=0) > max_objects:
        raise InputError(
            f"image {scenes.images[counts.argmax()]!r}: its {counts.max():,} objects exceed the limit of "
            f"{max_objects:,}. Keep the most confident ones."
        )
    if (is_invalid := (scenes.object_scores < 0) | (scenes.object_scores > 1 + 1e-6)).any():
        image, score = scenes.images[scenes.batch[row := is_invalid.argmax()]], scenes.object_scores[row]
        raise InputError(
            f"image {image!r}: an object's score is {'negative' if score < 0 else 'above 1'} ({score:g}). "
            "Give confidences from 0 to 1, not percentages or logits."
        )
