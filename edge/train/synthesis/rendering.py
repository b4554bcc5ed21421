"""Synthetic word images, a batch at a time, in tensor operations that run on any device."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.models.layers.resize import resize_matrix
from edge.train.synthesis.degradation import CANVAS, REACH
from edge.train.synthesis.glyphs import CELL, EM, ORIGIN, Glyphs
from edge.train.synthesis.randomness import Dice

STRIP = 640  # pixels: the longest line of text


def lay_out(glyphs: Glyphs, classes: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """Each text (N x L classes) on a strip, between stray characters, and the box of its ink as N x 4 x 1 x 1."""
    is_text = F.pad(classes > 0, (1, 1))
    lacks = glyphs.missing.T[classes].any(1)
    fonts = (
        ((glyphs.weights + 1e-9) * ~lacks + 1e-20) / torch.empty_like(lacks, dtype=torch.float).exponential_()
    ).argmax(1)[:, None]
    last = is_text.sum(1, keepdim=True)
    strays = classes[:, :1].roll(1, 0) * (dice.chance(0.5).view(-1, 1) > 0)
    line = F.pad(classes, (1, 1)).scatter(1, last + 1, strays)
    line[:, :1] = strays.roll(1, 0)

    tracking = (dice.normal(0.025) + dice.chance(0.12) * dice.uniform(0, 0.45)).view(-1, 1) * EM
    advances = (glyphs.advances[fonts, line] + tracking + 0.4 * torch.randn(line.shape, device=line.device)) * is_text
    gap = (dice.uniform(0.2, 0.5).view(-1, 1) * EM + tracking.clamp(min=0)).expand(-1, 1)
    advances[:, :1] = glyphs.advances[fonts, line[:, :1]] + gap
    advances = advances.clamp(min=0).scatter_add(1, last, gap)
    advances *= ((STRIP - CELL) / advances.sum(1, keepdim=True)).clamp(max=1)
    starts = (advances.cumsum(1) - advances).round().long()
    starts += (torch.arange(line.shape[1], device=line.device) > last + 1) * 2 * STRIP  # padding goes out of sight

    # A column shows the glyph whose pen position precedes it, and what that glyph's neighbours overhang.
    x = torch.arange(STRIP, device=line.device).expand(len(line), -1)
    nearest = torch.searchsorted(starts, (x - ORIGIN[0]).contiguous(), right=True) - 1
    strip = torch.zeros((), dtype=torch.uint8, device=line.device)
    for neighbour in (-1, 0, 1):
        index = (nearest + neighbour).clamp(0, line.shape[1] - 1)
        column = x - starts.gather(1, index)
        glyph = (fonts * glyphs.columns.shape[1] + line.gather(1, index)) * CELL + column
        strip = torch.maximum(strip, glyphs.columns.view(-1, CELL)[glyph * ((column >= 0) & (column < CELL))])

    boxes = glyphs.boxes[fonts, line]
    boxes[..., ::2] += starts[..., None]
    low = boxes[..., :2].masked_fill(~is_text[..., None], STRIP).amin(1)
    high = boxes[..., 2:].masked_fill(~is_text[..., None], 0).amax(1)
    return (strip.mT[:, None] / 255).contiguous(), torch.cat([low, high], 1)[..., None, None]


def frame(box: Tensor, dice: Dice) -> tuple[Tensor, Tensor, Tensor]:
    """Each canvas pixel's x and y on the strip, as a detector might crop the word, and that crop's aspect."""
    left, top, right, bottom = box.split(1, 1)
    half_width, half_height = ((right - left) / 2).clamp(min=3), ((bottom - top) / 2).clamp(min=7)
    loose, askew = dice.chance(0.25), dice.chance(0.22)
    margins = (dice.uniform(0, 1, 4) * (0.36 + 0.55 * loose) - 0.04) * half_height
    tilt = dice.normal(0.06) + askew * dice.normal(0.5)  # these three in half heights, at the word's ends
    bend = askew * dice.chance(0.4) * dice.normal(0.7) * (half_width / half_height / 3).clamp(max=1)
    taper = (dice.normal(0.02) + askew * dice.normal(0.13)).clamp(-0.3, 0.3)
    tilt = tilt * (half_width / half_height / 2).clamp(max=1)
    shear = dice.normal(0.03) + dice.chance(0.2) * dice.normal(0.2) + tilt * half_height / half_width * dice.uniform()
    reach_x = half_width + margins[:, :1] / 2 + margins[:, 1:2] / 2 + 0.6 * shear.abs() * half_height
    room = half_height * (0.85 * tilt.abs() + 0.45 * bend.abs() + 0.7 * taper.abs())
    reach_y = half_height + margins[:, 2:3] / 2 + margins[:, 3:] / 2 + room

    v, u = dice.axes(CANVAS[0], 2 * CANVAS[1], REACH)  # twice the columns, since long words shrink a lot
    y = (v * reach_y + half_height * (tilt * u + bend * (u * u - 0.5))) / (1 + taper * u)
    x = (u - 0.5 * taper * (u * u - 1)) * reach_x + shear * y
    x = x + (left + right + margins[:, 1:2] - margins[:, :1]) / 2
    y = y + (top + bottom + margins[:, 3:] - margins[:, 2:3]) / 2
    return x, y, reach_x / reach_y * dice.log_uniform(0.7, 1.25)


def colours(dice: Dice) -> tuple[Tensor, Tensor]:
    """A ground and an ink that can be told from it."""
    dark = dice.uniform(0, 0.6) * dice.uniform(0.2, 1)
    light = dark + (1 - dark) * dice.uniform(0.2, 1)
    dark, light = ((grey + dice.normal(0.17, 3) * dice.uniform() ** 1.5).clamp(0, 1) for grey in (dark, light))
    light = light + (0.1 - (light - dark).mean(1, keepdim=True)).clamp(min=0)
    swap = dice.chance(0.45)
    return torch.lerp(light, dark, swap), torch.lerp(dark, light, swap)


@cache
def _stretcher(source: int, target: int, device: torch.device) -> Tensor:
    return resize_matrix(source, target, "bilinear").to(device)


def mottle(dice: Dice, channels: int, rows: int, columns: int) -> Tensor:
    noise = torch.randn(dice.count, channels, rows, columns, device=dice.device)
    # By matrices, because CUDA's interpolation does not work on a batch in parallel.
    return _stretcher(rows, CANVAS[0], dice.device) @ noise @ _stretcher(columns, CANVAS[1], dice.device).T


def render(glyphs: Glyphs, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Sharp N x 3 canvases that show the texts, and the aspect ratio of each crop before it was stretched."""
    dice = Dice(len(classes), classes.device)
    strip, box = lay_out(glyphs, classes, dice)
    x, y, aspect = frame(box, dice)

    def look(strips: Tensor, x: Tensor, y: Tensor) -> Tensor:
        grid = torch.stack([x[:, 0] * (2 / STRIP) - 1, y[:, 0] * (2 / CELL) - 1], -1)
        return F.grid_sample(strips, grid, align_corners=False)

    def halved(image: Tensor) -> Tensor:
        return (image[..., ::2] + image[..., 1::2]) / 2

    swollen = F.avg_pool2d(strip, 3, 1, 1)
    bolder = torch.lerp(strip, (2.5 * swollen).clamp(max=1), dice.chance(0.2) * dice.uniform())
    ink = halved(look(bolder, x, y)) ** dice.log_uniform(0.75, 1.4)
    x, y = halved(x), halved(y)
    shadow = dice.chance(0.5)
    rim = (4 * look(swollen, x + shadow * dice.normal(1.5), y + shadow * dice.normal(1.5))).clamp(max=1) * dice.chance(
        0.13
    )
    for side in (-1, 1):  # the lines above and below
        other_line = look(strip.roll(side, 0), x + dice.uniform(0, 30), y + side * EM * dice.uniform(0.95, 1.4))
        ink = torch.maximum(ink, other_line * dice.chance(0.25))

    ground, ink_colour = colours(dice)
    contrast = (ground - ink_colour).abs().mean(1, keepdim=True)
    rough = contrast * dice.chance(0.3)
    ground = ground + rough * (
        mottle(dice, 3, 4, 10) * dice.uniform(0, 0.16) + mottle(dice, 1, 14, 44) * dice.uniform(0, 0.14)
    )
    for along, start, end in ((y, box[:, 1:2], box[:, 3:]), (x, box[:, :1], box[:, 2:3])):  # a sign's edge, or a rule
        beyond = torch.lerp(along - end, start - along, dice.chance(0.5)) - dice.uniform(1, 7)
        band = beyond.clamp(0, 1) * (dice.log_uniform(2, 40) - beyond).clamp(0, 1) * dice.chance(0.14)
        ground = torch.lerp(ground, torch.lerp(dice.uniform(0, 1, 3), ink_colour, dice.chance(0.5)), band)
    image = torch.lerp(
        ground, torch.lerp(dice.uniform(0, 1, 3), (ink_colour.mean(1, keepdim=True) < 0.5).float(), 0.6), rim
    )
    wear = (mottle(dice, 1, 20, 70) * dice.uniform(0, 0.45)).clamp(0, 1) * dice.chance(0.12)  # thermal paper, old paint
    image = torch.lerp(image, ink_colour, ink * (1 - wear))
    lighting = 1 + mottle(dice, 1, 2, 3) * dice.uniform(0, 0.2) * dice.uniform()
    return (image * lighting).clamp(0, 1), aspect
