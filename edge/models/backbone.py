"""The frame that TSRN, TBSRN and SRResNet share."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from edge.contract import LR_SIZE
from edge.models.layers.mask import AppendMask
from edge.models.layers.stn import SpatialTransformer
from edge.models.layers.upsampler import Upsampler

CHANNELS = 64


@dataclass(frozen=True)
class BackboneConfig:
    blocks: int = 5
    mask: bool = False
    stn: bool = False


class Branch(nn.Sequential):
    """The two convolutions that open every block."""

    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
        self.bn1 = nn.BatchNorm2d(CHANNELS)
        self.prelu = activation  # the authors' name, also where it is Mish
        self.conv2 = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
        self.bn2 = nn.BatchNorm2d(CHANNELS)


class Backbone(nn.Module):
    """N x 3 x 16 x 64 -> N x 3 x 32 x 128. As in ESTISR, only the trainer uses `stn`."""

    def __init__(self, config: BackboneConfig, block: Callable[[], nn.Module], activation: nn.Module) -> None:
        super().__init__()
        self.config = config
        planes = 4 if config.mask else 3
        self.stn = SpatialTransformer(3, 256, LR_SIZE) if config.stn else None
        self.mask = AppendMask() if config.mask else nn.Identity()
        self.stem = nn.Sequential(nn.Conv2d(planes, CHANNELS, 9, padding=4), nn.PReLU())
        self.blocks = nn.Sequential(*(block() for _ in range(config.blocks)))
        self.merge = nn.Sequential(nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1), nn.BatchNorm2d(CHANNELS))
        self.upsampler = Upsampler(CHANNELS, 3, activation)

    def forward(self, image: Tensor) -> Tensor:
        shallow = self.stem(self.mask(image))
        return self.upsampler(shallow + self.merge(self.blocks(shallow))).tanh()
