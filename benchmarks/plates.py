"""Number plates, drawn apart from the trainer's renderer. They show what an app's careless resize costs."""

import io
import random
import re
import string
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge.data.samples import Entry
from edge.train.synthesis.glyphs import find_fonts

COUNT, SIZE = 300, (440, 220)
MIN_HEIGHT = 44  # the crops run from this to the full size
GROUNDS, INKS = ("white", "ivory", "gold", "lightblue"), ("black", "navy", "darkred", "darkgreen")
SMALL_PRINT = ("NEW HAMPSHIRE", "Land of Lakes", "dmv.state.gov", "GARDEN STATE", "Sunshine County", "JUL      2027")


def _plate(number: str, font: Path, draw: random.Random) -> Image.Image:
    (width, height), ground, ink = SIZE, draw.choice(GROUNDS), draw.choice(INKS)
    face = ImageFont.truetype(font, 120)
    left, top, right, bottom = map(int, face.getbbox(number))
    letters = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(letters).text((-left, -top), number, 255, face)
    plate, size = Image.new("RGB", SIZE, ground), (width - 60, draw.randint(85, 120))
    plate.paste(ink, (30, (height - size[1]) // 2), letters.resize(size))
    pen = ImageDraw.Draw(plate)
    pen.rounded_rectangle((5, 5, width - 5, height - 5), 14, outline=ink, width=draw.randint(2, 6))
    for y in 30, height - 28:
        pen.text((width / 2, y), draw.choice(SMALL_PRINT), draw.choice(INKS), face.font_variant(size=28), "mm")
    return plate.rotate(draw.gauss(0, 2), Image.Resampling.BICUBIC, fillcolor="grey")


def render_plates(fonts: Path) -> list[Entry]:
    """In the folder's condensed faces of a plate's weight, with a camera's noise."""
    faces = [font for font in find_fonts([fonts]) if re.search(r"Condensed-(Regular|Medium|Bold)\.", font.name)]
    draw, noise, entries = random.Random(0), np.random.default_rng(0), []
    for index in range(COUNT):
        letters, digits = draw.choices(string.ascii_uppercase, k=3), draw.choices(string.digits, k=draw.randint(3, 4))
        number = "".join([*letters, " ", *digits])
        height = draw.randint(MIN_HEIGHT, SIZE[1])
        plate = _plate(number, draw.choice(faces), draw).resize((2 * height, height))
        pixels = np.asarray(plate) + noise.normal(0, 8, (height, 2 * height, 1))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG")
        entries.append(Entry(f"plate {index}", file.getvalue(), None, number))
    return entries
