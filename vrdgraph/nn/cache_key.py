"""Detecting changes to a module that invalidate its cached outputs."""

from collections.abc import Hashable

import torch
from torch import nn


def get_cache_key(module: nn.Module) -> Hashable:
    """Compute a cache key for a module's outputs.

    Args:
        module: The module.

    Returns:
        A value that changes with its weights, their device and the autocast precision.
    """
    weights = list(module.state_dict().values())
    # The version counter misses changes through `.data` or in inference mode, which the sums detect.
    versions = [(x.data_ptr(), x.is_inference() or x._version) for x in weights]
    sums = torch.stack([x.sum().float() for x in weights]).tolist()
    device = weights[0].device.type
    return *versions, *sums, torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
