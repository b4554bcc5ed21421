"""SRResNet (Ledig et al.), as the TextZoom family builds it."""

from torch import Tensor, nn

from edge.models.backbone import Backbone, BackboneConfig, Branch


class ResidualBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branch = Branch(nn.PReLU())

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class SRResNet(Backbone):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config, ResidualBlock, nn.PReLU())
