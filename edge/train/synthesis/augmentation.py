"""Variations of real crops."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.train.synthesis.randomness import Dice


def random_warp(dice: Dice, strength: float) -> Tensor:
    """N x 2 x 3 affine maps, which more often widen a crop than cut into it."""
    zoom_x, zoom_y = 1 + strength * dice.uniform(-0.02, 0.07), 1 + strength * dice.uniform(-0.07, 0.2)
    shear, tilt = dice.normal(0.025 * strength), dice.normal(0.08 * strength)
    entries = [zoom_x, shear, dice.normal(0.012 * strength), tilt, zoom_y, dice.normal(0.04 * strength)]
    return torch.cat(entries, 1).view(-1, 2, 3)


def warp(image: Tensor, maps: Tensor, size: tuple[int, int], reach: tuple[float, float] = (1, 1)) -> Tensor:
    """Resample at `size`. A `reach` above 1 adds a margin, in which the image fades to the colour of its rim."""
    y, x = Dice(len(image), image.device).axes(*size, reach)
    grid = torch.stack(torch.broadcast_tensors(x, y, x.new_ones(())), -1) @ maps.mT[:, None]
    sampled = F.grid_sample(image, grid, mode="bicubic", padding_mode="border", align_corners=False)
    rim = image[:, :, :: image.shape[2] - 1].flatten(2).median(2).values[..., None, None]
    outside = torch.maximum((grid[..., 0].abs() - 1) * 16, (grid[..., 1].abs() - 1) * 6).clamp(0, 1)
    return torch.lerp(sampled, rim, outside[:, None]).clamp(0, 1)


def recolour(dice: Dice, *images: Tensor) -> list[Tensor]:
    """The same change of colour, contrast and polarity for each of `images`."""
    channels = torch.eye(3, device=dice.device)
    shuffled = channels[torch.rand(dice.count, 3, device=dice.device).argsort(1)]
    mixing = torch.lerp(
        torch.lerp(channels, shuffled, dice.chance(0.6)[:, 0]), channels.new_full((), 1 / 3), dice.uniform()[:, 0] ** 3
    )
    gamma, inverted = dice.normal(0.22).exp(), dice.chance(0.25)
    gain = 1 - 0.6 * dice.uniform() ** 2
    offset = (1 - gain) * dice.uniform()
    mixed = ((mixing @ image.flatten(2)).view_as(image) ** gamma for image in images)
    return [torch.lerp(image, 1 - image, inverted) * gain + offset for image in mixed]
