"""What prediction needs of a model, and how a detector replaces the model's own."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from torch import nn

from vrdgraph.checkpoint.serialization import from_config, to_config
from vrdgraph.parts import Channels, Detector, FasterRCNN, HuggingFaceDetector
from vrdgraph.structures.batch import Inputs
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.vocabulary import Vocabulary


class Predictor(Protocol):
    """The members are those of ``SceneModel``."""

    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def needs_pixels(self) -> bool: ...
    @property
    def detector_labels(self) -> Sequence[str]: ...
    @property
    def device(self) -> Any: ...
    def decode(self, inputs: Inputs, top: int, features: bool = False) -> FlatScenes: ...
    def modules(self) -> Iterator[nn.Module]: ...
    def eval(self) -> Any: ...


# For each model, its latest external detector, the model's vocabulary at that time, and the built copy.
_DETECTOR_CACHE: WeakKeyDictionary[Predictor, tuple[object, Vocabulary, Detector]] = WeakKeyDictionary()


def load_external_detector(detector: Detector | str | Path, model: Predictor) -> Detector:
    """Build a detector for a model's vocabulary, or return it from the cache.

    Args:
        detector: A part, a Hugging Face name or a ``.ckpt`` file. A part is copied: it may be another
            model's.
        model: The model that is to use it.

    Returns:
        The detector, in evaluation mode and on the model's device.
    """
    if _DETECTOR_CACHE.get(model, ())[:2] != (detector, model.vocabulary):
        if isinstance(detector, Detector):
            copy = from_config(to_config(detector))
        else:
            copy = (FasterRCNN if str(detector).endswith(".ckpt") else HuggingFaceDetector)(str(detector))
        copy.build(model.vocabulary, Channels())
        copy.load_pretrained()
        _DETECTOR_CACHE[model] = detector, model.vocabulary, copy.eval()
    return _DETECTOR_CACHE[model][2].to(model.device)
