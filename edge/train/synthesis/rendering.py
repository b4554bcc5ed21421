"""Synthetic pictures of text, a batch at a time, in tensor operations that run on any device."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.contract import LR_SIZE
from edge.data.windows import line_width
from edge.train.synthesis.colours import choose_colours, smooth_noise
from edge.train.synthesis.framing import Framing, choose_framing, window_coordinates
from edge.train.synthesis.glyphs import CELL, EM, Glyphs
from edge.train.synthesis.layout import Layout, draw_strips, lay_out
from edge.train.synthesis.randomness import BatchRandom
from edge.train.synthesis.styles import Chances, Style, chances_of

# A pair is a range to draw from, a spread is a standard deviation, and lengths are in the strip's pixels.
BOLD_CHANCE, BOLD_GAIN = 0.2, 2.5
INK_GAMMA = (0.75, 1.4)  # thins or thickens the edges
OUTLINE_GAIN, OUTLINE_CONTRAST = 4, 0.6
SHADOW_CHANCE, SHADOW_OFFSET_SPREAD = 0.5, 1.5  # of the outlines
THICK_OUTLINE = 5  # the width of the square that swells the letters, on the canvas
DEPTH_SPREAD, DEPTH_LAYERS = 2.2, 3
OTHER_LINE_SHIFT, LINE_SPACING_EMS = (0, 30), (0.95, 1.4)
SMALL_PRINT_SCALE, SMALL_PRINT_DISTANCE = (0.22, 0.5), (5, 11)
DOT_PITCH, DOT_RADIUS, DOT_THRESHOLD = (2.4, 3.4), (0.35, 0.6), 0.33  # the radius is a share of the pitch
BAND_DISTANCE, BAND_WIDTH = (1, 7), (2, 40)
GLOW_WIDTH, GLOW_STRENGTH = 5, (0.3, 1.6)  # on the canvas; a share of the contrast
PHOTO_STRENGTH, REFLECTION_STRENGTH = (0.05, 0.33), (0, 0.08)  # as shares of the text's contrast

# Smooth noise, as its rows, its columns and the range of its strength.
COARSE_TEXTURE, FINE_TEXTURE, TEXTURE_CHANCE = (4, 10, (0, 0.16)), (14, 44, (0, 0.14)), 0.3
WEAR, STREAKS, LIGHTING = (20, 70, (0, 0.45)), (1, 60, (0, 0.4)), (2, 3, (0, 0.2))
GRADIENT, LETTER_COLOURS, WOBBLE = (3, 1, (0.1, 0.3)), (1, 9, (0.15, 0.4)), (4, 12, (0.4, 1.6))


class Rendering(NamedTuple):
    canvases: Tensor  # one for each window
    aspects: Tensor  # of each window, before it was stretched
    window_counts: Tensor  # for each text that was drawn
    drawn: Tensor  # those texts' indices


def _halve_columns(image: Tensor) -> Tensor:
    return (image[..., ::2] + image[..., 1::2]) / 2


def _sample(images: Tensor, x: Tensor, y: Tensor) -> Tensor:
    grid = torch.stack([x[:, 0] * (2 / images.shape[3]) - 1, y[:, 0] * (2 / images.shape[2]) - 1], -1)
    return F.grid_sample(images, grid, align_corners=False)


@dataclass
class Painter:
    """Paints N windows. Each method gives one layer of the picture."""

    strips: Tensor  # one for each text
    boxes: Tensor
    fine_x: Tensor
    fine_y: Tensor
    chances: Chances
    random: BatchRandom

    def __post_init__(self) -> None:
        wobble = smooth_noise(self.random, 2, *WOBBLE) * self.random.chance(self.chances.wobble)
        shift_x, shift_y = wobble.repeat_interleave(2, 3).split(1, 1)
        self.fine_x, self.fine_y = self.fine_x + shift_x, self.fine_y + shift_y
        self.x, self.y = _halve_columns(self.fine_x), _halve_columns(self.fine_y)
        self.own = self.random.per_window(self.strips)
        self.swollen = F.avg_pool2d(self.own, 3, 1, 1)

    def ink(self) -> Tensor:
        random = self.random
        plain, swollen = (_sample(strips, self.fine_x, self.fine_y) for strips in (self.own, self.swollen))
        ink = torch.lerp(plain, (BOLD_GAIN * swollen).clamp(max=1), random.chance(BOLD_CHANCE) * random.uniform())
        ink = _halve_columns(ink) ** random.log_uniform(*INK_GAMMA)
        return torch.lerp(ink, self.dots(), random.chance(self.chances.dots))

    def dots(self) -> Tensor:
        """The text as a dot-matrix printer or panel shows it: a dot wherever a stroke passes near a point of a grid."""
        pitch, radius = self.random.uniform(*DOT_PITCH), self.random.uniform(*DOT_RADIUS)
        x, y = ((axis / pitch).round() * pitch for axis in (self.x, self.y))
        is_lit = _sample(self.swollen, x, y) > DOT_THRESHOLD
        return is_lit * (radius * pitch + 0.5 - torch.hypot(self.x - x, self.y - y)).clamp(0, 1)

    def other_texts(self, has_small_print: Tensor) -> Tensor:
        """The lines above and below, or a plate's small print. They are other samples' texts."""
        random, ink = self.random, torch.zeros_like(self.x)
        left, top, right, bottom = random.per_window(self.boxes).split(1, 1)
        for side, edge in (1, top), (-1, bottom):
            line_x = self.x + random.uniform(*OTHER_LINE_SHIFT)
            line_y = self.y + side * EM * random.uniform(*LINE_SPACING_EMS)
            other_middle = random.per_window(self.boxes.roll(side, 0))[:, ::2].mean(1, keepdim=True)
            scale = random.uniform(*SMALL_PRINT_SCALE)
            small_x = (self.x - (left + right) / 2) / scale + other_middle
            small_y = (self.y - edge + side * random.uniform(*SMALL_PRINT_DISTANCE)) / scale + CELL / 2
            x, y = torch.lerp(line_x, small_x, has_small_print), torch.lerp(line_y, small_y, has_small_print)
            is_shown = torch.maximum(has_small_print, random.chance(self.chances.other_lines))
            ink = torch.maximum(ink, _sample(random.per_window(self.strips.roll(side, 0)), x, y) * is_shown)
        return ink

    def outline(self, ink: Tensor) -> Tensor:
        """A thin outline or a shadow, a thick outline, and the sides of raised letters."""
        random, is_shadow = self.random, self.random.chance(SHADOW_CHANCE)
        x, y = (axis + is_shadow * random.normal(SHADOW_OFFSET_SPREAD) for axis in (self.x, self.y))
        thin = (OUTLINE_GAIN * _sample(self.swollen, x, y)).clamp(max=1) * random.chance(self.chances.outline)
        thick = (OUTLINE_GAIN * F.avg_pool2d(ink, THICK_OUTLINE, 1, THICK_OUTLINE // 2)).clamp(max=1)
        layers = [thin, thick * random.chance(self.chances.lettering)]
        depth_x, depth_y = random.normal(DEPTH_SPREAD, 2).split(1, 1)
        is_raised = random.chance(self.chances.lettering)
        for share in torch.linspace(0, 1, DEPTH_LAYERS + 1)[1:].tolist():
            layers.append(_sample(self.own, self.x + share * depth_x, self.y + share * depth_y) * is_raised)
        return torch.stack(layers).amax(0)

    def hollowed(self, ink: Tensor) -> Tensor:
        """Now and then, only the letters' edges."""
        edges = ((BOLD_GAIN * F.avg_pool2d(ink, 3, 1, 1)).clamp(max=1) - ink).clamp(min=0)
        return torch.lerp(ink, edges, self.random.chance(self.chances.lettering / 2))

    def ground(self, colour: Tensor, ink_colour: Tensor, photos: Tensor | None) -> Tensor:
        random, contrast = self.random, (colour - ink_colour).abs().mean(1, keepdim=True)
        texture = smooth_noise(random, 3, *COARSE_TEXTURE) + smooth_noise(random, 1, *FINE_TEXTURE)
        ground = colour + contrast * random.chance(TEXTURE_CHANCE) * texture
        beyond_colour = torch.lerp(random.uniform(0, 1, 3), ink_colour, random.chance(0.5))
        if photos is not None:
            has_photo = random.chance(self.chances.photo)
            ground = ground + has_photo * contrast * random.uniform(*PHOTO_STRENGTH) * _standardized(photos)
            beyond_colour = torch.lerp(beyond_colour, photos, has_photo)
        left, top, right, bottom = random.per_window(self.boxes).split(1, 1)
        for along, start, end in ((self.y, top, bottom), (self.x, left, right)):
            beyond = torch.lerp(along - end, start - along, random.chance(0.5)) - random.uniform(*BAND_DISTANCE)
            band = beyond.clamp(0, 1) * (random.log_uniform(*BAND_WIDTH) - beyond).clamp(0, 1)
            ground = torch.lerp(ground, beyond_colour, band * random.chance(self.chances.band))
        return ground

    def paint(self, has_text: Tensor, has_small_print: Tensor, photos: Tensor | None) -> Tensor:
        random, chances = self.random, self.chances
        ground_colour, ink_colour = choose_colours(chances, random)
        contrast = (ground_colour - ink_colour).abs().mean(1, keepdim=True)
        image, ink = self.ground(ground_colour, ink_colour, photos), self.ink()

        opposite_of_ink = (ink_colour.mean(1, keepdim=True) < 0.5).float()
        outline_colour = torch.lerp(random.uniform(0, 1, 3), opposite_of_ink, OUTLINE_CONTRAST)
        image = torch.lerp(image, outline_colour, self.outline(ink) * has_text)
        shading = smooth_noise(random, 3, *GRADIENT) * random.chance(chances.lettering)
        shading = shading + smooth_noise(random, 3, *LETTER_COLOURS) * random.chance(chances.lettering / 2)
        wear = (smooth_noise(random, 1, *WEAR) + smooth_noise(random, 1, *STREAKS)).clamp(0, 1)
        ink = torch.maximum(self.hollowed(ink) * has_text, self.other_texts(has_small_print))
        image = torch.lerp(image, ink_colour + contrast * shading, ink * (1 - wear * random.chance(chances.wear)))
        halo = F.avg_pool2d(ink, GLOW_WIDTH, 1, GLOW_WIDTH // 2) * random.uniform(*GLOW_STRENGTH)
        image = image + (ink_colour - ground_colour).clamp(min=0) * halo * random.chance(chances.glow)
        if photos is not None:  # as in a shop's window
            reflection = random.chance(chances.photo) * random.uniform(*REFLECTION_STRENGTH)
            image = image + contrast * reflection * _standardized(photos).flip(3)
        return (image * (1 + smooth_noise(random, 1, *LIGHTING) * random.uniform())).clamp(0, 1)


def _standardized(photos: Tensor) -> Tensor:
    centred = photos - photos.mean((2, 3), keepdim=True)
    return centred / (centred.std((1, 2, 3), keepdim=True) + 0.02)  # a flat patch stays flat


def within_budget(window_counts: Tensor, budget: int) -> Tensor:
    """The indices of the first samples that fit in `budget` windows. The very first always does.

    Later samples of one window fill what is left, because a GPU tunes its kernels afresh for each size of batch.
    """
    fits = window_counts.cumsum(0) <= budget
    fits[0] = True
    is_spare = ~fits & (window_counts == 1)
    return (fits | is_spare & (is_spare.cumsum(0) <= budget - (window_counts * fits).sum())).nonzero()[:, 0]


def render(glyphs: Glyphs, classes: Tensor, styles: Tensor, backgrounds: Tensor | None = None) -> Rendering:
    """Sharp canvases for as many of the N texts as fit in N windows.

    Args:
        glyphs: The fonts.
        classes: The texts, N x L, padded with the blank.
        styles: A `Style` for each.
        backgrounds: Patches of photographs without text, as uint8 canvases.
    """
    layout = lay_out(glyphs, classes, styles)
    framing = choose_framing(layout, styles)
    drawn = within_budget(framing.windows, len(classes))
    layout, framing = Layout(*(part[drawn] for part in layout)), Framing(*(part[drawn] for part in framing))
    random = BatchRandom.for_windows(framing.windows)
    styles = random.per_window(styles[drawn])
    painter = Painter(draw_strips(glyphs, layout), layout.box, *window_coordinates(framing), chances_of(styles), random)
    photos = None if backgrounds is None else backgrounds[random.choice(len(backgrounds))] / 255
    has_text = (styles != Style.NO_TEXT).view(-1, 1, 1, 1)
    canvases = painter.paint(has_text, random.per_window(framing.has_small_print), photos)
    aspects = framing.aspect * LR_SIZE[1] / line_width(framing.windows).view(-1, 1, 1, 1)
    return Rendering(canvases, random.per_window(aspects), framing.windows, drawn)
