"""Parameter-free image steps, as modules so that rewrites can find them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge.contract import LR_SIZE, SR_SIZE

LUMA = (0.299, 0.587, 0.114)
# Added to a variance: a flat image stays flat, and the sum is a normal fp16 number.
VARIANCE_FLOOR = 1e-4


class Resize(nn.Module):
    def __init__(
        self, source: tuple[int, int], target: tuple[int, int], mode: str = "bicubic", align_corners: bool | None = None
    ) -> None:
        super().__init__()
        self.source, self.target, self.mode, self.align_corners = source, target, mode, align_corners

    def forward(self, image: Tensor) -> Tensor:
        return F.interpolate(image, self.target, mode=self.mode, align_corners=self.align_corners)


def resize_matrix(source: int, target: int, mode: str, **options: Any) -> Tensor:
    """Resizing along one axis is linear: this is its target x source matrix."""
    return F.interpolate(torch.eye(source)[None, None], (target, source), mode=mode, **options)[0, 0]


def to_grey(image: Tensor) -> Tensor:
    return LUMA[0] * image[:, :1] + LUMA[1] * image[:, 1:2] + LUMA[2] * image[:, 2:3]


def standardize(image: Tensor) -> tuple[Tensor, Tensor]:
    """Centre each channel of each image and scale the image to unit contrast. Also returns that contrast."""
    pixels = image.flatten(2)
    centred = (pixels - pixels.mean(-1, keepdim=True)).flatten(1)
    contrast = torch.sqrt((centred * centred).mean(-1, keepdim=True) + VARIANCE_FLOOR)
    return (centred / contrast).reshape(image.shape), contrast[..., None, None]


@dataclass(frozen=True)
class BicubicConfig:
    pass


class Bicubic(nn.Sequential):
    """No super-resolution: the enlargement of TextZoom's baseline row."""

    stn = None

    def __init__(self, config: BicubicConfig) -> None:
        super().__init__(Resize(LR_SIZE, SR_SIZE, align_corners=True))
        self.config = config
