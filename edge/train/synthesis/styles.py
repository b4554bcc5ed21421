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
    blurry: float = 0.4
    severe: float = 0.15  # of the blurry ones. A picture that nobody can read teaches only noise.
    squeezed: float = 0  # into one window whatever its length, as the papers' pairs are
    close: float = 0.3  # of the sharp ones: a crop far larger than the input
    askew: float = 0.1
    tight: float = 0.05  # the crop cuts into the letters
    neighbours: float = 0.3  # a character of the next word on either side
    other_lines: float = 0.2
    small_print: float = 0
    light_ink: float = 0.45
    paper: float = 0  # grey ink on nearly white
    photo: float = 0.15  # behind the text
    band: float = 0.14  # a sign's edge, or a rule
    outline: float = 0.1
    lettering: float = 0  # of each of: a thick outline, depth, and a gradient; half of it for hollow and many-coloured
    wobble: float = 0.05  # painted letters, cloth, crumpled paper
    glow: float = 0  # a lit sign, which overexposes
    dots: float = 0
    wear: float = 0.1  # thermal paper, old paint


CHANCES = {
    Style.WORD: Chances(
        blurry=0.95, severe=0.9, squeezed=0.75, askew=0.12, neighbours=0.5, other_lines=0.25, dots=0.01
    ),
    Style.SIGN: Chances(
        blurry=0.5,
        severe=0.06,
        askew=0.65,
        tight=0.35,
        photo=0.6,
        band=0.45,
        outline=0.15,
        lettering=0.2,
        wobble=0.3,
        glow=0.25,
        dots=0.01,
    ),
    Style.RECEIPT: Chances(
        askew=0.04, neighbours=0.1, light_ink=0.1, paper=0.7, photo=0.05, outline=0, dots=0.2, wear=0.45, wobble=0.2
    ),
    Style.DISPLAY: Chances(neighbours=0, other_lines=0.05, light_ink=0.5, band=0.3, outline=0.05, glow=0.3, wear=0.03),
    Style.PLATE: Chances(
        blurry=0.2,
        close=0.8,
        askew=0.2,
        neighbours=0,
        other_lines=0,
        small_print=0.7,
        light_ink=0.15,
        photo=0.5,
        band=0.5,
        lettering=0.06,
    ),
    Style.NO_TEXT: Chances(neighbours=0, other_lines=0, photo=0.6, band=0.3),
}


def chances_of(styles: Tensor) -> Chances:
    """For a batch: each field holds N x 1 x 1 x 1 probabilities."""
    table = torch.tensor([list(vars(CHANCES[style]).values()) for style in Style], device=styles.device)
    return Chances(*table[styles].T[..., None, None, None])
