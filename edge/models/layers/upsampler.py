"""Features at 16 x 64 -> an image at 32 x 128, by pixel shuffle."""

from torch import nn


class Upsampler(nn.Sequential):
    """TSRN's tail: widen, shuffle, activate, then a 9x9 convolution at full size."""

    def __init__(self, channels: int, out_channels: int, activation: nn.Module) -> None:
        super().__init__()
        self.widen = nn.Conv2d(channels, 4 * channels, 3, padding=1)
        self.shuffle = nn.PixelShuffle(2)
        self.activation = activation
        self.paint = nn.Conv2d(channels, out_channels, 9, padding=4)  # the name is stored in checkpoints
