"""Variations of real crops."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.train.synthesis.colours import smooth_noise
from edge.train.synthesis.randomness import BatchRandom, pixel_centres

# At strength 1, in half widths and half heights. A pair is a range to draw from, and a spread a standard deviation.
ZOOM_OUT_X, ZOOM_OUT_Y = (-0.02, 0.07), (-0.07, 0.2)
SHEAR_SPREAD, TILT_SPREAD, SHIFT_X_SPREAD, SHIFT_Y_SPREAD = 0.025, 0.08, 0.012, 0.04
ASKEW_CHANCE, ASKEW_TILT_SPREAD, ASKEW_SHEAR_SPREAD, ASKEW_ROOM = 0.5, 0.55, 0.07, 0.8
BEND_CHANCE, BEND_SPREAD, TAPER_SPREAD, FORESHORTENING_SPREAD = 0.5, 0.8, 0.14, 0.1  # of the askew ones
FULL_ASKEW_ASPECT = 3  # narrower crops tilt and bend less
FADE_X, FADE_Y = 16, 6  # how quickly the image gives way to its rim's colour, outside the crop

SHUFFLE_CHANCE, GREY_RARITY = 0.6, 3  # of the channels; the higher the second, the fewer images turn grey
GAMMA_SPREAD, INVERSION_CHANCE, MAX_CONTRAST_LOSS = 0.22, 0.25, 0.6
SHADE_CHANCE, LIGHTING, STAINS = 0.5, (2, 4, (0, 0.25)), (6, 16, (0, 0.25))  # smooth noise: rows, columns, strength


def random_warp(random: BatchRandom, strength: float, is_whole: Tensor | float = 1) -> Tensor:
    """Maps that more often widen a crop than cut into it: N x 2 x 5, the weights of x, y, 1, xx and xy.

    Where `is_whole` is 0, the image is one window of a line, and must stay in step with its neighbours.
    """
    zoom_x, zoom_y = (1 + strength * random.uniform(*zoom) for zoom in (ZOOM_OUT_X, ZOOM_OUT_Y))
    spreads = SHEAR_SPREAD, TILT_SPREAD, SHIFT_X_SPREAD, SHIFT_Y_SPREAD
    shear, tilt, shift_x, shift_y = (random.normal(spread * strength) for spread in spreads)
    affine = torch.cat([1 + (zoom_x - 1) * is_whole, shear, shift_x * is_whole, tilt, zoom_y, shift_y], 1)
    return F.pad(affine.view(-1, 2, 3), (0, 2))


def set_askew(maps: Tensor, aspect: Tensor, random: BatchRandom, is_whole: Tensor) -> Tensor:
    """Some of `random_warp`'s maps, as if the word were bent or seen from the side, and cropped by an upright box."""
    is_askew = random.chance(ASKEW_CHANCE) * is_whole
    shear, taper, foreshortening = (
        is_askew * random.normal(spread) for spread in (ASKEW_SHEAR_SPREAD, TAPER_SPREAD, FORESHORTENING_SPREAD)
    )
    amount = is_askew * (aspect / FULL_ASKEW_ASPECT).clamp(max=1)
    tilt = amount * random.normal(ASKEW_TILT_SPREAD)
    bend = amount * random.chance(BEND_CHANCE) * random.normal(BEND_SPREAD)
    turn = random.uniform() / aspect.clamp(min=FULL_ASKEW_ASPECT) ** 2  # the letters lean with their baseline
    shear, fanning = shear - turn * tilt, -2 * turn * bend
    room_x = ASKEW_ROOM * (shear.abs() + fanning.abs() / 2)
    room_y = ASKEW_ROOM * (tilt.abs() + bend.abs() / 2 + taper.abs())
    across, down = [room_x, shear, -foreshortening, foreshortening, fanning], [tilt, room_y, -bend / 2, bend, taper]
    return maps + torch.cat(across + down, 1).view(-1, 2, 5)


def warp(image: Tensor, maps: Tensor, size: tuple[int, int], reach: tuple[float, float] = (1, 1)) -> Tensor:
    """Resample at `size`. A `reach` above 1 adds a margin, in which the image fades to the colour of its rim."""
    y, x = pixel_centres(*size, reach, image.device)
    grid = torch.stack(torch.broadcast_tensors(x, y, x.new_ones(()), x * x, x * y), -1) @ maps.mT[:, None]
    sampled = F.grid_sample(image, grid, mode="bicubic", padding_mode="border", align_corners=False)
    rim = image[:, :, :: image.shape[2] - 1].flatten(2).median(2).values[..., None, None]
    outside = torch.maximum((grid[..., 0].abs() - 1) * FADE_X, (grid[..., 1].abs() - 1) * FADE_Y).clamp(0, 1)
    return torch.lerp(sampled, rim, outside[:, None]).clamp(0, 1)


def recolour(random: BatchRandom, *images: Tensor) -> list[Tensor]:
    """The same change of colour, contrast and polarity for each of `images`."""
    channels = torch.eye(3, device=random.device)
    shuffled = channels[random.uniform(channels=3).flatten(1).argsort(1)]
    mixing = torch.lerp(channels, shuffled, random.chance(SHUFFLE_CHANCE)[:, 0])
    mixing = torch.lerp(mixing, channels.new_full((), 1 / 3), random.uniform()[:, 0] ** GREY_RARITY)
    gamma, inverted = random.normal(GAMMA_SPREAD).exp(), random.chance(INVERSION_CHANCE)
    gain = 1 - MAX_CONTRAST_LOSS * random.uniform() ** 2
    offset = (1 - gain) * random.uniform()
    mixed = ((mixing @ image.flatten(2)).view_as(image) ** gamma for image in images)
    return [torch.lerp(image, 1 - image, inverted) * gain + offset for image in mixed]


def shade(canvas: Tensor, random: BatchRandom) -> Tensor:
    """Uneven light and stains, so that no crop is known by its ground."""
    lighting = smooth_noise(random, 1, *LIGHTING)
    stains = smooth_noise(random, 3, *STAINS) * canvas.std((2, 3), keepdim=True)
    return (canvas + random.chance(SHADE_CHANCE) * (canvas * lighting + stains)).clamp(0, 1)
