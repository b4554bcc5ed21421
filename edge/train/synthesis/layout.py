"""Set each text of a batch on a strip, and choose the crop that a detector might make of it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.contract import LR_SIZE, OUR_GEOMETRY
from edge.data.windows import line_width, window_count
from edge.train.synthesis.degradation import CANVAS, REACH
from edge.train.synthesis.glyphs import CELL, EM, ORIGIN, Glyphs
from edge.train.synthesis.randomness import BatchRandom, pixel_centres
from edge.train.synthesis.styles import chances_of

STRIP = 1280  # pixels: the longest line of text

# Typesetting. Lengths are in ems, and a lone number for a spread is a standard deviation.
NEIGHBOUR_GAP = (0.2, 0.5)
TRACKING_SPREAD = 0.025
WIDE_TRACKING_CHANCE, WIDE_TRACKING = 0.12, (0, 0.45)
ADVANCE_JITTER_PIXELS = 0.4
SPACE_STRETCH = (0.7, 2.2)

# Cropping. Lengths are in half heights of the text; tilt and bend are measured at its ends.
MIN_HALF_WIDTH_PIXELS, MIN_HALF_HEIGHT_PIXELS = 3, 7
MARGIN, MAX_CUT = 0.36, 0.04  # each margin spans the first, and starts the second inside the ink
TIGHT_CUT = (-0.1, 0.25)  # in place of the margins
LOOSE_CHANCE, LOOSE_MARGIN = 0.25, 0.55
SMALL_PRINT_MARGIN = (0.3, 1.3)  # more, above and below
TILT_SPREAD, ASKEW_TILT_SPREAD = 0.06, 0.9
BEND_CHANCE, BEND_SPREAD = 0.4, 0.9  # of the askew ones
TAPER_SPREAD, ASKEW_TAPER_SPREAD, MAX_TAPER = 0.02, 0.13, 0.3  # perspective
FULL_TILT_ASPECT, FULL_BEND_ASPECT = 2, 3  # narrower texts tilt and bend less
SHEAR_SPREAD = 0.03
SLANT_CHANCE, SLANT_SPREAD = 0.25, 0.22
SHEAR_ROOM, TILT_ROOM, BEND_ROOM, TAPER_ROOM = 0.6, 0.85, 0.45, 0.7  # how far the crop grows to hold each
STRETCH = (0.6, 1.25)  # condensed and wide faces
MAX_DRAWN_A_WINDOW = 16  # characters: CTC needs steps to spare


class Layout(NamedTuple):
    """N texts, each with a stray character or a blank on either side."""

    fonts: Tensor  # N x 1
    classes: Tensor  # N x (L + 2)
    starts: Tensor  # each character's pen position on the strip
    box: Tensor  # of the text's ink, N x 4 x 1 x 1


class Framing(NamedTuple):
    """How each of N crops lies on its strip. All are N x 1 x 1 x 1, but `windows`, which is N."""

    centre_x: Tensor
    centre_y: Tensor
    reach_x: Tensor
    reach_y: Tensor
    tilt: Tensor  # pixels at the text's ends, as the bend is
    bend: Tensor
    taper: Tensor
    shear: Tensor
    turn: Tensor  # how far the letters lean with their baseline
    aspect: Tensor  # before the crop is stretched
    has_small_print: Tensor
    windows: Tensor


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


def _count_windows(aspect: Tensor, is_squeezed: Tensor, lengths: Tensor) -> Tensor:
    """As many as the reader would use, unless the text could not fit in them."""
    counts = torch.tensor(list(map(window_count, aspect.flatten().tolist())), device=aspect.device)
    return torch.where(is_squeezed.flatten() > 0, 1, counts.maximum(1 + (lengths - 1) // MAX_DRAWN_A_WINDOW))


def choose_framing(layout: Layout, styles: Tensor) -> Framing:
    """As a detector might crop each text."""
    random, chances = BatchRandom(len(styles), styles.device), chances_of(styles)
    left, top, right, bottom = layout.box.split(1, 1)
    half_width = ((right - left) / 2).clamp(min=MIN_HALF_WIDTH_PIXELS)
    half_height = ((bottom - top) / 2).clamp(min=MIN_HALF_HEIGHT_PIXELS)
    aspect = half_width / half_height
    loose, askew, has_small_print = map(random.chance, (LOOSE_CHANCE, chances.askew, chances.small_print))
    margins = random.uniform(0, 1, 4) * (MARGIN + LOOSE_MARGIN * loose) - MAX_CUT
    margins = torch.lerp(margins, -random.uniform(*TIGHT_CUT, 4), random.chance(chances.tight))
    margins[:, 2:] += has_small_print * random.uniform(*SMALL_PRINT_MARGIN, 2)
    left_margin, right_margin, top_margin, bottom_margin = (margins * half_height).split(1, 1)

    tilt = random.normal(TILT_SPREAD) + askew * random.normal(ASKEW_TILT_SPREAD)
    tilt = tilt * (aspect / FULL_TILT_ASPECT).clamp(max=1)
    bend = askew * random.chance(BEND_CHANCE) * random.normal(BEND_SPREAD) * (aspect / FULL_BEND_ASPECT).clamp(max=1)
    taper = (random.normal(TAPER_SPREAD) + askew * random.normal(ASKEW_TAPER_SPREAD)).clamp(-MAX_TAPER, MAX_TAPER)
    shear = random.normal(SHEAR_SPREAD) + random.chance(SLANT_CHANCE) * random.normal(SLANT_SPREAD)
    turn = (2 * random.uniform()).clamp(max=1)  # half are true rotations and arcs; perspective leans the rest less

    lean = shear.abs() + turn * (tilt.abs() + 2 * bend.abs()) / aspect
    reach_x = half_width + left_margin / 2 + right_margin / 2 + SHEAR_ROOM * lean * half_height
    room = half_height * (TILT_ROOM * tilt.abs() + BEND_ROOM * bend.abs() + TAPER_ROOM * taper.abs())
    reach_y = half_height + top_margin / 2 + bottom_margin / 2 + room
    crop_aspect = reach_x / reach_y * random.log_uniform(*STRETCH)
    return Framing(
        centre_x=(left + right + right_margin - left_margin) / 2,
        centre_y=(top + bottom + bottom_margin - top_margin) / 2,
        reach_x=reach_x,
        reach_y=reach_y,
        tilt=tilt * half_height,
        bend=bend * half_height,
        taper=taper,
        shear=shear,
        turn=turn,
        aspect=crop_aspect,
        has_small_print=has_small_print,
        windows=_count_windows(crop_aspect, random.chance(chances.squeezed), (layout.classes[:, 1:-1] > 0).sum(1)),
    )


def window_coordinates(framing: Framing) -> tuple[Tensor, Tensor]:
    """Where each window's pixels lie on their strip. Columns are doubled, since long words shrink a lot."""
    owners = torch.repeat_interleave(framing.windows)
    places = torch.arange(len(owners), device=owners.device) - (framing.windows.cumsum(0) - framing.windows)[owners]
    each = Framing(*(values[owners] for values in framing))
    v, in_window = pixel_centres(CANVAS[0], 2 * CANVAS[1], REACH, owners.device)
    in_line = OUR_GEOMETRY.stride * places.view(-1, 1, 1, 1) + (in_window + 1) / 2 * LR_SIZE[1]
    u = 2 * in_line / line_width(each.windows).view(-1, 1, 1, 1) - 1  # -1 to 1 along the whole crop

    y = (v * each.reach_y + each.tilt * u + each.bend * (u * u - 0.5)) / (1 + each.taper * u)
    slope = (each.tilt + 2 * each.bend * u) / each.reach_x
    x = (u - 0.5 * each.taper * (u * u - 1)) * each.reach_x + (each.shear + each.turn * slope) * y
    return x + each.centre_x, y + each.centre_y
