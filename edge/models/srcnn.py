"""SRCNN (Dong et al.), as the TextZoom family builds it."""

from dataclasses import dataclass

from torch import nn

from edge.contract import LR_SIZE, SR_SIZE
from edge.models.layers.mask import AppendMask
from edge.models.layers.resize import Resize
from edge.models.layers.stn import SpatialTransformer


@dataclass(frozen=True)
class SrcnnConfig:
    mask: bool = False
    stn: bool = False
    align_corners: bool = False


class SRCNN(nn.Sequential):
    """Enlarges first. Its spatial transformer, if it has one, is that enlargement and so runs at inference too."""

    stn = None  # nothing for the trainer to add

    def __init__(self, config: SrcnnConfig) -> None:
        super().__init__()
        self.config = config
        planes = 4 if config.mask else 3
        self.mask = AppendMask() if config.mask else nn.Identity()
        self.enlarge = (
            SpatialTransformer(planes, 256, SR_SIZE, config.align_corners)
            if config.stn
            else Resize(LR_SIZE, SR_SIZE, "nearest")
        )
        self.conv1 = nn.Conv2d(planes, 64, 9, padding=4)
        self.relu1 = nn.ReLU()
        self.conv2 = nn.Conv2d(64, 32, 1)
        self.relu2 = nn.ReLU()
        self.conv3 = nn.Conv2d(32, 3, 5, padding=2)
