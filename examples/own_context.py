"""A context part that lives outside the package.

lightning fit --import own_context --config own_context.yaml
lightning test --import own_context --ckpt_path runs/version_0/checkpoints/best.ckpt
"""

from torch import nn
from torch_geometric.utils import scatter

from vrdgraph import Vocabulary
from vrdgraph.parts import Channels, Context, Objects


class ImageMean(Context):
    """Tells each object what its image holds on average."""

    def __init__(self, out_channels: int = 32) -> None:
        super().__init__()
        self.out_channels = out_channels  # settings only: the checkpoint stores them

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.linear = nn.Linear(channels.joined, self.out_channels)
        return channels.with_features("mean", self.out_channels)

    def forward(self, objects: Objects) -> Objects:
        mean = scatter(objects.joined(), objects.batch, reduce="mean")  # [images, channels]
        return objects.with_features("mean", self.linear(mean).relu()[objects.batch])
