"""The recommended model as an ONNX graph for one image with any number of objects."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from vrdgraph import parts
from vrdgraph.errors import InputError
from vrdgraph.models.relation import RelationModel
from vrdgraph.structures.batch import Inputs
from vrdgraph.structures.images import Images
from vrdgraph.utils.files import write_atomically
from vrdgraph.utils.imports import import_optional
from vrdgraph.utils.text import format_names

UNTRACEABLE_PARTS = (
    parts.Appearance,
    parts.KnowledgeContext,
    parts.NetworkDetector,
    parts.PrunedPairs,
    parts.SceneDiffusion,
    parts.SemanticDiffusion,
    parts.WithPrior,
)


class _SingleImageModel(nn.Module):
    def __init__(self, model: RelationModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        boxes: Tensor,
        labels: Tensor,
        scores: Tensor,
        image: Tensor | None = None,
        size: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        images = None if image is None or size is None else Images([image.permute(2, 0, 1)], size[None])
        output = self.model(Inputs(boxes, labels, scores, torch.zeros_like(labels), images=images))
        torch._check(output.pairs.size(1) > 0)  # the trace must take one branch; the graph needs neither
        return output.pairs, self.model.shown(self.model.scores(output))


def is_exported_model(path: Path) -> bool:
    """Recognise an output of ``export_onnx``.

    Args:
        path: Any file.

    Returns:
        Whether it is an ONNX model with the vocabulary in its metadata.
    """
    onnx = import_optional("onnx", "onnx", "Exporting")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except import_optional("google.protobuf.message", "onnx", "Exporting").DecodeError:
        return False
    return {"objects", "predicates"} <= {entry.key for entry in model.metadata_props}


def export_onnx(model: RelationModel, path: str | Path) -> None:
    """Write a model's weights and names as one ONNX file. ``docs/commands.md`` lists its inputs.

    Args:
        model: A trained model without a detector.
        path: The file.
    """
    import_optional("onnxscript", "onnx", "Exporting")
    if untraceable := sorted({type(x).__name__ for x in model.modules() if isinstance(x, UNTRACEABLE_PARTS)}):
        raise InputError(
            f"{format_names(untraceable)} cannot be exported. Train layout.yaml or default.yaml."
        )
    corners = torch.arange(5.0)[:, None] * 10
    example = {
        "boxes": corners + torch.tensor([0, 0, 30, 20]),
        "labels": torch.zeros(5).long(),
        "scores": torch.ones(5),
    }
    objects = torch.export.Dim("objects")
    shapes: dict = {name: {0: objects} for name in example}
    if model.needs_pixels:
        sizes = [x.image_size for x in model.features if isinstance(x, parts.FrozenAppearance)] or [(8, 8)]
        example |= {"image": torch.zeros(*sizes[0], 3, dtype=torch.uint8), "size": torch.tensor([80.0, 60.0])}
        shapes |= {"image": None, "size": None}

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # about the exporter's internals
        # Traced first, because the exporter would fall back on a trace that fixes the number of objects.
        inputs = {name: x.to(model.device) for name, x in example.items()}
        try:
            traced = torch.export.export(
                _SingleImageModel(model).eval(), (), inputs, dynamic_shapes=shapes, strict=False
            )
        except RuntimeError as error:
            raise InputError(
                f"The model cannot be traced for any number of objects ({str(error).splitlines()[0]}). "
                "In your own parts, use size(0) in place of len(), and do not branch on a tensor's values."
            ) from None
        program = torch.onnx.export(
            traced,
            dynamic_shapes=shapes,
            output_names=["pairs", "relation_scores"],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which contain local paths
    for kind in ("objects", "predicates"):
        program.model.metadata_props[kind] = json.dumps(getattr(model.vocabulary, kind))
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(program.model_proto.SerializeToString())
