"""Resuming a run: its random number generators, and optimiser settings that differ from the stored ones."""

import warnings
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from vrdgraph.errors import InputError
from vrdgraph.utils.distributed import gather_objects


def matches_stored_config(config: Any, stored: Any) -> bool:
    """Compare two configs, ignoring the arguments that did not exist when ``stored`` was written.

    Args:
        config: The current model's ``to_config``.
        stored: A checkpoint's.

    Returns:
        Whether ``config`` has every value of ``stored``.
    """
    if isinstance(config, dict) and isinstance(stored, dict):
        return all(key in config and matches_stored_config(config[key], x) for key, x in stored.items())
    if isinstance(config, list) and isinstance(stored, list):
        return len(config) == len(stored) and all(map(matches_stored_config, config, stored))
    return bool(config == stored)


def replace_optimizer_settings(checkpoint: dict[str, Any], trainer: Trainer) -> None:
    """Put the settings of the trainer's new optimisers into a checkpoint that it is about to restore.

    Lightning would replace them by the stored ones. The moments and the step of the schedule are kept.

    Args:
        checkpoint: The loaded contents, which are changed in place.
        trainer: Has configured its optimisers, and has not yet restored their state.
    """
    schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
    states = checkpoint["optimizer_states"]
    is_same_kind = len(states) == len(trainer.optimizers) and all(
        state["param_groups"][0].keys() >= optimizer.defaults.keys() or not state["state"]
        for state, optimizer in zip(states, trainer.optimizers, strict=True)
    )
    if not is_same_kind or len(schedulers) != len(checkpoint["lr_schedulers"]):
        raise InputError(
            "The run was started with another optimiser, whose state does not carry over. "
            "Resume with that one, or give --finetune in place of --ckpt_path."
        )
    with warnings.catch_warnings(action="ignore"):  # torch expects an optimiser step before each
        for scheduler, state in zip(schedulers, checkpoint["lr_schedulers"], strict=True):
            for _ in range(0 if isinstance(scheduler, ReduceLROnPlateau) else state["last_epoch"]):
                scheduler.step()
    checkpoint["lr_schedulers"] = [scheduler.state_dict() for scheduler in schedulers]
    for state, optimizer in zip(states, trainer.optimizers, strict=True):
        state["param_groups"] = optimizer.state_dict()["param_groups"]


def get_rng_states(device: torch.device, world_size: int) -> list[list[Tensor]]:
    """Gather the states of torch's random number generators.

    Args:
        device: This process's device.
        world_size: The number of processes.

    Returns:
        For each process, the state on the CPU, and that on its GPU if it has one.
    """
    states = [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]
    return gather_objects([states], world_size)


def set_rng_states(states: list[Tensor], device: torch.device) -> None:
    """Restore the states of torch's random number generators.

    Args:
        states: This process's entry of ``get_rng_states``.
        device: This process's device.
    """
    torch.set_rng_state(states[0].clone())
    if device.type == "cuda" and len(states) > 1:
        torch.cuda.set_rng_state(states[1].clone(), device)
