"""The images of a batch, which are decoded on demand."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from vrdgraph.ops.chunking import split_by_cost
from vrdgraph.structures.base import Columns

MAX_DECODED_PIXELS = 2**25  # in memory at their original size at a time, unless one image has more


@dataclass
class Images(Columns):
    """``B`` images at their original sizes. Each part resizes them as it needs.

    Attributes:
        sources: For each image, its ``[3, H, W]`` uint8 RGB pixels, or a function that decodes them.
        sizes: ``[B, 2]`` the width and height in the units of the boxes.
        keys: Cache keys, for images that recur. A key changes when its file does.
    """

    sources: Sequence[Tensor | Callable[[], Tensor]]
    sizes: Tensor
    keys: Sequence[Hashable] | None = None

    @property
    def pixels(self) -> list[Tensor]:
        """Each image as ``[3, H, W]`` uint8 RGB, all in memory together. ``iterate_pixels`` needs less."""
        self.decode()
        return list(self.iterate_pixels())

    def decode(self) -> None:
        """Decode all images and retain them."""
        self.sources = _decode_sources(self.sources)

    def iterate_pixels(self) -> Iterator[Tensor]:
        """Iterate over the images, without retaining those that are not yet decoded.

        Yields:
            ``[3, H, W]`` uint8 RGB, on the device of ``sizes``.
        """
        chunks = [slice(None)]
        if any(map(callable, self.sources)):
            chunks = list(split_by_cost(self.sizes.prod(dim=1).tolist(), MAX_DECODED_PIXELS))
        for chunk in chunks:
            yield from (x.to(self.sizes.device) for x in _decode_sources(self.sources[chunk]))

    def stretched(self, size: tuple[int, int]) -> Tensor:
        """Resize all images to one size. Without padding, no image's features depend on its batch.

        Args:
            size: The height and width.

        Returns:
            ``[B, 3, height, width]`` uint8, in channels-last memory format.
        """
        from torchvision.transforms.v2.functional import resize

        resized = [resize(x, list(size)).permute(1, 2, 0) for x in self.iterate_pixels()]
        return torch.stack(resized).permute(0, 3, 1, 2)


def _decode_sources(sources: Sequence[Tensor | Callable[[], Tensor]]) -> list[Tensor]:
    if not any(map(callable, sources)):
        return [x for x in sources if isinstance(x, Tensor)]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(lambda x: x() if callable(x) else x, sources))
