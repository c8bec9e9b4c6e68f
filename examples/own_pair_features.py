"""A part outside the package that adds pair features, trained on Shapes."""

import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn

from vrdgraph import RelationModel, SceneDataModule, Vocabulary
from vrdgraph.parts import Channels, Features, Objects, WordVectors


class CentreOffset(Features):
    """Embeds the offset from the subject's centre to the object's, in units of the subject's size.

    Args:
        out_channels: The width of the pair features.
    """

    independent_pairs = True  # each row depends on its own pair only, so it may be computed in chunks

    def __init__(self, out_channels: int = 32) -> None:
        super().__init__()
        self.out_channels = out_channels

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        self.mlp = nn.Sequential(nn.Linear(2, self.out_channels), nn.GELU())
        return channels.with_pair_features(self.out_channels)

    def forward(self, objects: Objects) -> Objects:
        return objects  # no object features

    def pair_features(self, objects: Objects, pairs: Tensor) -> Tensor:
        corners = objects.boxes.view(-1, 2, 2)  # [N, corner, xy]
        centres, sizes = corners.mean(dim=1), corners[:, 1] - corners[:, 0] + 1
        offsets = (centres[pairs[1]] - centres[pairs[0]]) / sizes[pairs[0]]  # [E, 2]
        return self.mlp(torch.asinh(offsets))


if __name__ == "__main__":
    torch.manual_seed(0)
    model, data = RelationModel(features=[WordVectors(32), CentreOffset()], contexts=[]), SceneDataModule()
    trainer = Trainer(max_epochs=3, default_root_dir="runs/own_pair_features")
    trainer.fit(model, data)
    (metrics,) = trainer.validate(model, data, verbose=False)
    print(f"R@20 {metrics['val/R@20']:.2f}")
