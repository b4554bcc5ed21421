"""Our own synthetic samples, shipped ready-made so that they need no fonts and are the same on every machine."""

import json
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, PngImagePlugin

from edge.contract import ASSETS, LR_SIZE
from edge.data.samples import Sample

SAMPLES = 256  # for each purpose


def embedded_samples(purpose: Literal["calibration", "verification"]) -> list[Sample]:
    with Image.open(ASSETS / f"{purpose}.png") as sheet:
        labels = json.loads(sheet.info["labels"])
        images = np.asarray(sheet).reshape(-1, *LR_SIZE, 3).transpose(0, 3, 1, 2)
    return [Sample(f"synthetic {purpose} {i}", images[i], None, label) for i, label in enumerate(labels[:SAMPLES])]


def write_sheet(samples: list[Sample], path: Path) -> None:
    """One picture, a sample under another, with the labels in its metadata."""
    labels = PngImagePlugin.PngInfo()
    labels.add_text("labels", json.dumps([sample.label for sample in samples]))
    pixels = np.concatenate([sample.image for sample in samples], 1).transpose(1, 2, 0)
    Image.fromarray(pixels).save(path, pnginfo=labels, optimize=True)
