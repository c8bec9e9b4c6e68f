"""Layers that several parts share."""

from torch import Tensor, nn


class Residual(nn.Module):
    """A pre-norm residual block of two fully connected layers.

    Args:
        channels: The width of the input, the hidden layer and the output.
        dropout: The dropout probability of the hidden layer.

    Shapes:
        - ``x`` and output: ``[..., channels]``
    """

    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, channels),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(channels, channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class SubjectObjectProjection(nn.Linear):
    """Projects the subject and the object of each pair with separate weights, once for each object.

    Args:
        in_channels: The width of an object's features.
        out_channels: The width of each of the two projections.

    Shapes:
        - ``x``: ``[N, in_channels]``
        - ``pairs``: ``[2, E]``
        - output: the subjects' and the objects' projections, each ``[E, out_channels]``
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, 2 * out_channels)

    def forward(self, x: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        subjects, objects = super().forward(x).chunk(2, dim=1)
        return subjects.index_select(0, pairs[0]), objects.index_select(0, pairs[1])
