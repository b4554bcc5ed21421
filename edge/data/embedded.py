"""Our own synthetic samples, shipped ready-made so that they need no fonts and are the same on every machine."""

import json
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, PngImagePlugin

from edge.contract import ASSETS, LR_SIZE, OUR_GEOMETRY, Geometry
from edge.data.images import resize_pixels
from edge.data.samples import Sample

SAMPLES = 256  # for each purpose


def embedded_samples(
    purpose: Literal["calibration", "verification"], geometry: Geometry = OUR_GEOMETRY
) -> list[Sample]:
    """One window each."""
    with Image.open(ASSETS / f"{purpose}.png") as sheet:
        labels = json.loads(sheet.info["labels"])[:SAMPLES]
        pictures = map(Image.fromarray, np.asarray(sheet).reshape(-1, *LR_SIZE, 3))
    return [
        Sample(f"synthetic {purpose} {i}", resize_pixels(picture, geometry.input_size), None, label, geometry=geometry)
        for i, (label, picture) in enumerate(zip(labels, pictures, strict=False))
    ]


def write_sheet(samples: list[Sample], path: Path) -> None:
    """One picture, a sample under another, with the labels in its metadata."""
    labels = PngImagePlugin.PngInfo()
    labels.add_text("labels", json.dumps([sample.label for sample in samples]))
    pixels = np.concatenate([sample.image for sample in samples], 1).transpose(1, 2, 0)
    Image.fromarray(pixels).save(path, pnginfo=labels, optimize=True)
