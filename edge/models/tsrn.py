"""TSRN (Wang et al., TextZoom): residual blocks with a GRU down the columns and one along the rows."""

from torch import Tensor, nn

from edge.models.backbone import CHANNELS, Backbone, BackboneConfig, Branch


class GruSweep(nn.Module):
    """A 1x1 convolution, then a bidirectional GRU down each column or along each row."""

    def __init__(self, down_columns: bool) -> None:
        super().__init__()
        self.down_columns = down_columns
        self.conv1 = nn.Conv2d(CHANNELS, CHANNELS, 1)
        self.gru = nn.GRU(CHANNELS, CHANNELS // 2, bidirectional=True, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        lines = self.conv1(x).permute((0, 3, 2, 1) if self.down_columns else (0, 2, 3, 1))
        swept = self.gru(lines.flatten(0, 1))[0].reshape(lines.shape)
        return swept.permute((0, 3, 2, 1) if self.down_columns else (0, 3, 1, 2))


class RecurrentBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branch = Branch(nn.Mish())
        self.gru1 = GruSweep(down_columns=True)
        self.gru2 = GruSweep(down_columns=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru2(x + self.gru1(self.branch(x)))


class TSRN(Backbone):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config, RecurrentBlock, nn.Mish())
