"""Set each text of a batch on a strip."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.train.synthesis.glyphs import CELL, EM, ORIGIN, Glyphs
from edge.train.synthesis.randomness import BatchRandom
from edge.train.synthesis.styles import chances_of

STRIP = 1280  # pixels: the longest line of text

# Typesetting. Lengths are in ems, and a lone number for a spread is a standard deviation.
NEIGHBOUR_GAP = (0.2, 0.5)
TRACKING_SPREAD = 0.025
WIDE_TRACKING_CHANCE, WIDE_TRACKING = 0.12, (0, 0.45)
ADVANCE_JITTER_PIXELS = 0.4
SPACE_STRETCH = (0.7, 2.2)


class Layout(NamedTuple):
    """N texts, each with a stray character or a blank on either side."""

    fonts: Tensor  # N x 1
    classes: Tensor  # N x (L + 2)
    starts: Tensor  # each character's pen position on the strip
    box: Tensor  # of the text's ink, N x 4 x 1 x 1


def choose_fonts(glyphs: Glyphs, classes: Tensor, styles: Tensor) -> Tensor:
    """For each text, a font that has its characters, by the style's weights. It is an exponential race."""
    lacks = glyphs.missing.T[classes].any(1)
    weights = (glyphs.weights[styles] + 1e-9) * ~lacks + 1e-20  # never zero, so that some font is always chosen
    return (weights / torch.empty_like(weights).exponential_()).argmax(1)[:, None]


def lay_out(glyphs: Glyphs, classes: Tensor, styles: Tensor) -> Layout:
    """`classes` is N x L, padded with the blank."""
    random = BatchRandom(len(classes), classes.device)
    is_text, fonts = F.pad(classes > 0, (1, 1)), choose_fonts(glyphs, classes, styles)
    last = is_text.sum(1, keepdim=True)
    strays = classes[:, 0].roll(1, 0), classes[:, 0].roll(2, 0)
    before, after = (
        stray[:, None] * (random.chance(chances_of(styles).neighbours).view(-1, 1) > 0) for stray in strays
    )
    line = F.pad(classes, (1, 1)).scatter(1, last + 1, after)
    line[:, :1] = before

    boxes = glyphs.boxes[fonts, line]
    is_space = (boxes[..., 2:] - boxes[..., :2] == 1).all(-1)
    widths = glyphs.advances[fonts, line] * torch.where(is_space, random.log_uniform(*SPACE_STRETCH).view(-1, 1), 1)
    tracking = random.normal(TRACKING_SPREAD) + random.chance(WIDE_TRACKING_CHANCE) * random.uniform(*WIDE_TRACKING)
    tracking = tracking.view(-1, 1) * EM
    advances = (widths + tracking + ADVANCE_JITTER_PIXELS * torch.randn(line.shape, device=line.device)) * is_text
    gap = random.uniform(*NEIGHBOUR_GAP).view(-1, 1) * EM + tracking.clamp(min=0)
    advances[:, :1] = glyphs.advances[fonts, line[:, :1]] + gap
    advances = advances.clamp(min=0).scatter_add(1, last, gap)
    advances *= ((STRIP - CELL) / advances.sum(1, keepdim=True)).clamp(max=1)
    starts = (advances.cumsum(1) - advances).round().long()
    starts += (torch.arange(line.shape[1], device=line.device) > last + 1) * 2 * STRIP  # padding goes out of sight

    boxes[..., ::2] += starts[..., None]
    low = boxes[..., :2].masked_fill(~is_text[..., None], STRIP).amin(1)
    high = boxes[..., 2:].masked_fill(~is_text[..., None], 0).amax(1)
    return Layout(fonts, line, starts, torch.cat([low, high], 1)[..., None, None])


def draw_strips(glyphs: Glyphs, layout: Layout) -> Tensor:
    """A column shows the glyph whose pen position precedes it, and what that glyph's neighbours overhang."""
    fonts, line, starts, _ = layout
    x = torch.arange(int(starts[starts < STRIP].max()) + CELL, device=line.device).expand(len(line), -1)
    nearest = torch.searchsorted(starts, (x - ORIGIN[0]).contiguous(), right=True) - 1
    strip = torch.zeros((), dtype=torch.uint8, device=line.device)
    for neighbour in (-1, 0, 1):
        index = (nearest + neighbour).clamp(0, line.shape[1] - 1)
        column = x - starts.gather(1, index)
        glyph = (fonts * glyphs.columns.shape[1] + line.gather(1, index)) * CELL + column
        strip = torch.maximum(strip, glyphs.columns.view(-1, CELL)[glyph * ((column >= 0) & (column < CELL))])
    return (strip.mT[:, None] / 255).contiguous()
