"""TextZoom's fourth input channel."""

import torch
from torch import Tensor, nn

# Pillow's weights for its mode L, out of 65,536. With 8-bit pixels, every sum below is exact in float32.
GREY_WEIGHTS = (19595 / 65536, 38470 / 65536, 7471 / 65536)


class AppendMask(nn.Module):
    """Adds a channel that is 1 where the 8-bit grey value is at most the image's mean, and 0 elsewhere.

    It uses floor and clamp in place of a comparison, because every mobile runtime has those.
    """

    def forward(self, image: Tensor) -> Tensor:
        levels = torch.floor(image * 255 + 0.5)
        red, green, blue = (levels[:, i : i + 1] * GREY_WEIGHTS[i] for i in range(3))
        grey = torch.floor(red + green + blue + 0.5)
        mean = grey.flatten(1).mean(-1, keepdim=True)[..., None, None]
        return torch.cat([image, (torch.floor(mean) - grey + 1).clamp(0, 1)], 1)
