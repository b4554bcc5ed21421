"""What every form of the pipeline agrees on: sizes, alphabets, outputs and metadata. Imports no torch."""

import string
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

LR_SIZE = (16, 64)  # height, width
SR_SIZE = (32, 128)
RECOGNIZER_SIZE = (32, 100)

ALPHANUMERIC = string.digits + string.ascii_lowercase
PRINTABLE = string.digits + string.ascii_letters + string.punctuation

ASSETS = Path(__file__).parent / "assets"
ARTIFACT_VERSION = "1"


class Outputs(NamedTuple):
    """A batch's results: `sr` is N x 3 x 32 x 128 (None from a text-only artifact) and `logits` N x T x C."""

    sr: np.ndarray | None
    logits: np.ndarray


@dataclass(frozen=True)
class Metadata:
    """What travels inside an artifact. Every value is a string, stored under its field's name."""

    alphabet: str
    precision: str  # fp32, fp16 or int8
    pipeline_hash: str
    input_range: str  # what the recognizer is fed, inside the artifact
    architecture: str  # both networks' configurations, as JSON
    versions: str  # tool -> version, as JSON
    format_version: str = ARTIFACT_VERSION
