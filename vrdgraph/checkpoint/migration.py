"""Upgrading a checkpoint of an earlier format, in one step for each version."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from vrdgraph.checkpoint.attributes import Changes, compare_attributes, get_initial_attributes
from vrdgraph.checkpoint.format import FORMAT_VERSION, get_entry

# For each built-in class, the names of its layers in format 1 and in format 2.
FORMAT_1_LAYERS = {
    "Appearance": {"first": "fc1", "second": "fc2"},
    "ContextLoss": {"as_subject": "subject_classifier", "as_object": "object_classifier"},
    "Counterfactual": {"objects": "object_mean", "pairs": "pair_mean", "labels": "label_mean"},
    "FrozenAppearance": {"embed": "projection"},
    "KnowledgeContext": {"first": "object_lstm", "second": "relation_lstm"},
    "Layout": {"code": "box_projection", "pair_code": "pair_mlp"},
    "MLPHead": {
        "roles": "subject_object_projection",
        "project": "pair_projection",
        "body": "mlp",
        "for_reverse": "reverse_linear",
    },
    "NeighbourAttention": {
        "before": "input_mlp",
        "ends.0": "node_norm",
        "ends.1": "node_projection",
        "geometry": "geometry_projection",
        "gathered": "output_projection",
        "after": "output_mlp",
    },
    "ProductHead": {"roles": "subject_object_projection", "project": "pair_projection"},
    "PrunedPairs": {"roles": "subject_object_projection", "geometry": "geometry_projection"},
}
FORMAT_1_KVCD_DEFAULTS = {"strength": 1.0, "keep_relatedness": False}


def migrate_checkpoint(checkpoint: dict[str, Any], model: nn.Module) -> None:
    """Upgrade a checkpoint to ``FORMAT_VERSION``, in place.

    Args:
        checkpoint: A loaded file.
        model: The built model that is about to load it. Its classes decide which layers are renamed, so a
            user's layer is not, and a subclass of a built-in part is.
    """
    entry = get_entry(checkpoint)
    while entry["format"] < FORMAT_VERSION:
        MIGRATIONS[entry["format"]](checkpoint, model)
        entry["format"] += 1


def _migrate_format_1(checkpoint: dict[str, Any], model: nn.Module) -> None:
    # The order of the parameters is unchanged, so the optimiser's state, which is stored by index, is valid.
    prefixes = [
        (f"{path}.{old}.", f"{path}.{new}.")
        for path, module in model.named_modules()
        for name in _get_builtin_bases(module)
        for old, new in FORMAT_1_LAYERS.get(name, {}).items()
    ]
    expected_keys = model.state_dict().keys()
    # Weight averaging stores further copies of the weights.
    averages = [
        x.get("average_model_state") for x in checkpoint.get("callbacks", {}).values() if isinstance(x, dict)
    ]
    for state in filter(None, [checkpoint["state_dict"], checkpoint.get("current_model_state"), *averages]):
        for old, new in prefixes:
            for key in [key for key in state if key.startswith(old) and key not in expected_keys]:
                state[new + key.removeprefix(old)] = state.pop(key)

    entry, kvcd = get_entry(checkpoint), _get_builtin_bases(model).get("KVCD")
    is_kvcd_subclass = kvcd is not None and type(model).__init__ is not kvcd.__init__
    entry["attributes"] = _find_default_changes(entry["model"], kvcd) if is_kvcd_subclass else {}
    entry["trained_on"] = torch.empty(0, dtype=torch.long)


def _get_builtin_bases(module: nn.Module) -> dict[str, Any]:
    return {cls.__name__: cls for cls in type(module).__mro__ if cls.__module__.startswith("vrdgraph.")}


def _find_default_changes(config: Any, kvcd: Any) -> Changes:
    """A subclass's config lacks the defaults that it uses, so construct it under the earlier ones too."""
    current, defaults = get_initial_attributes(config), kvcd.__init__.__kwdefaults__
    kvcd.__init__.__kwdefaults__ = defaults | FORMAT_1_KVCD_DEFAULTS
    try:
        return compare_attributes(current, get_initial_attributes(config))
    finally:
        kvcd.__init__.__kwdefaults__ = defaults


MIGRATIONS: dict[int, Callable[[dict[str, Any], nn.Module], None]] = {1: _migrate_format_1}
