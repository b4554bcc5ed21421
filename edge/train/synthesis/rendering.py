"""Synthetic word images, a batch at a time, in tensor operations that run on any device."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.models.layers.resize import resize_matrix
from edge.train.synthesis.degradation import CANVAS
from edge.train.synthesis.glyphs import CELL, EM, Glyphs
from edge.train.synthesis.layout import STRIP, choose_crop, lay_out
from edge.train.synthesis.randomness import BatchRandom

# A pair is a range to draw from, a spread is a standard deviation, and lengths are in the strip's pixels.
BOLD_CHANCE, BOLD_GAIN = 0.2, 2.5
INK_GAMMA = (0.75, 1.4)  # thins or thickens the edges
OUTLINE_CHANCE, OUTLINE_GAIN, OUTLINE_CONTRAST = 0.13, 4, 0.6
SHADOW_CHANCE, SHADOW_OFFSET_SPREAD = 0.5, 1.5  # of the outlines
OTHER_LINE_CHANCE, OTHER_LINE_SHIFT, LINE_SPACING_EMS = 0.25, (0, 30), (0.95, 1.4)

DARK_GREY, DARK_GREY_SCALE, LIGHT_GREY_SHARE = (0, 0.6), (0.2, 1), (0.2, 1)
TINT_SPREAD, TINT_RARITY = 0.17, 1.5  # the higher the second, the more colours are nearly grey
MIN_CONTRAST = 0.1
LIGHT_INK_CHANCE = 0.45

# Smooth noise, as its rows, its columns and the range of its strength.
COARSE_TEXTURE, FINE_TEXTURE = (4, 10, (0, 0.16)), (14, 44, (0, 0.14))
WEAR, LIGHTING = (20, 70, (0, 0.45)), (2, 3, (0, 0.2))
TEXTURE_CHANCE = 0.3
WEAR_CHANCE = 0.12  # thermal paper, old paint
BAND_CHANCE, BAND_DISTANCE, BAND_WIDTH = 0.14, (1, 7), (2, 40)  # a sign's edge, or a rule


def choose_colours(random: BatchRandom) -> tuple[Tensor, Tensor]:
    """A ground and an ink that can be told from it."""
    dark = random.uniform(*DARK_GREY) * random.uniform(*DARK_GREY_SCALE)
    light = dark + (1 - dark) * random.uniform(*LIGHT_GREY_SHARE)
    dark, light = (
        (grey + random.normal(TINT_SPREAD, 3) * random.uniform() ** TINT_RARITY).clamp(0, 1) for grey in (dark, light)
    )
    light = light + (MIN_CONTRAST - (light - dark).mean(1, keepdim=True)).clamp(min=0)
    swap = random.chance(LIGHT_INK_CHANCE)
    return torch.lerp(light, dark, swap), torch.lerp(dark, light, swap)


@cache
def _stretcher(source: int, target: int, device: torch.device) -> Tensor:
    return resize_matrix(source, target, "bilinear").to(device)


def smooth_noise(random: BatchRandom, channels: int, rows: int, columns: int, strength: tuple[float, float]) -> Tensor:
    noise = torch.randn(random.count, channels, rows, columns, device=random.device)
    # By matrices, because CUDA's interpolation does not work on a batch in parallel.
    down, across = _stretcher(rows, CANVAS[0], random.device), _stretcher(columns, CANVAS[1], random.device)
    return down @ noise @ across.T * random.uniform(*strength)


def _sample(strips: Tensor, x: Tensor, y: Tensor) -> Tensor:
    grid = torch.stack([x[:, 0] * (2 / STRIP) - 1, y[:, 0] * (2 / CELL) - 1], -1)
    return F.grid_sample(strips, grid, align_corners=False)


def _halve_columns(image: Tensor) -> Tensor:
    return (image[..., ::2] + image[..., 1::2]) / 2


def draw_ink(strip: Tensor, fine_x: Tensor, fine_y: Tensor, random: BatchRandom) -> tuple[Tensor, Tensor]:
    """How much each pixel is covered by the text and its neighbouring lines, and by the text's outline or shadow."""
    swollen = F.avg_pool2d(strip, 3, 1, 1)
    bolder = torch.lerp(strip, (BOLD_GAIN * swollen).clamp(max=1), random.chance(BOLD_CHANCE) * random.uniform())
    ink = _halve_columns(_sample(bolder, fine_x, fine_y)) ** random.log_uniform(*INK_GAMMA)

    x, y, is_shadow = _halve_columns(fine_x), _halve_columns(fine_y), random.chance(SHADOW_CHANCE)
    shifted_x, shifted_y = (axis + is_shadow * random.normal(SHADOW_OFFSET_SPREAD) for axis in (x, y))
    outline = (OUTLINE_GAIN * _sample(swollen, shifted_x, shifted_y)).clamp(max=1) * random.chance(OUTLINE_CHANCE)
    for side in (-1, 1):  # the lines above and below are other samples' texts
        line_x, line_y = x + random.uniform(*OTHER_LINE_SHIFT), y + side * EM * random.uniform(*LINE_SPACING_EMS)
        ink = torch.maximum(ink, _sample(strip.roll(side, 0), line_x, line_y) * random.chance(OTHER_LINE_CHANCE))
    return ink, outline


def draw_ground(colour: Tensor, ink_colour: Tensor, box: Tensor, x: Tensor, y: Tensor, random: BatchRandom) -> Tensor:
    roughness = (colour - ink_colour).abs().mean(1, keepdim=True) * random.chance(TEXTURE_CHANCE)
    ground = colour + roughness * (smooth_noise(random, 3, *COARSE_TEXTURE) + smooth_noise(random, 1, *FINE_TEXTURE))
    left, top, right, bottom = box.split(1, 1)
    for along, start, end in ((y, top, bottom), (x, left, right)):
        beyond = torch.lerp(along - end, start - along, random.chance(0.5)) - random.uniform(*BAND_DISTANCE)
        band = beyond.clamp(0, 1) * (random.log_uniform(*BAND_WIDTH) - beyond).clamp(0, 1) * random.chance(BAND_CHANCE)
        ground = torch.lerp(ground, torch.lerp(random.uniform(0, 1, 3), ink_colour, random.chance(0.5)), band)
    return ground


def render(glyphs: Glyphs, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Sharp N x 3 canvases that show the texts, and the aspect ratio of each crop before it was stretched."""
    random = BatchRandom(len(classes), classes.device)
    strip, box = lay_out(glyphs, classes, random)
    x, y, aspect = choose_crop(box, random)
    ink, outline = draw_ink(strip, x, y, random)
    ground_colour, ink_colour = choose_colours(random)
    image = draw_ground(ground_colour, ink_colour, box, _halve_columns(x), _halve_columns(y), random)

    opposite_of_ink = (ink_colour.mean(1, keepdim=True) < 0.5).float()
    image = torch.lerp(image, torch.lerp(random.uniform(0, 1, 3), opposite_of_ink, OUTLINE_CONTRAST), outline)
    wear = smooth_noise(random, 1, *WEAR).clamp(0, 1) * random.chance(WEAR_CHANCE)
    image = torch.lerp(image, ink_colour, ink * (1 - wear))
    lighting = 1 + smooth_noise(random, 1, *LIGHTING) * random.uniform()
    return (image * lighting).clamp(0, 1), aspect
