"""Object detectors from the Hugging Face Hub, through the optional ``transformers``."""

import json
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from vrdgraph.errors import DataNotFoundError, InputError
from vrdgraph.ops.segments import argmax_segments, enumerate_segments, find_unique_rows
from vrdgraph.parts.detectors.network import NetworkDetector
from vrdgraph.structures.images import Images
from vrdgraph.structures.pyramid import Pyramid
from vrdgraph.utils.imports import import_optional
from vrdgraph.utils.text import format_names

UNUSED_LABEL = "N/A"  # the gaps in COCO's ids
# Parts of the configuration keys that can name code or files to download.
UNSAFE_KEYS = ("_implementation", "auto_map", "use_pretrained_backbone", "backbone_kwargs", "_name_or_path")


class HuggingFaceDetector(NetworkDetector):
    """A frozen, published detector. Its labels are matched with the vocabulary by name.

    Args:
        name: A model on the Hub, or a local directory.
        score_threshold: Keep the objects that score above this.
        max_objects: Keep at most this many objects of an image.
        architecture: Leave it out: it is fetched by name, and stored with the model.
    """

    fetched_arguments = ("architecture",)

    def __init__(
        self,
        name: str = "facebook/detr-resnet-50",
        *,
        score_threshold: float = 0.5,
        max_objects: int = 80,
        architecture: str | None = None,
    ) -> None:
        super().__init__(score_threshold, max_objects)
        self.name = name
        if architecture is None:
            config, processor = (
                self._fetch_pretrained("AutoConfig"),
                self._fetch_pretrained("AutoImageProcessor"),
            )
            texts = {"model": config.to_json_string(use_diff=False), "processor": processor.to_json_string()}
            architecture = json.dumps({key: json.loads(text) for key, text in texts.items()})
            self.record_arguments(architecture=architecture)
        self.architecture = json.loads(architecture, object_hook=_sanitize_config)
        names = self.architecture["model"]["id2label"]
        self.class_ids = [int(i) for i, label in names.items() if label != UNUSED_LABEL]
        self.labels = [names[str(i)] for i in self.class_ids]

    def create_network(self) -> nn.Module:
        transformers = _import_transformers()
        config = transformers.AutoConfig.for_model(**self.architecture["model"])
        if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
            raise InputError(f"{self.name} is a {config.model_type} model, which does not detect objects.")
        processor = getattr(transformers, self.architecture["processor"]["image_processor_type"], None)
        if not (isinstance(processor, type) and issubclass(processor, transformers.BaseImageProcessor)):
            raise InputError(f"transformers has no image processor for {self.name}. Upgrade it.")
        self.processor = processor.from_dict(self.architecture["processor"])  # type: ignore[attr-defined]
        return transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING[type(config)](config)

    def load_pretrained(self) -> None:
        logging = _import_transformers().logging
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # it would report unused weights; only missing ones matter
        try:
            network, report = self._fetch_pretrained(
                "AutoModelForObjectDetection", use_kernels=False, output_loading_info=True
            )
        finally:
            logging.set_verbosity(verbosity)
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.name} has no weights for {format_names(missing, 3)}. Name a trained detector."
            )
        self.network.load_state_dict(network.state_dict())

    def detect_objects(self, images: Images, pyramid: Pyramid | None) -> Iterator[tuple[Tensor, Tensor]]:
        # One image at a time, because padding to a common size would change the detections.
        for pixels, size in zip(images.iterate_pixels(), images.sizes, strict=True):
            inputs = self.processor(pixels, return_tensors="pt", input_data_format="channels_first")
            outputs = self.network(**inputs.to(pixels.device))
            outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
            (result,) = self.processor.post_process_object_detection(
                outputs, self.score_threshold, size.flip(0)[None]
            )
            probs = (result["labels"][:, None] == size.new_tensor(self.class_ids)) * result["scores"][:, None]
            # A sigmoid detector lists a box once for each label. Its best row gets them all, the others 0.
            rows = argmax_segments(_infer_queries(result["boxes"], result["labels"]), probs.amax(dim=1))
            probs = torch.zeros_like(probs).scatter_reduce(0, rows[:, None].expand_as(probs), probs, "amax")
            yield result["boxes"].clamp(min=0).minimum(size.repeat(2)), probs

    def _fetch_pretrained(self, class_name: str, **kwargs: Any) -> Any:
        loader = getattr(_import_transformers(), class_name)
        try:
            return loader.from_pretrained(self.name, trust_remote_code=False, **kwargs)
        except (OSError, ValueError) as error:
            raise DataNotFoundError(
                f"The detector {self.name} could not be loaded ({str(error).splitlines()[0]}). Check the "
                "network and the name, which must be an object detector such as facebook/detr-resnet-50."
            ) from None


def _infer_queries(boxes: Tensor, labels: Tensor) -> Tensor:
    """``[R]`` keys that are equal for the rows of one query, which have one box and distinct labels."""
    occurrences = enumerate_segments(find_unique_rows(torch.column_stack([boxes, labels]))[1])
    return find_unique_rows(torch.column_stack([boxes, occurrences]))[1]


def _import_transformers() -> Any:
    return import_optional("transformers", "hf", "A Hugging Face detector")


def _sanitize_config(config: dict[str, Any]) -> dict[str, Any]:
    """Remove the entries through which a stored configuration could cause a download or run code."""
    name = str(config.get("backbone") or "")
    if name and (config.get("model_type") != "timm_backbone" or ":" in name or "/" in name):
        raise InputError(f"The detector's backbone {name!r} is not one of timm's own names.")
    return {key: value for key, value in config.items() if not any(word in key for word in UNSAFE_KEYS)}
