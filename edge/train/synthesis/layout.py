"""Set each text of a batch on a strip, and choose the crop that a detector might make of it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.train.synthesis.degradation import CANVAS, REACH
from edge.train.synthesis.glyphs import CELL, EM, ORIGIN, Glyphs
from edge.train.synthesis.randomness import BatchRandom

STRIP = 640  # pixels: the longest line of text

# Typesetting. Lengths are in ems, and a lone number for a spread is a standard deviation.
NEIGHBOUR_CHANCE = 0.5  # of a character from the next word on either side
NEIGHBOUR_GAP = (0.2, 0.5)
TRACKING_SPREAD = 0.025
WIDE_TRACKING_CHANCE, WIDE_TRACKING = 0.12, (0, 0.45)
ADVANCE_JITTER_PIXELS = 0.4

# Cropping. Lengths are in half heights of the text; tilt and bend are measured at its ends.
MIN_HALF_WIDTH_PIXELS, MIN_HALF_HEIGHT_PIXELS = 3, 7
MARGIN, MAX_CUT = 0.36, 0.04  # each margin spans the first, and starts the second inside the ink
LOOSE_CHANCE, LOOSE_MARGIN = 0.25, 0.55
ASKEW_CHANCE = 0.22
TILT_SPREAD, ASKEW_TILT_SPREAD = 0.06, 0.5
BEND_CHANCE, BEND_SPREAD = 0.4, 0.7  # of the askew ones
TAPER_SPREAD, ASKEW_TAPER_SPREAD, MAX_TAPER = 0.02, 0.13, 0.3  # perspective
FULL_TILT_ASPECT, FULL_BEND_ASPECT = 2, 3  # narrower texts tilt and bend less
SHEAR_SPREAD = 0.03
SLANT_CHANCE, SLANT_SPREAD = 0.2, 0.2
SHEAR_ROOM, TILT_ROOM, BEND_ROOM, TAPER_ROOM = 0.6, 0.85, 0.45, 0.7  # how far the crop grows to hold each
STRETCH = (0.7, 1.25)  # condensed and wide faces


class Crop(NamedTuple):
    """Where each canvas pixel lies on the strip, and the crop's aspect ratio before it was stretched."""

    x: Tensor
    y: Tensor
    aspect: Tensor


def choose_fonts(glyphs: Glyphs, classes: Tensor) -> Tensor:
    """For each text, a font that has its characters, by the fonts' weights. It is an exponential race."""
    lacks = glyphs.missing.T[classes].any(1)
    weights = (glyphs.weights + 1e-9) * ~lacks + 1e-20  # never zero, so that some font is always chosen
    return (weights / torch.empty_like(weights).exponential_()).argmax(1)[:, None]


def draw_strips(glyphs: Glyphs, fonts: Tensor, line: Tensor, starts: Tensor) -> Tensor:
    """A column shows the glyph whose pen position precedes it, and what that glyph's neighbours overhang."""
    x = torch.arange(STRIP, device=line.device).expand(len(line), -1)
    nearest = torch.searchsorted(starts, (x - ORIGIN[0]).contiguous(), right=True) - 1
    strip = torch.zeros((), dtype=torch.uint8, device=line.device)
    for neighbour in (-1, 0, 1):
        index = (nearest + neighbour).clamp(0, line.shape[1] - 1)
        column = x - starts.gather(1, index)
        glyph = (fonts * glyphs.columns.shape[1] + line.gather(1, index)) * CELL + column
        strip = torch.maximum(strip, glyphs.columns.view(-1, CELL)[glyph * ((column >= 0) & (column < CELL))])
    return (strip.mT[:, None] / 255).contiguous()


def lay_out(glyphs: Glyphs, classes: Tensor, random: BatchRandom) -> tuple[Tensor, Tensor]:
    """Each text (N x L classes) on a strip, between stray characters, and the box of its ink as N x 4 x 1 x 1."""
    is_text, fonts = F.pad(classes > 0, (1, 1)), choose_fonts(glyphs, classes)
    last = is_text.sum(1, keepdim=True)
    strays = classes[:, :1].roll(1, 0) * (random.chance(NEIGHBOUR_CHANCE).view(-1, 1) > 0)
    line = F.pad(classes, (1, 1)).scatter(1, last + 1, strays)
    line[:, :1] = strays.roll(1, 0)

    tracking = random.normal(TRACKING_SPREAD) + random.chance(WIDE_TRACKING_CHANCE) * random.uniform(*WIDE_TRACKING)
    tracking = tracking.view(-1, 1) * EM
    jitter = ADVANCE_JITTER_PIXELS * torch.randn(line.shape, device=line.device)
    advances = (glyphs.advances[fonts, line] + tracking + jitter) * is_text
    gap = random.uniform(*NEIGHBOUR_GAP).view(-1, 1) * EM + tracking.clamp(min=0)
    advances[:, :1] = glyphs.advances[fonts, line[:, :1]] + gap
    advances = advances.clamp(min=0).scatter_add(1, last, gap)
    advances *= ((STRIP - CELL) / advances.sum(1, keepdim=True)).clamp(max=1)
    starts = (advances.cumsum(1) - advances).round().long()
    starts += (torch.arange(line.shape[1], device=line.device) > last + 1) * 2 * STRIP  # padding goes out of sight

    boxes = glyphs.boxes[fonts, line]
    boxes[..., ::2] += starts[..., None]
    low = boxes[..., :2].masked_fill(~is_text[..., None], STRIP).amin(1)
    high = boxes[..., 2:].masked_fill(~is_text[..., None], 0).amax(1)
    return draw_strips(glyphs, fonts, line, starts), torch.cat([low, high], 1)[..., None, None]


def choose_crop(box: Tensor, random: BatchRandom) -> Crop:
    """At twice the canvas's columns, since long words shrink a lot."""
    left, top, right, bottom = box.split(1, 1)
    half_width = ((right - left) / 2).clamp(min=MIN_HALF_WIDTH_PIXELS)
    half_height = ((bottom - top) / 2).clamp(min=MIN_HALF_HEIGHT_PIXELS)
    aspect = half_width / half_height
    loose, askew = random.chance(LOOSE_CHANCE), random.chance(ASKEW_CHANCE)
    margins = (random.uniform(0, 1, 4) * (MARGIN + LOOSE_MARGIN * loose) - MAX_CUT) * half_height
    left_margin, right_margin, top_margin, bottom_margin = margins.split(1, 1)

    tilt = random.normal(TILT_SPREAD) + askew * random.normal(ASKEW_TILT_SPREAD)
    tilt = tilt * (aspect / FULL_TILT_ASPECT).clamp(max=1)
    bend = askew * random.chance(BEND_CHANCE) * random.normal(BEND_SPREAD) * (aspect / FULL_BEND_ASPECT).clamp(max=1)
    taper = (random.normal(TAPER_SPREAD) + askew * random.normal(ASKEW_TAPER_SPREAD)).clamp(-MAX_TAPER, MAX_TAPER)
    shear = random.normal(SHEAR_SPREAD) + random.chance(SLANT_CHANCE) * random.normal(SLANT_SPREAD)
    shear = shear + tilt * half_height / half_width * random.uniform()  # with the tilt, this makes a rotation

    reach_x = half_width + left_margin / 2 + right_margin / 2 + SHEAR_ROOM * shear.abs() * half_height
    room = half_height * (TILT_ROOM * tilt.abs() + BEND_ROOM * bend.abs() + TAPER_ROOM * taper.abs())
    reach_y = half_height + top_margin / 2 + bottom_margin / 2 + room
    v, u = random.axes(CANVAS[0], 2 * CANVAS[1], REACH)
    y = (v * reach_y + half_height * (tilt * u + bend * (u * u - 0.5))) / (1 + taper * u)
    x = (u - 0.5 * taper * (u * u - 1)) * reach_x + shear * y
    return Crop(
        x=x + (left + right + right_margin - left_margin) / 2,
        y=y + (top + bottom + bottom_margin - top_margin) / 2,
        aspect=reach_x / reach_y * random.log_uniform(*STRETCH),
    )
