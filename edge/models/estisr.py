"""ESTISR: the efficient scene text super-resolution network. docs/model.md lists where it departs from its paper."""

from dataclasses import dataclass

from torch import Tensor, nn

from edge.contract import LR_SIZE, SR_SIZE
from edge.models.layers.decoder import Decoder
from edge.models.layers.resize import Resize, standardize
from edge.models.layers.rirb import RIRB
from edge.models.layers.stn import SpatialTransformer
from edge.models.layers.upsampler import Upsampler


@dataclass(frozen=True)
class EstisrConfig:
    """The defaults are the paper's size."""

    channels: int = 64
    stem_kernel: int = 9
    expansion: int = 2  # 0 puts plain convolutions in the RIRBs' place
    token_width: int = 128  # the channels, then the position code
    layers: int = 6
    heads: int = 4
    hidden: int = 256
    shrinking: bool = True  # False is plain softmax attention
    denoise: bool = False
    # Predict a correction to the bicubic image, from standardized input, with one convolution before the shuffle.
    residual: bool = False
    stn_width: int = 192  # 0 leaves the STN out


class ESTISR(nn.Module):
    """N x 3 x 16 x 64 -> N x 3 x 32 x 128. The trainer passes misaligned pairs through `stn`; `forward` never does."""

    def __init__(self, config: EstisrConfig) -> None:
        super().__init__()
        self.config = config
        width = config.channels

        def block() -> list[nn.Module]:
            plain = not config.expansion
            return [
                nn.Conv2d(width, width, 3, padding=1) if plain else RIRB(width, width, config.expansion),
                nn.PReLU(),
            ]

        self.stn = SpatialTransformer(3, config.stn_width, LR_SIZE) if config.stn_width else None
        self.stem = nn.Sequential(nn.Conv2d(3, width, config.stem_kernel, padding=config.stem_kernel // 2), nn.PReLU())
        self.blocks = nn.Sequential(*block(), *block())
        self.decoder = Decoder(
            width, config.token_width, config.layers, config.heads, config.hidden, config.shrinking, config.denoise
        )
        self.merge = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width))
        self.enlarge = Resize(LR_SIZE, SR_SIZE) if config.residual else None
        if config.residual:
            self.upsampler = nn.Sequential(nn.PReLU(), nn.Conv2d(width, 12, 3, padding=1), nn.PixelShuffle(2))
        else:
            self.upsampler = nn.Sequential(Upsampler(width, 3, nn.PReLU()), nn.Tanh())

    def restore(self, image: Tensor) -> Tensor:
        shallow = self.stem(image)
        return self.upsampler(shallow + self.merge(self.decoder(self.blocks(shallow))))

    def forward(self, image: Tensor) -> Tensor:
        if self.enlarge is None:
            return self.restore(image)
        standardized, contrast = standardize(image)
        return self.enlarge(image) + self.restore(standardized) * contrast
