"""The colours of ink and ground, and the smooth noise that varies them."""

from functools import cache

import torch
from torch import Tensor

from edge.models.layers.resize import resize_matrix
from edge.train.synthesis.degradation import CANVAS
from edge.train.synthesis.randomness import BatchRandom
from edge.train.synthesis.styles import Chances

# A pair is a range to draw from, and a spread is a standard deviation.
DARK_GREY, DARK_GREY_SCALE, LIGHT_GREY_SHARE = (0, 0.6), (0.2, 1), (0.2, 1)
TINT_SPREAD, TINT_RARITY = 0.17, 1.5  # the higher the second, the more colours are nearly grey
MIN_CONTRAST = 0.1
PAPER_GREY, PAPER_TINT_SPREAD, PRINT_CONTRAST = (0.6, 1), 0.025, (0.15, 0.95)


def choose_colours(chances: Chances, random: BatchRandom) -> tuple[Tensor, Tensor]:
    """A ground and an ink that can be told from it."""
    dark = random.uniform(*DARK_GREY) * random.uniform(*DARK_GREY_SCALE)
    light = dark + (1 - dark) * random.uniform(*LIGHT_GREY_SHARE)
    dark, light = (
        (grey + random.normal(TINT_SPREAD, 3) * random.uniform() ** TINT_RARITY).clamp(0, 1) for grey in (dark, light)
    )
    light = light + (MIN_CONTRAST - (light - dark).mean(1, keepdim=True)).clamp(min=0)
    swap, is_paper = random.chance(chances.light_ink), random.chance(chances.paper)
    paper = random.uniform(*PAPER_GREY) + random.normal(PAPER_TINT_SPREAD, 3)
    ground = torch.lerp(torch.lerp(light, dark, swap), paper, is_paper)
    return ground, torch.lerp(torch.lerp(dark, light, swap), paper * (1 - random.uniform(*PRINT_CONTRAST)), is_paper)


@cache
def _stretcher(source: int, target: int, device: torch.device) -> Tensor:
    return resize_matrix(source, target, "bilinear").to(device)


def smooth_noise(random: BatchRandom, channels: int, rows: int, columns: int, strength: tuple[float, float]) -> Tensor:
    # By matrices, because CUDA's interpolation does not work on a batch in parallel.
    down, across = _stretcher(rows, CANVAS[0], random.device), _stretcher(columns, CANVAS[1], random.device)
    return down @ random.normal(1, channels, (rows, columns)) @ across.T * random.uniform(*strength)
