"""How a camera sees each strip of text, and the crop that a detector might make of it."""

from typing import NamedTuple

import torch
from torch import Tensor

from edge.contract import LR_SIZE, OUR_GEOMETRY
from edge.data.windows import line_width, window_count
from edge.train.synthesis.degradation import CANVAS, REACH
from edge.train.synthesis.layout import Layout
from edge.train.synthesis.randomness import BatchRandom, pixel_centres
from edge.train.synthesis.styles import chances_of

# Lengths are in half heights of the text; tilt and bend are measured at its ends. A spread is a standard deviation.
MIN_HALF_WIDTH_PIXELS, MIN_HALF_HEIGHT_PIXELS = 3, 7
MARGIN, MAX_CUT = 0.36, 0.04  # each margin spans the first, and starts the second inside the ink
TIGHT_CUT = (-0.1, 0.25)  # in place of the margins
LOOSE_CHANCE, LOOSE_MARGIN = 0.25, 0.55
SMALL_PRINT_MARGIN = (0.3, 1.6)  # more, above and below
TILT_SPREAD, ASKEW_TILT_SPREAD = 0.06, 0.8
BEND_CHANCE, BEND_SPREAD = 0.4, 1.1  # of the askew ones
STEEP_CHANCE, STEEP_GAIN = 0.25, 2.2  # of the askew ones' tilt and bend
MAX_HALF_ARC, MAX_CURVATURE, MIN_CURVATURE = 1.4, 0.45, 1e-6  # radians; radians a half height; radians a pixel
TAPER_SPREAD, ASKEW_TAPER_SPREAD, MAX_TAPER = 0.02, 0.13, 0.3  # perspective
FULL_TILT_ASPECT, FULL_BEND_ASPECT = 3, 5  # narrower texts tilt and bend less
SHEAR_SPREAD = 0.03
SLANT_CHANCE, SLANT_SPREAD = 0.25, 0.22
STRETCH = (0.6, 1.25)  # condensed and wide faces
OUTLINE_POINTS = 9  # along the text's top, and along its bottom
MAX_DRAWN_A_WINDOW = 16  # characters: CTC needs steps to spare


class Pose(NamedTuple):
    """Texts are sheared, set on an arc, tilted, and then seen in perspective. Both ways work from their centres."""

    shear: Tensor
    curvature: Tensor
    slope: Tensor
    turn: Tensor  # 1 tilts by a rotation; 0 leaves the letters upright, as a view from the side does
    taper: Tensor

    def to_picture(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        angle, radius = self.curvature * (x - self.shear * y), 1 / self.curvature
        x, y = (radius - y) * angle.sin(), y * angle.cos() + 2 * radius * (angle / 2).sin() ** 2
        x, y = x - self.turn * self.slope * y, y + self.slope * x
        depth = 1 + self.taper * x
        return x / depth, y / depth

    def to_strip(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        scale = 1 / ((1 - self.taper * x).clamp(min=0.1) * (1 + self.turn * self.slope**2))
        x, y = (x + self.turn * self.slope * y) * scale, (y - self.slope * x) * scale
        across, down = self.curvature * x, 1 - self.curvature * y
        # The radius less the distance from the arc's centre, in a form that stays exact when the arc is nearly flat.
        y = (y + y * down - x * across) / (1 + torch.hypot(across, down))
        return torch.atan2(across, down) / self.curvature + self.shear * y, y


class Framing(NamedTuple):
    """How each of N crops lies on its strip. All are N x some x 1 x 1, but `windows`, which is N."""

    centre: Tensor  # of the text, on the strip
    pose: Tensor  # a `Pose`'s fields
    box: Tensor  # the crop's left, top, right and bottom, in the picture
    aspect: Tensor  # before the crop is stretched
    has_small_print: Tensor
    windows: Tensor


def _count_windows(aspect: Tensor, is_squeezed: Tensor, lengths: Tensor) -> Tensor:
    """As many as the reader would use, unless the text could not fit in them."""
    counts = torch.tensor(list(map(window_count, aspect.flatten().tolist())), device=aspect.device)
    return torch.where(is_squeezed.flatten() > 0, 1, counts.maximum(1 + (lengths - 1) // MAX_DRAWN_A_WINDOW))


def choose_pose(half_width: Tensor, half_height: Tensor, askew: Tensor, random: BatchRandom) -> Pose:
    aspect = half_width / half_height
    steepness = askew * (1 + (STEEP_GAIN - 1) * random.chance(STEEP_CHANCE))
    tilt = random.normal(TILT_SPREAD) + steepness * random.normal(ASKEW_TILT_SPREAD)
    bend = steepness * random.chance(BEND_CHANCE) * random.normal(BEND_SPREAD)
    half_arc = (2 * bend / aspect.clamp(min=FULL_BEND_ASPECT)).clamp(-MAX_HALF_ARC, MAX_HALF_ARC)
    curvature = (half_arc / aspect).clamp(-MAX_CURVATURE, MAX_CURVATURE) / half_height
    taper = (random.normal(TAPER_SPREAD) + askew * random.normal(ASKEW_TAPER_SPREAD)).clamp(-MAX_TAPER, MAX_TAPER)
    return Pose(
        shear=random.normal(SHEAR_SPREAD) + random.chance(SLANT_CHANCE) * random.normal(SLANT_SPREAD),
        curvature=curvature.abs().clamp(min=MIN_CURVATURE).copysign(curvature),
        slope=tilt / aspect.clamp(min=FULL_TILT_ASPECT),
        turn=(2 * random.uniform()).clamp(max=1),
        taper=taper / torch.hypot(half_width, 2 * half_height),
    )


def choose_framing(layout: Layout, styles: Tensor) -> Framing:
    """An upright box around each posed text."""
    random, chances = BatchRandom(len(styles), styles.device), chances_of(styles)
    low, high = layout.box.split(2, 1)
    half_width, half_height = ((high - low) / 2).split(1, 1)
    half_width, half_height = half_width.clamp(min=MIN_HALF_WIDTH_PIXELS), half_height.clamp(min=MIN_HALF_HEIGHT_PIXELS)
    loose, askew, has_small_print = map(random.chance, (LOOSE_CHANCE, chances.askew, chances.small_print))
    pose = choose_pose(half_width, half_height, askew, random)
    along, sides = (torch.linspace(-1, 1, points, device=styles.device) for points in (OUTLINE_POINTS, 2))
    outline = torch.cat(pose.to_picture(half_width * along, half_height * sides[:, None]), 1)

    margins = random.uniform(0, 1, 4) * (MARGIN + LOOSE_MARGIN * loose) - MAX_CUT
    margins = torch.lerp(margins, -random.uniform(*TIGHT_CUT, 4), random.chance(chances.tight))
    margins[:, 1::2] += has_small_print * random.uniform(*SMALL_PRINT_MARGIN, 2)
    before, after = (margins * half_height.minimum(2 * half_width)).split(2, 1)
    first, last = outline.amin((2, 3), keepdim=True) - before, outline.amax((2, 3), keepdim=True) + after
    width, height = (last - first).split(1, 1)
    aspect = width / height * random.log_uniform(*STRETCH)
    windows = _count_windows(aspect, random.chance(chances.squeezed), (layout.classes[:, 1:-1] > 0).sum(1))
    return Framing((low + high) / 2, torch.cat(pose, 1), torch.cat([first, last], 1), aspect, has_small_print, windows)


def window_coordinates(framing: Framing) -> tuple[Tensor, Tensor]:
    """Where each window's pixels lie on their strip. Columns are doubled, since long words shrink a lot."""
    owners = torch.repeat_interleave(framing.windows)
    places = torch.arange(len(owners), device=owners.device) - (framing.windows.cumsum(0) - framing.windows)[owners]
    each = Framing(*(values[owners] for values in framing))
    down, in_window = pixel_centres(CANVAS[0], 2 * CANVAS[1], REACH, owners.device)
    in_line = OUR_GEOMETRY.stride * places.view(-1, 1, 1, 1) + (in_window + 1) / 2 * LR_SIZE[1]
    left, top, right, bottom = each.box.split(1, 1)
    x, y = Pose(*each.pose.split(1, 1)).to_strip(
        left + (right - left) * in_line / line_width(each.windows).view(-1, 1, 1, 1),
        top + (bottom - top) * (down + 1) / 2,
    )
    return x + each.centre[:, :1], y + each.centre[:, 1:]
