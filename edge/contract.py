"""What every form of the pipeline agrees on: sizes, alphabets, outputs and metadata. Imports nothing slow."""

import string
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from edge.errors import DamagedArtifact, InputError

if TYPE_CHECKING:
    import numpy as np

LR_SIZE = (16, 64)  # height, width
SR_SIZE = (32, 128)
RECOGNIZER_SIZE = (32, 100)
# How a long line is read: see edge/data/windows.py. Stored artifacts and references rely on these values.
WINDOW_STRIDE = 51  # pixels of the input, which is 20 of the recognizer's 26 steps
WINDOW_MARGIN_STEPS = 3  # dropped on each side of a cut
LINE_SCALE = 0.8  # a line is narrowed to this share of its width

INPUT_RANGES = ("unit", "signed", "standardized")  # of a recognizer: [0, 1], [-1, 1], or each image to its own

ALPHANUMERIC = string.digits + string.ascii_lowercase
PRINTABLE = string.digits + string.ascii_letters + string.punctuation

ASSETS = Path(__file__).parent / "assets"
ARTIFACT_VERSION = 1


Record = TypeVar("Record")


def from_known_fields(record: type[Record], stored: Mapping[str, Any]) -> Record:
    """A dataclass from stored values. A field that the file lacks has its default; one that we lack is passed over."""
    return record(**{field.name: stored[field.name] for field in fields(record) if field.name in stored})  # type: ignore[arg-type]


def check_version(path: Path, kind: str, stored: object, newest: int) -> None:
    """Refuse a file from a later release. Every earlier version opens."""
    if str(stored) not in map(str, range(1, newest + 1)):
        raise InputError(f"{path} is in {kind} format {stored}, and we read up to {newest}. Upgrade estisr-edge.")


class Outputs(NamedTuple):
    """A batch's results: `sr` is N x 3 x 32 x 128 and `logits` N x T x C."""

    sr: "np.ndarray"
    logits: "np.ndarray"


@dataclass(frozen=True)
class Metadata:
    """What travels inside an artifact. Every value is a string, stored under its field's name.

    A new field needs a default, which is what older files mean. A field that a reader must understand needs a new
    ARTIFACT_VERSION.
    """

    alphabet: str
    precision: str  # fp32, fp16 or int8
    pipeline_hash: str
    input_range: str  # what the recognizer is fed, inside the artifact
    architecture: str  # both networks' configurations, as JSON
    versions: str  # tool -> version, as JSON
    calibration: str = ""  # the calibration samples' digests, so that no check uses those samples
    float_layers: str = ""  # the layers of an int8 artifact that parity kept in float
    window_stride: str = str(WINDOW_STRIDE)
    window_margin_steps: str = str(WINDOW_MARGIN_STEPS)
    line_scale: str = str(LINE_SCALE)
    format_version: str = str(ARTIFACT_VERSION)

    @classmethod
    def read(cls, stored: Mapping[str, str], path: Path) -> "Metadata":
        check_version(path, "artifact", stored.get("format_version", 1), ARTIFACT_VERSION)
        if missing := [field.name for field in fields(cls) if field.name not in stored and field.default is MISSING]:
            raise DamagedArtifact(path, f"it lacks the metadata {missing[0]!r}")
        if stored["precision"] not in ("fp32", "fp16", "int8"):
            raise DamagedArtifact(path, f"it has the unknown precision {stored['precision']!r}")
        return from_known_fields(cls, stored)
