"""The kinds of synthetic picture, and how often each has each effect."""

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor


class Style(IntEnum):
    WORD = 0  # plain print, often far from the camera
    SIGN = 1
    RECEIPT = 2
    DISPLAY = 3  # seven segments
    PLATE = 4
    NO_TEXT = 5


@dataclass(frozen=True)
class Chances:
    blurry: float = 0.3
    squeezed: float = 0  # into one window whatever its length, as the papers' pairs are
    askew: float = 0.1
    neighbours: float = 0.3  # a character of the next word on either side
    other_lines: float = 0.2
    small_print: float = 0
    light_ink: float = 0.45
    paper: float = 0  # grey ink on nearly white
    photo: float = 0.15  # behind the text
    band: float = 0.14  # a sign's edge, or a rule
    outline: float = 0.1
    lettering: float = 0  # of each of: a thick outline, depth, and a gradient; half of it for hollow and many-coloured
    dots: float = 0
    wear: float = 0.1  # thermal paper, old paint


CHANCES = {
    Style.WORD: Chances(blurry=0.85, squeezed=0.75, askew=0.2, neighbours=0.5, other_lines=0.25, dots=0.01),
    Style.SIGN: Chances(blurry=0.4, askew=0.55, photo=0.6, band=0.3, outline=0.15, lettering=0.25, dots=0.02),
    Style.RECEIPT: Chances(
        askew=0.04, neighbours=0.1, light_ink=0.1, paper=0.7, photo=0.05, outline=0, dots=0.2, wear=0.45
    ),
    Style.DISPLAY: Chances(neighbours=0, other_lines=0.05, light_ink=0.5, band=0.3, outline=0.05, wear=0.03),
    Style.PLATE: Chances(askew=0.25, neighbours=0, other_lines=0, small_print=0.6, light_ink=0.15, photo=0.3, band=0.5),
    Style.NO_TEXT: Chances(neighbours=0, other_lines=0, photo=0.6, band=0.3),
}


def chances_of(styles: Tensor) -> Chances:
    """For a batch: each field holds N x 1 x 1 x 1 probabilities."""
    table = torch.tensor([list(vars(CHANCES[style]).values()) for style in Style], device=styles.device)
    return Chances(*table[styles].T[..., None, None, None])
