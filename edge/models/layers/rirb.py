"""ESTISR's re-parameterized inverted residual block."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge.models.replace import replace_modules


class RIRB(nn.Module):
    """1x1, 3x3 and 1x1 convolutions plus the input. With no activation inside, it equals one 3x3 convolution."""

    def __init__(self, in_channels: int, out_channels: int, expansion: int = 2) -> None:
        super().__init__()
        middle = in_channels * expansion
        # Padding before the first 1x1 gives the rim that layer's bias, which makes the fusion exact at the borders.
        self.expand = nn.Conv2d(in_channels, middle, 1, padding=1)
        self.spatial = nn.Conv2d(middle, middle, 3)
        self.project = nn.Conv2d(middle, out_channels, 1)
        self.has_skip = in_channels == out_channels

    def forward(self, x: Tensor) -> Tensor:
        if self.training:  # the same function and gradients, for a fraction of the work
            with torch.autocast(x.device.type, enabled=False):
                weight, bias = self._as_one_convolution(self.expand.weight.dtype)
            y = F.conv2d(x, weight, bias, padding=1)
        else:
            y = self.project(self.spatial(self.expand(x)))
        return x + y if self.has_skip else y

    def _as_one_convolution(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        w0, b0, w1, b1, w2, b2 = (parameter.to(dtype) for parameter in self.parameters())
        w0, w2 = w0.flatten(1), w2.flatten(1)
        return torch.einsum("om,mnhw,ni->oihw", w2, w1, w0), w2 @ (w1.sum((2, 3)) @ b0 + b1) + b2

    @torch.no_grad()
    def fuse(self) -> nn.Conv2d:
        weight, bias = self._as_one_convolution(torch.float64)
        if self.has_skip:
            weight[:, :, 1, 1].diagonal().add_(1)
        fused = nn.Conv2d(weight.shape[1], weight.shape[0], 3, padding=1).to(self.expand.weight)
        fused.load_state_dict({"weight": weight, "bias": bias})
        return fused


def reparameterize[Model: nn.Module](model: Model) -> Model:
    """A copy of `model` in the paper's deployed form: each RIRB is one convolution, and nothing else changes.

    Args:
        model: Any module. It is left as it is.

    >>> deployed = reparameterize(edge.load())
    """
    return replace_modules(model, RIRB, RIRB.fuse)
