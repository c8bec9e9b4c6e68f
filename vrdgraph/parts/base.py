"""The interface of each kind of part, in the order in which the pipeline runs them.

A constructor takes settings only. Layers whose size depends on the data are created in ``build``.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor, nn

from vrdgraph.checkpoint.serialization import Serializable
from vrdgraph.errors import InputError
from vrdgraph.nn.constants import ConstantsModule
from vrdgraph.structures.batch import Inputs, Output
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.images import Images
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary


@dataclass(frozen=True)
class Channels:
    """The widths of what the earlier parts produce.

    Attributes:
        objects: The width of each of ``Objects.features``.
        pairs: The width of the pair features.
        pyramid: The width of the detector's feature pyramid; 0 if it has none.
        relabels: Whether a part learns to correct the labels.
        maps: The width of each of ``Objects.maps``.
    """

    objects: dict[str, int] = field(default_factory=dict)
    pairs: int = 0
    pyramid: int = 0
    relabels: bool = False
    maps: dict[str, int] = field(default_factory=dict)

    @property
    def joined(self) -> int:
        """The width of ``Objects.joined()``."""
        return sum(self.objects.values())

    def with_features(self, name: str, width: int) -> "Channels":
        """Declare the result of ``Objects.with_features``.

        Args:
            name: The features' name.
            width: Their number of channels.

        Returns:
            A copy that has them.
        """
        return replace(self, objects={**self.objects, name: width})

    def with_map(self, name: str, width: int) -> "Channels":
        """Declare the result of ``Objects.with_map``.

        Args:
            name: The map's name.
            width: Its number of channels.

        Returns:
            A copy that has it.
        """
        return replace(self, maps={**self.maps, name: width})

    def with_pair_features(self, width: int) -> "Channels":
        """Declare the result of ``Features.pair_features``.

        Args:
            width: The number of channels that the part appends to the pair features.

        Returns:
            A copy that has them.
        """
        return replace(self, pairs=self.pairs + width)


class Part(Serializable, ConstantsModule, ABC):
    """One stage of a ``RelationModel``.

    In training, its ``forward`` finds the truth in ``objects.targets``, and may call ``objects.add_loss``.

    Attributes:
        needs_pixels: Whether it reads ``objects.images``. Images are opened only if some part does.
        caches_pixels: Whether it needs a recurring image's pixels only once. If all parts that need pixels
            do, images are decoded on demand.
        independent_pairs: Whether its result for a pair depends on no other pair, except the reverse. Only
            then may it get a chunk of the pairs at a time. A subclass does not inherit it.
        vocabulary_axes: For each weight with an entry for each class or predicate, what its leading axes run
            over, as in ``{"linear.weight": ("predicates",)}``. Fine-tuning moves those entries by name.
    """

    needs_pixels: bool = False
    caches_pixels: bool = False
    independent_pairs: bool = False
    vocabulary_axes: Mapping[str, tuple[Any, ...]] = MappingProxyType({})

    def __init__(self) -> None:
        super().__init__()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.independent_pairs = vars(cls).get("independent_pairs", False)  # an override may mix pairs

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        """Create the layers, replacing any from an earlier call.

        Args:
            vocabulary: The training set's names, counts and word vectors.
            channels: The widths before this part.

        Returns:
            The widths after it.
        """
        return channels

    def load_pretrained(self) -> None:
        """Load pretrained weights. It is called after a new ``build``, and never for a loaded checkpoint."""

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        """List the parameters that ``load_pretrained`` sets.

        Returns:
            Those that train at ``pretrained_lr``.
        """
        return iter(())

    def require_images(self, objects: Objects) -> Images:
        """Get the images in the ``forward`` of a part that sets ``needs_pixels``.

        Args:
            objects: The part's input.

        Returns:
            ``objects.images``. If they are None, an ``InputError`` is raised.
        """
        if objects.images is None:
            name = type(self).__name__
            raise InputError(f"{name} needs pixels. Take the batches from data.loader(split, model).")
        return objects.images

    def require_object_features(self, channels: Channels) -> None:
        """Raise an ``InputError`` in the ``build`` of a part that reads ``Objects.joined()``, if it is empty.

        Args:
            channels: The widths before this part.
        """
        if not channels.joined:
            name = type(self).__name__
            raise InputError(f"{name} has no object features. Add WordVectors, Layout or Appearance.")


class Detector(Part):
    """Supplies the objects.

    Attributes:
        labels: The names that it can predict. Those outside the vocabulary get the next ids, in this order.
    """

    labels: Sequence[str] = ()

    @abstractmethod
    def forward(self, inputs: Inputs) -> Objects:
        """Find, classify or pass on the objects, as the task requires.

        Args:
            inputs: The batch. In training, it has the truth as ``targets``.

        Returns:
            ``N`` objects without features, sorted by image.
        """


class Features(Part):
    """Computes features of objects, and optionally of pairs."""

    @abstractmethod
    def forward(self, objects: Objects) -> Objects:
        """Compute object features or feature maps.

        Args:
            objects: ``N`` objects.

        Returns:
            The objects with this part's features added.
        """

    def pair_features(self, objects: Objects, pairs: Tensor) -> Tensor | None:
        """Compute pair features, which are concatenated with those of the other parts.

        Args:
            objects: ``N`` objects, after the contexts.
            pairs: ``[2, E]``.

        Returns:
            ``[E, channels]`` if ``build`` declared that many with ``Channels.with_pair_features``, else None.
        """
        return None


class Context(Part):
    """Passes messages between objects."""

    @abstractmethod
    def forward(self, objects: Objects) -> Objects:
        """Refine the objects' features.

        Args:
            objects: ``N`` objects of several images; ``objects.batch`` gives the image of each.

        Returns:
            The same objects with new features.
        """


class Pairs(Part):
    """Selects the pairs to score, unless the protocol specifies them."""

    @abstractmethod
    def forward(self, objects: Objects, targets: FlatScenes | None) -> Tensor:
        """Select pairs.

        Args:
            objects: ``N`` objects.
            targets: In training, the truth with a row for each object; otherwise None.

        Returns:
            ``[2, E]`` unique pairs.
        """

    def losses(self, objects: Objects, targets: FlatScenes) -> dict[str, Tensor]:
        """Compute loss terms on other pairs than the selected ones, which the model adds to its own.

        Args:
            objects: ``N`` objects.
            targets: The truth with a row for each object.

        Returns:
            Scalars by name.
        """
        return {}


class PairContext(Part):
    """Passes messages between pairs, or between pairs and objects. It gets all selected pairs at once."""

    @abstractmethod
    def forward(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> tuple[Objects, Tensor]:
        """Refine the features of the objects and the pairs.

        Args:
            objects: ``N`` objects of several images.
            pairs: ``[2, E]`` in any order. ``objects.batch[pairs[0]]`` gives the image of each.
            pair_features: ``[E, channels]``.

        Returns:
            The objects, and ``[E, channels]`` pair features, with the widths that ``build`` returned. A part
            that sets ``independent_pairs`` must return the objects unchanged.
        """


class Head(Part):
    """Scores the predicates of each pair.

    Attributes:
        needs_reverses: Whether ``forward`` needs the reverse of each pair among its pairs.
    """

    needs_reverses: bool = False

    @abstractmethod
    def forward(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> Tensor:
        """Compute the logits.

        Args:
            objects: ``N`` objects.
            pairs: ``[2, E]``.
            pair_features: ``[E, channels]``.

        Returns:
            ``[E, P]`` logits.
        """

    def embed(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> Tensor:
        """Compute each pair's feature vector for a downstream model.

        Args:
            objects: ``N`` objects.
            pairs: ``[2, E]``.
            pair_features: ``[E, channels]``.

        Returns:
            ``[E, width]``; by default, the subject's, the object's and the pair's features concatenated.
        """
        return torch.cat([*objects.joined()[pairs], pair_features], dim=1)

    def scores(self, output: Output) -> Tensor:
        """Compute the scores that rank the triplets.

        Args:
            output: The model's output, with normalised logits.

        Returns:
            ``[E, P]`` on a log scale; by default, the logits plus both objects' log confidences.
        """
        return output.logits.float() + output.objects.log_confidence(output.pairs)


class Loss(Part):
    """Computes loss terms from the model's output.

    Args:
        weight: The factor on its terms.

    Attributes:
        trains_logits: False for an auxiliary loss, which cannot be a model's only one.
        gives_probabilities: Whether ``normalise`` returns log probabilities.
    """

    mutable_attributes = ("weight",)
    trains_logits: bool = True
    gives_probabilities: bool = False

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    @abstractmethod
    def forward(self, output: Output, targets: FlatScenes) -> dict[str, Tensor]:
        """Compute the terms.

        Args:
            output: The model's output. ``output.pair_targets`` has the ``[E, P]`` targets of its logits.
            targets: The truth with a row for each object. One that matches no true box has the label ``C``.

        Returns:
            Scalars by name. Each is logged, and added to the total times ``weight``.
        """

    def normalise(self, logits: Tensor, related: bool = False) -> Tensor:
        """Convert logits that were trained with this loss to scores.

        Args:
            logits: ``[E, P]``.
            related: Whether the pairs are known to be related, so that only their predicates are uncertain.

        Returns:
            ``[E, P]`` on a log scale.
        """
        return logits
