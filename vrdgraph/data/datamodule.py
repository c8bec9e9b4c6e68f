"""The datamodule, which connects a dataset, a task and a protocol to a trainer."""

import signal
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader

from vrdgraph.data.dataset import SceneDataset
from vrdgraph.data.detections import DetectionsFile
from vrdgraph.data.download import download_annotations, download_images
from vrdgraph.data.loader import create_evaluation_loader, create_training_loader
from vrdgraph.data.readers import open_dataset
from vrdgraph.data.readers.base import Reader, Split
from vrdgraph.data.settings import RunSettings, pack_settings, unpack_settings
from vrdgraph.data.shapes import get_default_shapes
from vrdgraph.data.splits import Splits
from vrdgraph.data.text_encoder import encode_labels, find_encoder, read_pooling
from vrdgraph.errors import InputError, require_one_of
from vrdgraph.structures.batch import Batch
from vrdgraph.structures.scene import Protocol, Task
from vrdgraph.structures.table import SceneTable
from vrdgraph.utils.text import format_names
from vrdgraph.vocabulary import Vocabulary

RESUME_REMEDY = (
    "Resume on the data that it started on, or fine-tune it: give --finetune in place of --ckpt_path."
)


class SceneDataModule(LightningDataModule):
    """Serves any dataset to any model.

    Args:
        root: The dataset directory; its layout is recognised from the files. By default, Shapes.
        download: Download what root lacks of the VRD dataset: annotations, and images if the model
            needs them.
        task: What the model is given: true boxes and labels (predcls), true boxes (sgcls) or neither (sgdet).
            By default that of the trainer's checkpoint, or else predcls.
        protocol: How recall is scored. By default vrd on the VRD dataset and vg elsewhere, or what the
            trainer's checkpoint used on this dataset.
        word_vectors: A GloVe, word2vec or Numberbatch file, a gensim download name, or a text encoder such
            as sentence-transformers/all-MiniLM-L6-v2. By default embeddings are learned.
        detections: A scene file of detected objects, for sgcls or sgdet. With predcls, a test adds sgdet.
        images: The directory of the images, if it is not under root.
        val_images: How many training images to hold out if the dataset has no validation split.
            By default a twentieth, or VG150's standard 5,000; 0 trains on all of them without validation.
        top_objects: Keep only this many of the most frequent object names. By default all, or 200 of raw
            Visual Genome's.
        top_predicates: The same for predicates; 100 of raw Visual Genome's.
        min_epoch: A smaller training set is repeated until an epoch has about this many images.
        allow_overlap: Accept validation or test images that are in another split too, or that the model was
            trained on, as when checking that it can overfit. The tables then say so.
        batch_size: The number of images in a batch. Evaluation takes fewer if they have many objects.
        num_workers: The number of loader processes. They help if decoding images is slower than a GPU.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        *,
        download: bool = False,
        task: Task | None = None,
        protocol: Protocol | None = None,
        word_vectors: str | Path | None = None,
        detections: str | Path | None = None,
        images: str | Path | None = None,
        val_images: int | None = None,
        top_objects: int | None = None,
        top_predicates: int | None = None,
        min_epoch: int = 0,
        allow_overlap: bool = False,
        batch_size: int = 16,
        num_workers: int = 0,
    ) -> None:
        super().__init__()
        if task is not None:
            require_one_of("task", task, get_args(Task))
        if protocol is not None:
            require_one_of("protocol", protocol, get_args(Protocol))
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1; got {batch_size}.")
        if download and root is None:
            raise InputError("download needs a directory for VRD. Give a root, such as data/vrd.")
        self.root, self.download, self.allow_overlap = root, download, allow_overlap
        self.word_vectors, self.detections, self.images = word_vectors, detections, images
        self.min_epoch, self.batch_size, self.num_workers = min_epoch, batch_size, num_workers
        self._arguments = RunSettings(task, protocol, val_images, top_objects, top_predicates)
        self._settings, self._first_epoch = self._arguments, 0  # a checkpoint fills in the defaults

    # The dataset

    @cached_property
    def reader(self) -> Reader:
        root = get_default_shapes() if self.root is None else Path(self.root).expanduser()
        if self.download:
            download_annotations(root)
        return open_dataset(root, self._settings.top_objects, self._settings.top_predicates)

    @property
    def image_folder(self) -> Path:
        return self.reader.root if self.images is None else Path(self.images).expanduser()

    @property
    def task(self) -> Task:
        return self._settings.task or "predcls"

    @task.setter
    def task(self, task: Task) -> None:
        self._arguments, self._settings = (replace(x, task=task) for x in (self._arguments, self._settings))

    @property
    def protocol(self) -> Protocol:
        return self._settings.protocol or self.reader.protocol

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The names, counts and word vectors of the training scenes, without validation or test."""
        vocabulary = Vocabulary.from_scenes(self.scenes("train"))
        if self.word_vectors is None:
            return vocabulary
        if encoder := find_encoder(self.word_vectors):
            vectors = encode_labels(encoder, vocabulary.objects, pooling := read_pooling(encoder))
            return replace(vocabulary, vectors=vectors, encoder=encoder, pooling=pooling)
        from vrdgraph.data.word_vectors import load_word_vectors  # gensim is slow to import

        return replace(vocabulary, vectors=load_word_vectors(self.word_vectors, vocabulary.objects))

    def scenes(self, split: Split) -> SceneTable:
        """Read a split.

        Args:
            split: ``train``, ``val`` or ``test``. Without a validation split on disk, a slice of train
                is one.

        Returns:
            Its true scenes.
        """
        return self._splits.read(split)

    def image_files(self, split: Split) -> list[Path]:
        """Find a split's images and check their headers, so that a bad one stops a run at its start.

        Args:
            split: The split.

        Returns:
            The file of each scene.
        """
        self._download_files(needs_pixels=True)
        return self._splits.find_images(split)

    def check_held_out(self, split: Split, model: Any = None) -> None:
        """Raise an ``InputError`` if a split has a leak, unless ``allow_overlap`` is set.

        Args:
            split: The split, which must share no image with another.
            model: A model that must not have been trained on it.
        """
        if not self.allow_overlap and (leak := self._describe_leak(split, model)):
            raise InputError(
                f"{self.reader.root}: {leak}, which would inflate the metrics. Keep each image in one split, "
                "or set allow_overlap (--data.allow_overlap true) to overfit on purpose."
            )

    def describe_dataset(self, split: Split, model: Any = None) -> str:
        """Name the dataset for the title of a table.

        Args:
            split: The split that is scored.
            model: The model that is scored.

        Returns:
            The root, with any restriction of the names and any permitted leak.
        """
        top_counts = zip(self.reader.top_counts, ("objects", "predicates"), strict=True)
        notes = [f"top {count} {kind}" for count, kind in top_counts if count]
        notes += ["not held out"] if self.allow_overlap and self._describe_leak(split, model) else []
        name = "Shapes" if self.root is None else str(self.root)
        return f"{name} ({', '.join(notes)})" if notes else name

    # Loaders

    def loader(self, split: Split, model: Any = None, task: Task | None = None) -> DataLoader[Batch]:
        """Create the loader of a split.

        Args:
            split: The split.
            model: A built model. Without one, batches have this data's own vocabulary and no pixels.
            task: Replaces the datamodule's.

        Returns:
            A loader of ``Batch``.
        """
        if not (self.trainer and self.trainer.predicting):  # prediction computes no metric
            self.check_held_out(split, model)
        dataset = self._create_dataset(split, model, task or self.task)
        if split != "train":
            return create_evaluation_loader(dataset, self.batch_size, self.num_workers)
        world_size, rank = (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        return create_training_loader(
            dataset, self.batch_size, self.num_workers, world_size, rank, self._first_epoch
        )

    def _create_dataset(self, split: Split, model: Any, task: Task) -> SceneDataset:
        scenes, training, detections = self.scenes(split), split == "train", None
        vocabulary = self.vocabulary if model is None else model.vocabulary
        if task != "predcls" and self._detections_file is not None:
            detections = self._detections_file.align_with_targets(scenes, split)
            task = "predcls" if detections is None else task  # a file may cover the test images only
        if training and (names := vocabulary.lacks(scenes)):
            raise InputError(
                f"The training scenes use {format_names(names)}, which the model was not built with. "
                f"{RESUME_REMEDY}"
            )
        needs_pixels = model is not None and model.needs_pixels
        return SceneDataset(
            scenes,
            vocabulary,
            task=task,
            annotated_pairs=self.protocol == "vrd" and not training,
            training=training,
            repeat_count=max(1, round(self.min_epoch / len(scenes))) if training and scenes else 1,
            detections=detections,
            detector_labels=() if model is None else model.detector_labels,
            images=self.image_files(split) if needs_pixels else (),
            cache_images=needs_pixels and model.caches_pixels and split != "test",
            exact_sizes=self.reader.exact_sizes,
            seen=None if training else self._splits.get_seen_triplets(split, vocabulary),
            multiple_of=self.trainer.world_size if self.trainer and not training else 1,
        )

    # Lightning's hooks

    def prepare_data(self) -> None:
        self._download_files(bool(self.trainer and self.trainer.lightning_module.needs_pixels))

    def setup(self, stage: str) -> None:
        if self._arguments.val_images and "val" in self.reader.splits:
            raise InputError(f"{self.reader.root} has its own validation split. Leave val_images out.")
        if stage != "validate" and self._detections_file is not None and "test" in self.reader.splits:
            self._detections_file.align_with_targets(self.scenes("test"), "test")  # fail before training
        # Lightning sets callbacks up before the model, and some of them copy or freeze its layers.
        if stage == "fit" and hasattr(self._get_model(), "build_for_training"):
            self._get_model().build_for_training()

    def on_exception(self, exception: BaseException) -> None:
        if isinstance(exception, SIGTERMException):  # Lightning would exit with status 0
            exception.code = 128 + signal.SIGTERM

    def train_dataloader(self) -> DataLoader[Batch]:
        return self.loader("train", self._get_model())

    def val_dataloader(self) -> list[DataLoader[Batch]]:
        if self.trainer and self.trainer.state.fn == "validate" and not self.scenes("val"):
            raise InputError("There are no validation images. Set val_images above 0.")
        return [self.loader("val", self._get_model())] if self.scenes("val") else []

    def test_dataloader(self) -> list[DataLoader[Batch]]:
        if not self.scenes("test"):
            raise InputError(f"The test split of {self.reader.root} has no images. Add some to it.")
        tasks: list[Task] = [self.task]
        if self.task == "predcls" and self.detections is not None:
            tasks.append("sgdet")
        return [self.loader("test", self._get_model(), task) for task in tasks]

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self.loader("test", self._get_model())

    def state_dict(self) -> dict[str, Any]:
        epoch = (
            self.trainer.fit_loop.epoch_progress.state_dict()["current"]["processed"] if self.trainer else 0
        )
        return pack_settings(self._settings, self._splits) | {"shapes": self.root is None, "epoch": epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._apply_settings(unpack_settings(state_dict, self._apply_settings))
        self._first_epoch = state_dict.get("epoch", 0)
        is_resuming = self._is_fitting() and state_dict.get("names")
        if is_resuming and (names := set(state_dict["names"]) ^ set(self._splits.get_training_names())):
            raise InputError(
                f"The run was started on another vocabulary: only one side has "
                f"{format_names(sorted(names))}. {RESUME_REMEDY}"
            )

    def _apply_settings(self, stored: RunSettings) -> Splits:
        if (settings := self._arguments.fill_defaults(stored)) != self._settings:
            self._settings = settings
            self.reader.set_top_counts(settings.top_objects, settings.top_predicates)
            for name in ("vocabulary", "_splits"):
                vars(self).pop(name, None)
        return self._splits

    @cached_property
    def _splits(self) -> Splits:
        return Splits(self.reader, self._settings.val_images, self.image_folder)

    @cached_property
    def _detections_file(self) -> DetectionsFile | None:
        return None if self.detections is None else DetectionsFile(self.detections)

    def _describe_leak(self, split: Split, model: Any) -> str | None:
        # Fine-tuning may validate on scenes of an earlier run: that only selects the checkpoint.
        is_reported = split == "test" or (split == "val" and not self._is_fitting())
        return self._splits.describe_leak(split, getattr(model, "trained_on", None) if is_reported else None)

    def _download_files(self, needs_pixels: bool) -> None:
        if self.download:
            root = self.reader.root  # opening the dataset downloads its annotations
            if needs_pixels and self.images is None:
                download_images(root)

    def _get_model(self) -> Any:
        return self.trainer.lightning_module if self.trainer else None

    def _is_fitting(self) -> bool:
        return self.trainer is not None and self.trainer.state.fn == "fit"
