"""Write test vectors for an artifact, with which an app can test its own copy of the reader.

example:
  python -m apps.vectors artifacts/mobile-int8.pte --json vectors.json
"""

import argparse
import base64
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge import ctc
from edge.data.datasets import open_data
from edge.data.samples import Sample, open_entries, sample_evenly, stack_images
from edge.data.windows import join_logits
from edge.runtimes import Runtime, open_model
from edge.ui import cli, options
from edge.ui.terminal import show

VERSION = 1


@dataclass(frozen=True)
class Case:
    """The arrays are in base64. Floats have 32 bits, and are little-endian."""

    name: str
    width: int
    height: int
    pixels: str  # RGB bytes, row by row
    windows: list[str]  # each is 3 x H x W
    logits: list[str]  # each is T x C
    text: str
    confidence: float


@dataclass(frozen=True)
class Vectors:
    metadata: dict[str, str]
    cases: list[Case]
    unreadable: list[str]
    format_version: int = VERSION


def _printed(text: str, size: int, ink: str = "black", ground: str = "white") -> Image.Image:
    font, margin = ImageFont.load_default(size), 1 + size // 8
    left, top, right, bottom = map(int, font.getbbox(text))
    image = Image.new("RGB", (right - left + 2 * margin, bottom - top + 2 * margin), ground)
    ImageDraw.Draw(image).text((margin - left, margin - top), text, ink, font)
    return image


def _noise(width: int, height: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def standard_crops() -> dict[str, Image.Image]:
    """Each shows up another slip."""
    return {
        "a word with doubled letters": _printed("Coffee", 32),
        "colours in their order": _printed("EXIT", 32, "yellow", "navy"),
        "a small word, to be enlarged": _printed("2.50", 11),
        "a large word, to be shrunk": _printed("Hotel", 160),
        "a line of several windows": _printed("Order 4817263590482716 paid, total 19.99", 24),
        "noise, which shows a resize without antialiasing": _noise(301, 67),
        "a tall crop": _noise(9, 40),
        "no text": Image.new("RGB", (90, 30), "grey"),
        "one pixel": _noise(1, 1),
    }


def _encoded(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def case_of(runtime: Runtime, name: str, crop: Image.Image) -> Case:
    """As an app reads it: the way up that it is given."""
    geometry = runtime.metadata.geometry
    windows = stack_images([Sample.of(name, crop, geometry=geometry)])
    logits = runtime.run(windows).logits
    [reading] = ctc.decode([join_logits(logits, geometry)], runtime.metadata.alphabet)
    inputs, outputs = ([_encoded(row, "<f4") for row in rows] for rows in (windows, logits))
    return Case(name, *crop.size, _encoded(np.asarray(crop), "u1"), inputs, outputs, *reading)


def _crops(args: argparse.Namespace, unreadable: list[str]) -> Iterator[tuple[str, Image.Image]]:
    yield from standard_crops().items()
    if args.data:
        entries = sample_evenly(open_data(args.data), args.samples)
        yield from ((entry.name, image) for entry, image, _ in open_entries(entries, unreadable))


def main(args: argparse.Namespace) -> Vectors:
    runtime, unreadable = open_model(args.artifact), list[str]()
    cases = [case_of(runtime, name, crop) for name, crop in _crops(args, unreadable)]
    show(f"{len(cases)} cases for {args.artifact}, in {args.json}")
    return Vectors(asdict(runtime.metadata), cases, unreadable)


if __name__ == "__main__":
    command = cli.parser("apps.vectors", __doc__)
    add = command.add_argument
    add("artifact", type=Path, metavar="ARTIFACT", help="a .pte, .onnx or .mlpackage")
    add("--data", type=Path, help="add cases from these crops")
    add("--samples", type=options.positive_int, default=16, metavar="N", help="how many (default: %(default)s)")
    command.set_defaults(json=Path("vectors.json"))
    cli.run(command, main)
