"""The settings that define a run's benchmark, and what a checkpoint restores of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from vrdgraph.data.splits import Splits
from vrdgraph.errors import InputError
from vrdgraph.structures.scene import Protocol, Task


@dataclass(frozen=True)
class RunSettings:
    """The arguments of ``SceneDataModule`` that a checkpoint stores. None stands for the default."""

    task: Task | None = None
    protocol: Protocol | None = None
    val_images: int | None = None
    top_objects: int | None = None
    top_predicates: int | None = None

    def fill_defaults(self, defaults: "RunSettings") -> "RunSettings":
        """Merge two sets of settings.

        Args:
            defaults: The values for the fields that are None.

        Returns:
            The merged settings.
        """
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})


def pack_settings(settings: RunSettings, splits: Splits) -> dict[str, Any]:
    """Convert a run's settings to a datamodule's state.

    Args:
        settings: The settings in effect.
        splits: The run's dataset, which the state identifies by a sample of its scenes.

    Returns:
        Plain data.
    """
    state = asdict(settings) | {"sample": splits.sample, "names": splits.get_training_names()}
    if settings.protocol is None and splits.reader.protocol != "vg":
        state["protocol"] = splits.reader.protocol  # a copy in another layout would default to vg
    return state


def unpack_settings(state: dict[str, Any], get_splits: Callable[[RunSettings], Splits]) -> RunSettings:
    """Read the stored settings that apply to a dataset.

    Args:
        state: The result of ``pack_settings``.
        get_splits: Gives the dataset's splits under some stored settings.

    Returns:
        All of them on the dataset of the stored run, and only the task on any other.
    """
    settings = RunSettings(**{name: state.get(name) for name in vars(RunSettings())})
    splits, is_same_dataset = get_splits(settings), False
    if "sample" in state:
        is_same_dataset = splits.matches_sample(state["sample"])
    else:  # format 1 has the training names only
        with suppress(InputError):  # the stored val_images may exceed this dataset
            is_same_dataset = state.get("names") == splits.get_training_names()
    return settings if is_same_dataset else RunSettings(task=settings.task)
