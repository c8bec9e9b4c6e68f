"""What the relation models and the detection model share: building, checkpoints and prediction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.callbacks import WeightAveraging
from pytorch_lightning.core.saving import load_hparams_from_yaml
from pytorch_lightning.plugins import TorchCheckpointIO
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import Tensor

from vrdgraph.checkpoint.allocation import limit_parameters
from vrdgraph.checkpoint.attributes import (
    Attributes,
    Changes,
    apply_changes,
    get_attributes,
    get_initial_attributes,
    to_current_config,
)
from vrdgraph.checkpoint.format import ENTRY_KEY, check_state_dict, get_entry, pack_entry, unpack_vocabulary
from vrdgraph.checkpoint.loading import CheckpointSource, load_unbuilt_model, resolve_device
from vrdgraph.checkpoint.migration import migrate_checkpoint
from vrdgraph.checkpoint.plugin import SafeCheckpointIO
from vrdgraph.checkpoint.resuming import (
    get_rng_states,
    matches_stored_config,
    replace_optimizer_settings,
    set_rng_states,
)
from vrdgraph.checkpoint.serialization import Serializable, to_config
from vrdgraph.data.datamodule import SceneDataModule
from vrdgraph.data.images import ImageSource
from vrdgraph.data.leaks import hash_scenes
from vrdgraph.errors import InputError
from vrdgraph.inference.images import predict_images
from vrdgraph.inference.prediction import TOP, predict_batch
from vrdgraph.nn.constants import ConstantsModule
from vrdgraph.parts import Detector
from vrdgraph.structures.batch import Batch, Inputs
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.scene import Scene
from vrdgraph.utils.text import format_names
from vrdgraph.vocabulary import Vocabulary


class SceneModel(Serializable, LightningModule, ConstantsModule, ABC):
    """A model that takes no class counts: ``trainer.fit`` builds its layers for the data's vocabulary."""

    monitor: str  # the logged metric by which `lightning fit` selects best.ckpt by default

    def __init__(self) -> None:
        super().__init__()
        self.results: list[Any] = []  # the tables of the latest validation or test
        self._vocabulary: Vocabulary | None = None
        self._needs_pretrained = False
        self.trained_on = np.empty(0, dtype=np.int64)  # the hashes of the training scenes of all its runs
        self._configured_attributes: Attributes = {}  # those that `configure_optimizers` has seen
        self._resumed_checkpoint: dict[str, Any] | None = None  # until its optimiser state is restored

    @property
    @abstractmethod
    def needs_pixels(self) -> bool: ...

    @property
    def caches_pixels(self) -> bool:
        """Whether it needs the pixels of a recurring image only once."""
        return False

    @property
    def detector_labels(self) -> Sequence[str]:
        """The labels that the model's detector can give, which need not be in the vocabulary."""
        return ()

    @abstractmethod
    def make_layers(self, vocabulary: Vocabulary) -> None:
        """Create the layers, replacing any earlier ones.

        Args:
            vocabulary: The training set's.
        """

    @abstractmethod
    def load_pretrained(self) -> None:
        """Load the pretrained weights of new layers."""

    @abstractmethod
    def decode(self, inputs: Inputs, top: int, features: bool = False) -> FlatScenes:
        """Predict one batch by id.

        Args:
            inputs: ``B`` images.
            top: Keep this many triplets of an image, and the best predicate of this many pairs.
            features: Whether to fill ``object_features`` and ``relation_features``.

        Returns:
            Each image's objects and its best relations.
        """

    # Prediction

    def predict(
        self,
        image: "ImageSource | Sequence[ImageSource]",
        boxes: Any = None,
        labels: Any = None,
        *,
        scores: Any = None,
        detector: Detector | str | Path | None = None,
        top: int = TOP,
        features: bool = False,
    ) -> Any:
        """Predict the scene graph of one image or of several.

        Args:
            image: A path, PIL image, array or tensor. Several are a list, a directory or a
                4-dimensional array,
                and the next three arguments then have an entry for each. With boxes and labels, a model
                without pixels opens no image.
            boxes: ``[N, 4]`` x1, y1, x2, y2 of the objects. Without them, the detector finds the objects.
            labels: Their ``N`` names. Without them, the detector classifies the boxes.
            scores: ``[N]`` a detector's confidences in the labels, from 0 to 1.
            detector: Replaces the model's own: a part, a Hugging Face name or a ``.ckpt`` file.
            top: Keep this many triplets, and the best predicate of this many pairs.
            features: Fill each scene's ``object_features`` and ``relation_features``.

        Returns:
            A ``Scene`` with boxes in the original image's pixels; for several images, a list of them.
        """
        return predict_images(
            self, image, boxes, labels, scores, detector=detector, top=top, features=features
        )

    def predict_step(self, batch: Batch, batch_idx: int) -> list[Scene]:
        if self._trainer and self._trainer.received_sigterm:  # Lightning's prediction loop ignores it
            raise SIGTERMException
        return predict_batch(self, batch, TOP)

    # Building

    @property
    def vocabulary(self) -> Vocabulary:
        if self._vocabulary is None:
            raise InputError("The model is untrained. Fit it first, or give a checkpoint (--ckpt_path).")
        return self._vocabulary

    def build(self, vocabulary: Vocabulary, *, pretrained: bool = True) -> Self:
        """Create the layers, unless they exist for this vocabulary. The trainer calls it.

        Args:
            vocabulary: The training set's.
            pretrained: Whether to load the pretrained weights now.

        Returns:
            The model.
        """
        if vocabulary != self._vocabulary:
            self.make_layers(vocabulary)
            self._vocabulary, self._needs_pretrained = vocabulary, True
            self.to(self.device).train(self.training)
        if pretrained and self._needs_pretrained:
            self.load_pretrained()
            self._needs_pretrained = False
        return self

    def build_for_training(self) -> None:
        """Build the layers for the trainer's data. The datamodule calls it before callbacks are set up."""
        if self._vocabulary is None:
            # Pretrained weights wait for on_fit_start, because a checkpoint may be about to replace them.
            self.build(self.data.vocabulary, pretrained=False)

    def setup(self, stage: str) -> None:
        if self.trainer.precision in ("16-true", "bf16-true"):
            raise InputError("True half precision would round the boxes. Use bf16-mixed or 16-mixed.")
        if type(self.trainer.strategy.checkpoint_io) is TorchCheckpointIO:  # not a user's plugin
            self.trainer.strategy.checkpoint_io = SafeCheckpointIO()
        if stage == "fit":
            self.build_for_training()
            self._configured_attributes, self._resumed_checkpoint = get_attributes(self), None

    def on_fit_start(self) -> None:
        self._prepare_weights()
        self.trained_on = np.union1d(self.trained_on, hash_scenes(self.data.scenes("train")))
        if get_attributes(self) != self._configured_attributes:  # as the learning rate finder changes lr
            self.trainer.strategy.setup_optimizers(self.trainer)
        if (resumed := self._resumed_checkpoint) is not None and self._has_other_settings(resumed[ENTRY_KEY]):
            replace_optimizer_settings(resumed, self.trainer)
        self._resumed_checkpoint = None

    def _prepare_weights(self) -> None:
        if self._needs_pretrained:
            self.build(self.vocabulary)
            self._reset_weight_averaging()
        if not self.training:  # a loaded model is in evaluation mode, which Lightning would keep
            self.train()

    def _reset_weight_averaging(self) -> None:
        """Let the callbacks that hold a copy of the model copy its new layers."""
        for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, WeightAveraging):
                callback.setup(self.trainer, self, "fit")

    @property
    def data(self) -> SceneDataModule:
        """The trainer's datamodule."""
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, SceneDataModule):
            raise InputError(
                "The trainer needs a SceneDataModule, as in trainer.fit(model, SceneDataModule())."
            )
        return data

    # Training and evaluation

    def total_loss(self, terms: list[tuple[str, float, Tensor]], batch: Batch) -> Tensor:
        """Log and sum the loss terms. A sum that is not finite raises an ``InputError``.

        Args:
            terms: The name, the weight and the scalar of each.
            batch: The batch, whose images the error names.

        Returns:
            The weighted sum.
        """
        total = torch.stack([weight * x for _, weight, x in terms]).sum()
        if not total.isfinite():
            images = format_names(batch.scenes.images, limit=64)
            raise InputError(
                f"The loss is {total.item()} on {images}. Check them, or lower the learning rate."
            )
        self.log_dict({f"train/{name}": x for name, _, x in terms}, batch_size=len(batch.scenes))
        self.log("train/loss", total, prog_bar=True, batch_size=len(batch.scenes))
        if self.trainer.world_size > 1:  # DDP waits for every parameter's gradient, even an unused one's
            total = total + 0 * sum(p.flatten()[:1].sum() for p in self.parameters() if p.requires_grad)
        return total

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.validation_step(batch, batch_idx, dataloader_idx)

    def teardown(self, stage: str) -> None:
        # The progress bar is open until teardown.
        if stage in ("validate", "test") and self.trainer.is_global_zero:
            print("".join(f"\n{result}\n" for result in self.results))

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self._is_fitting and self.trainer.global_step == 0:
            self._prepare_weights()  # the tuners save, train and restore before on_fit_start
        if invalid := [name for name, x in self.named_parameters() if not x.isfinite().all()]:
            raise InputError(
                f"The weights {format_names(invalid, 3)} are not finite, so no checkpoint is written "
                "or replaced. Lower the learning rate, or clip the gradients."
            )
        rng_states = get_rng_states(self.device, self.trainer.world_size)
        config, changes = self._get_current_config()
        entry = {"attributes": changes, "trained_on": torch.tensor(self.trained_on), "random": rng_states}
        checkpoint[ENTRY_KEY] = pack_entry(config, self.vocabulary) | entry

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        previous, entry = self._vocabulary, get_entry(checkpoint)
        with limit_parameters(checkpoint["state_dict"]):
            self.build(unpack_vocabulary(checkpoint), pretrained=False)
        migrate_checkpoint(checkpoint, self)
        state = self.state_dict()
        check_state_dict(state, checkpoint["state_dict"], self.strict_loading)
        if self._needs_pretrained and state.keys() - checkpoint["state_dict"].keys():
            self.load_pretrained()  # for the layers that a non-strict load leaves out
        self._needs_pretrained = False
        apply_changes(self, entry["attributes"])
        self.trained_on = entry["trained_on"].cpu().numpy().copy()
        if self._is_fitting and self.trainer.ckpt_path:
            self._resume_run(checkpoint, was_rebuilt=self._vocabulary is not previous)

    def _resume_run(self, checkpoint: dict[str, Any], was_rebuilt: bool) -> None:
        if "optimizer_states" not in checkpoint:
            raise InputError(
                f"{self.trainer.ckpt_path} holds weights only, so its run cannot be resumed. "
                "Fine-tune it: give --finetune in place of --ckpt_path."
            )
        self._resumed_checkpoint = checkpoint
        if was_rebuilt:
            self._reset_weight_averaging()
        if len(states := checkpoint[ENTRY_KEY].get("random", ())) == self.trainer.world_size:
            # Shuffling, sampling and dropout continue as in an uninterrupted run.
            set_rng_states(states[self.trainer.global_rank], self.trainer.strategy.root_device)

    @property
    def _is_fitting(self) -> bool:
        state = self._trainer.state if self._trainer else None
        return state is not None and state.fn == "fit" and not state.stopped

    @cached_property
    def _initial_attributes(self) -> Attributes:
        return get_initial_attributes(to_config(self))

    def _get_current_config(self) -> tuple[Any, Changes]:
        return to_current_config(self, self._initial_attributes)

    def _has_other_settings(self, entry: dict[str, Any]) -> bool:
        config, changes = self._get_current_config()
        return changes != entry["attributes"] or not matches_stored_config(config, entry["model"])

    @classmethod
    def load_from_checkpoint(
        cls,
        checkpoint_path: CheckpointSource,
        map_location: Any = None,
        hparams_file: str | Path | None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **kwargs: Any,
    ) -> Self:
        """Load a trained model. Nothing that the file names is imported: import your own parts first.

        Args:
            checkpoint_path: A file, a URL or an open binary file.
            map_location: The model's device, by default the CPU; or a mapping or function from the CPU to it.
            hparams_file: A YAML file of ``kwargs``.
            strict: False lets the model have other layers than the checkpoint, if the shared ones agree.
            weights_only: False lets the file hold any object, and so run code.
            **kwargs: Replace the stored constructor arguments, such as ``balance=0.6``.

        Returns:
            The model, of whichever subclass, in evaluation mode.
        """
        if hparams_file is not None:
            kwargs = load_hparams_from_yaml(Path(hparams_file).resolve(strict=True), False) | kwargs
        model, checkpoint = load_unbuilt_model(checkpoint_path, weights_only is not False, **kwargs)
        if not isinstance(model, cls):
            class_name = type(model).__name__
            raise InputError(
                f"{checkpoint_path} holds a {class_name}, not a {cls.__name__}. "
                f"Use {class_name}.load_from_checkpoint."
            )
        if strict is not None:
            model.strict_loading = strict
        return model.restore(checkpoint).to(resolve_device(map_location)).eval()

    def restore(self, checkpoint: dict[str, Any]) -> Self:
        """Load the vocabulary and the weights.

        Args:
            checkpoint: A checkpoint's contents.

        Returns:
            The model.
        """
        self.on_load_checkpoint(checkpoint)
        self.load_state_dict(checkpoint["state_dict"], self.strict_loading)
        return self
