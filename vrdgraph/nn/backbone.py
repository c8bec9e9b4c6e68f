"""Feature maps from a timm model."""

from typing import Any

import torch
from torch import Tensor, nn

from vrdgraph import limits
from vrdgraph.errors import DataNotFoundError, InputError


def parse_image_size(image_size: int | tuple[int, int]) -> tuple[int, int]:
    """Validate an image size.

    Args:
        image_size: The height and width, or one side of a square.

    Returns:
        The height and width.
    """
    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
    if not 1 <= min(height, width) <= max(height, width) <= limits.MAX_IMAGE_SIDE:
        raise InputError(
            f"An image size must be 1 to {limits.MAX_IMAGE_SIDE:,} pixels a side; got {image_size}."
        )
    return height, width


class Backbone(nn.Module):
    """Maps ``[B, 3, H, W]`` images from 0 to 255 to a ``[B, channels, h, w]`` map for each of ``stages``.

    Args:
        name: A timm model's name.
        stages: The indices of its feature maps to return.
        image_size: The input's height and width, which a fixed-size model requires.
        frozen_layers: How many of a pretrained model's first convolutions are frozen.
        pretrained: Whether it is to load published weights. Its normalisation statistics then stay fixed.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        stages: tuple[int, ...],
        image_size: tuple[int, int] | None,
        frozen_layers: int,
        pretrained: bool,
    ) -> None:
        import timm  # slow to import, and models without pixels do not need it

        super().__init__()
        # Registered names only: "hf-hub:" and the like would let a checkpoint cause a download.
        self.name = name.removeprefix("timm/")
        try:
            config = timm.get_pretrained_cfg(self.name)
        except RuntimeError:  # a known architecture with an unknown tag
            config = None
        if config is None:
            raise InputError(f"timm has no model {name!r}. timm.list_pretrained() lists the names.")
        self.options: dict[str, Any] = {"features_only": True, "out_indices": stages}
        if config.fixed_input_size:
            if image_size is None:
                raise InputError(f"{name} takes images of one size only. Use a convolutional backbone.")
            self.options["img_size"] = image_size
        self.pretrained = pretrained
        try:
            self.body = self._create_model(weights=False)
        except IndexError:
            raise InputError(f"{name} has no stage {min(stages)}. Count back from -1, the last.") from None
        self.channels: list[int] = self.body.feature_info.channels()
        self.strides: list[int] = self.body.feature_info.reduction()
        self.register_buffer("mean", 255 * torch.tensor(config.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(config.std).view(3, 1, 1), persistent=False)
        if pretrained:
            self._freeze_layers(frozen_layers)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        if self.pretrained:  # batches are too small to estimate normalisation statistics
            self.body.eval()
        maps = self.body((pixels - self.mean) / self.std)
        channels_last = getattr(self.body, "output_fmt", "") == "NHWC"
        return [x.permute(0, 3, 1, 2) if channels_last else x for x in maps]

    def load_pretrained(self) -> None:
        """Download and load the published weights."""
        try:
            self.body.load_state_dict(self._create_model(weights=True).state_dict())
        except (OSError, RuntimeError) as error:
            raise DataNotFoundError(
                f"The weights of {self.name} could not be fetched ({error}). Check the network, "
                "or set pretrained to false."
            ) from error

    def _create_model(self, weights: bool) -> Any:
        import timm

        return timm.create_model(self.name, pretrained=weights, **self.options)

    def _freeze_layers(self, layers: int) -> None:
        """Freeze the parameters before convolution number ``layers``, from 0, or all if there are fewer."""
        convolution_count = 0
        for module in self.body.modules():
            convolution_count += isinstance(module, nn.Conv2d)
            if convolution_count > layers or not layers:
                return
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
