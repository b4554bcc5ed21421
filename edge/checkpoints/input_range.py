"""A standard CRNN file does not say whether it was trained on [0, 1] or [-1, 1], but its reading does."""

from pathlib import Path

import numpy as np
import torch

from edge import ctc, metrics
from edge.data.embedded import embedded_samples
from edge.data.samples import stack_images
from edge.errors import InputError
from edge.models.architectures import build_sr
from edge.models.crnn import CRNN
from edge.models.pipeline import Pipeline

SAMPLES = 96


@torch.no_grad()
def default_input_range(crnn: CRNN, alphabet: str, path: Path) -> str:
    """The TextZoom family's [0, 1], unless our sharpest samples read clearly better in [-1, 1]."""
    samples = sorted(embedded_samples("calibration"), key=lambda s: -np.abs(np.diff(s.image / 255)).mean())[:SAMPLES]

    def correct(input_range: str) -> np.ndarray:
        _, logits = Pipeline(build_sr("bicubic"), crnn, alphabet, input_range).eval()(
            torch.tensor(stack_images(samples))
        )
        readings = zip(ctc.decode(logits.numpy(), alphabet), samples, strict=True)
        return np.array([metrics.is_correct(text, sample.label or "", alphabet) for (text, _), sample in readings])

    unit, signed = correct("unit"), correct("signed")
    if signed.sum() - unit.sum() > 2.5 * np.sqrt((signed != unit).sum()):  # a sign test
        raise InputError(
            f"{path} reads {signed.mean():.0%} of our samples in [-1,1] but {unit.mean():.0%} in the default [0,1]. "
            "Give --input-range signed, or --input-range unit to insist."
        )
    return "unit"
