"""A learning rate schedule that scales with the length of a run."""

import math

from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def add_cosine_schedule(optimizer: Optimizer, total_steps: float) -> OptimizerLRScheduler:
    """Add linear warm-up over a twentieth of the steps, and cosine decay to 0.

    Args:
        optimizer: The optimiser.
        total_steps: The length of the run. If it is infinite, the rate stays constant.

    Returns:
        The result of ``configure_optimizers``.
    """

    def get_factor(step: int) -> float:
        if not 0 < total_steps < math.inf:
            return 1.0
        return min(1.0, 20 * (step + 1) / total_steps) * (1 + math.cos(math.pi * step / total_steps)) / 2

    return {
        "optimizer": optimizer,
        "lr_scheduler": {"scheduler": LambdaLR(optimizer, get_factor), "interval": "step"},
    }
