"""Transferring trained weights to another vocabulary by name, along the axes that the modules declare."""

import math
import warnings
from dataclasses import replace
from itertools import count
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from vrdgraph.data.text_encoder import encode_labels
from vrdgraph.errors import InputError
from vrdgraph.structures.names import Names
from vrdgraph.utils.text import format_names
from vrdgraph.vocabulary import Vocabulary

Kind = Literal["objects", "predicates"]
# None for an axis that does not depend on the vocabulary, and a tuple for the flattened product of several.
Axis = Kind | tuple[Kind | int, ...] | None
KINDS: tuple[Kind, ...] = ("objects", "predicates")


def inherit_vectors(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    """Give a dataset's vocabulary the word vectors that a trained model expects.

    Args:
        old: The model's vocabulary.
        new: The dataset's. If it has vectors, they must agree with the model's on the names of both.

    Returns:
        ``new``. If it has no vectors and the model has, with the model's, and its encoder's for new names.
    """
    if new.vectors is not None or old.vectors is None:
        _check_vectors(old, new)
        return new
    names = Names(old.objects)
    rows, vectors = names.get_ids(new.objects), old.vectors
    if missing := names.spellings[len(old.objects) :]:
        if old.encoder is None:
            raise InputError(
                f"The model has no word vector for {format_names(missing)}. Set word_vectors "
                "(--data.word_vectors) to the ones that it was trained with."
            )
        vectors = np.concatenate([vectors, encode_labels(old.encoder, missing, old.pooling)])
    return replace(new, vectors=vectors[rows], encoder=old.encoder, pooling=old.pooling)


def transfer_weights(model: Any, new: Vocabulary) -> None:
    """Rebuild a model for another vocabulary. Only the entries of new names are initialised afresh.

    Args:
        model: A built ``SceneModel``. It keeps its weights and vocabulary if an ``InputError`` is raised.
        new: The vocabulary.
    """
    old, trained = model.vocabulary, model.state_dict()
    try:
        probe_shapes = _build_probe(model, old, new)
        state = model.build(new, pretrained=False).state_dict()
        axes = _collect_axes(model)
        for name in state.keys() - axes.keys():
            if name not in trained or not state[name].shape == trained[name].shape == probe_shapes.get(
                name, state[name].shape
            ):
                raise InputError(
                    f"{name!r} depends on the vocabulary, but no axes are declared for it, so it cannot be "
                    "fine-tuned on other names. Declare them in its module, as in "
                    "vocabulary_axes = {'linear.weight': ('predicates',)}."
                )
        for name, target in state.items():
            _copy_entries(trained[name], target, axes.get(name, ()), old, new, name)
    except InputError:
        model.make_layers(old)
        model.build(old, pretrained=False).load_state_dict(trained)
        raise


def _build_probe(model: Any, old: Vocabulary, new: Vocabulary) -> dict[str, torch.Size]:
    """Where the names change but their count does not, only a larger vocabulary reveals undeclared axes."""
    pairs = {kind: (getattr(old, kind), getattr(new, kind)) for kind in KINDS}
    larger: dict[str, Any] = {
        kind: [*after, "\0"]
        for kind, (before, after) in pairs.items()
        if len(before) == len(after) and Names(before).get_ids(after) != list(range(len(before)))
    }
    if not larger:
        return {}
    if "objects" in larger and new.vectors is not None:
        larger["vectors"] = np.concatenate([new.vectors, new.vectors[:1]])
    with warnings.catch_warnings(action="ignore"):  # about the placeholder name
        model.make_layers(replace(new, **larger))
    return {name: x.shape for name, x in model.state_dict().items()}


def _collect_axes(model: nn.Module) -> dict[str, tuple[Axis, ...]]:
    """The declarations by state dict key. A subclass adds to those of its bases."""
    return {
        f"{path}.{name}".removeprefix("."): axes
        for path, module in model.named_modules()
        for owner in (*reversed(type(module).__mro__), module)
        for name, axes in vars(owner).get("vocabulary_axes", {}).items()
    }


def _copy_entries(
    source: Tensor, target: Tensor, axes: tuple[Axis, ...], old: Vocabulary, new: Vocabulary, name: str
) -> None:
    if not axes:
        target.copy_(source)
        return
    error = InputError(
        f"vocabulary_axes declares {axes!r} for {name!r}, whose shape changes from {tuple(source.shape)} to "
        f"{tuple(target.shape)}. Give 'objects', 'predicates', None or a tuple of factors for each "
        "leading axis."
    )
    if not isinstance(axes, tuple | list) or not len(axes) <= source.dim() == target.dim():
        raise error
    source_indices, target_indices = [], []
    for axis, source_size, target_size in zip(
        [*axes, *[None] * source.dim()], source.shape, target.shape, strict=False
    ):
        indices = _map_axis(axis, source_size, target_size, old, new)
        if indices is None:
            raise error
        source_indices.append(indices[0].to(source.device))
        target_indices.append(indices[1].to(target.device))
    entries = source[torch.meshgrid(source_indices, indexing="ij")]
    target[torch.meshgrid(target_indices, indexing="ij")] = entries.to(target)


def _map_axis(
    axis: Axis, source_size: int, target_size: int, old: Vocabulary, new: Vocabulary
) -> Tensor | None:
    """``[2, K]`` the old and the new indices of the entries that carry over; None if the sizes do not fit."""
    factors = tuple(axis) if isinstance(axis, tuple | list) else (source_size if axis is None else axis,)
    if not all(isinstance(factor, int) or factor in KINDS for factor in factors):
        return None

    def get_sizes(vocabulary: Vocabulary, extra: int) -> list[int]:
        return [x if isinstance(x, int) else len(getattr(vocabulary, x)) + extra for x in factors]

    # After its names, a factor may have extra entries, such as "unknown" or the background.
    extra = next(n for n in count() if n >= source_size or math.prod(get_sizes(old, n)) >= source_size)
    old_sizes, new_sizes = get_sizes(old, extra), get_sizes(new, extra)
    if (math.prod(old_sizes), math.prod(new_sizes)) != (source_size, target_size):
        return None
    indices = torch.zeros(2, 1, dtype=torch.long)
    for factor, old_size, new_size in zip(factors, old_sizes, new_sizes, strict=True):
        if isinstance(factor, int):
            factor_indices = torch.arange(factor).expand(2, -1)
        else:
            extras = torch.tensor([[old_size], [new_size]]) - extra + torch.arange(extra)
            factor_indices = torch.cat(
                [_match_names(getattr(old, factor), getattr(new, factor)), extras], dim=1
            )
        strides = torch.tensor([old_size, new_size])[:, None, None]
        indices = (indices[:, :, None] * strides + factor_indices[:, None]).flatten(1)
    return indices


def _match_names(old: list[str], new: list[str]) -> Tensor:
    """``[2, K]`` the old and the new ids of the names that both have."""
    ids = torch.tensor([Names(old).get_ids(new), list(range(len(new)))], dtype=torch.long)
    return ids[:, ids[0] < len(old)]


def _check_vectors(old: Vocabulary, new: Vocabulary) -> None:
    if old.vectors is None or new.vectors is None:
        is_equal = old.vectors is new.vectors
    else:
        old_ids, new_ids = _match_names(old.objects, new.objects).numpy()
        before, after = old.vectors[old_ids], new.vectors[new_ids]
        is_equal = before.shape == after.shape and np.allclose(before, after, atol=1e-3)
    if not is_equal:
        remedy = "Leave word_vectors out" + ("" if old.vectors is None else ", or set it to the ones it had")
        raise InputError(f"The model was trained with other word vectors than the data has. {remedy}.")
