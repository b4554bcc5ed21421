"""What every form of the pipeline agrees on: sizes, alphabets, outputs and metadata. Imports nothing slow."""

import re
import string
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from edge.errors import DamagedArtifact, InputError

if TYPE_CHECKING:
    import numpy as np

LR_SIZE = (16, 64)  # height, width
SR_SIZE = (32, 128)
RECOGNIZER_SIZE = (32, 100)
NO_SR = (0, 0)  # a recognizer alone has an empty picture
MAX_INPUT_SIZE = (256, 2048)

INPUT_RANGES = ("unit", "signed", "standardized")  # of a recognizer: [0, 1], [-1, 1], or each image to its own

ALPHANUMERIC = string.digits + string.ascii_lowercase
PRINTABLE = string.digits + string.ascii_letters + string.punctuation

ASSETS = Path(__file__).parent / "assets"
ARTIFACT_VERSION = 2  # version 1 has our own geometry, and is still written for that


def from_known_fields[Record](record: type[Record], stored: Mapping[str, Any]) -> Record:
    """A dataclass from stored values. A field that the file lacks has its default; one that we lack is passed over."""
    return record(**{field.name: stored[field.name] for field in fields(record) if field.name in stored})  # type: ignore[arg-type]


def check_version(path: Path, kind: str, stored: object, newest: int) -> None:
    """Refuse a file from a later release. Every earlier version opens."""
    if str(stored) not in map(str, range(1, newest + 1)):
        raise InputError(f"{path} is in {kind} format {stored}, and we read up to {newest}. Upgrade estisr-edge.")


def size_text(size: tuple[int, int]) -> str:
    return f"{size[1]}x{size[0]}"


def parse_any_size(text: str) -> tuple[int, int]:
    """WIDTHxHEIGHT -> (height, width)."""
    if not (numbers := re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", str(text))):
        raise InputError(f"a size is written WIDTHxHEIGHT, as in 160x32, not {text!r}.")
    return int(numbers[2]), int(numbers[1])


def parse_size(text: str) -> tuple[int, int]:
    """The same, for the input of a model that reads text."""
    height, width = parse_any_size(text)
    if not (0 < height <= min(width, MAX_INPUT_SIZE[0]) and width <= MAX_INPUT_SIZE[1]):
        limit = size_text(MAX_INPUT_SIZE)
        raise InputError(f"the size {text} must be WIDTHxHEIGHT, no higher than it is wide, and at most {limit}.")
    return height, width


@dataclass(frozen=True)
class Geometry:
    """A model's sizes, and how it reads a long line: see edge/data/windows.py. Stored files rely on the defaults."""

    input_size: tuple[int, int] = LR_SIZE
    sr_size: tuple[int, int] = SR_SIZE
    stride: int = 51  # pixels of the input, which is 20 of our recognizer's 26 steps
    margin_steps: int = 3  # dropped on each side of a cut
    line_scale: float = 0.8  # a line is narrowed to this share of its width

    @property
    def has_sr(self) -> bool:
        return self.sr_size != NO_SR

    @property
    def output_names(self) -> list[str]:
        return ["sr", "logits"] if self.has_sr else ["logits"]

    def to_metadata(self) -> dict[str, str]:
        return {
            "input_size": size_text(self.input_size),
            "sr_size": size_text(self.sr_size),
            "window_stride": str(self.stride),
            "window_margin_steps": str(self.margin_steps),
            "line_scale": str(self.line_scale),
            "format_version": str(1 if self == Geometry() else ARTIFACT_VERSION),
        }

    @classmethod
    def from_metadata(cls, stored: Mapping[str, str]) -> Geometry:
        stored = cls().to_metadata() | dict(stored)
        sr_width, sr_height = map(int, stored["sr_size"].split("x"))
        stride, margin_steps = int(stored["window_stride"]), int(stored["window_margin_steps"])
        return cls(
            parse_size(stored["input_size"]), (sr_height, sr_width), stride, margin_steps, float(stored["line_scale"])
        )


OUR_GEOMETRY = Geometry()


class Outputs(NamedTuple):
    """A batch's results: `sr` is N x 3 x H x W, and empty for a recognizer alone; `logits` is N x T x C."""

    sr: np.ndarray
    logits: np.ndarray

    @classmethod
    def of(cls, *arrays: np.ndarray) -> Outputs:
        """From a model's one or two outputs."""
        logits = arrays[-1]
        return cls(arrays[0] if len(arrays) > 1 else logits[:, :0].reshape(len(logits), 3, *NO_SR), logits)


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
    architecture: str  # both networks' configurations, or the name of the user's class, as JSON
    versions: str  # tool -> version, as JSON
    calibration: str = ""  # the calibration samples' digests, so that no check uses those samples
    float_layers: str = ""  # the layers of an int8 artifact that parity kept in float
    input_size: str = size_text(LR_SIZE)
    sr_size: str = size_text(SR_SIZE)
    window_stride: str = str(OUR_GEOMETRY.stride)
    window_margin_steps: str = str(OUR_GEOMETRY.margin_steps)
    line_scale: str = str(OUR_GEOMETRY.line_scale)
    format_version: str = "1"

    @property
    def geometry(self) -> Geometry:
        return Geometry.from_metadata(vars(self))

    @classmethod
    def read(cls, stored: Mapping[str, str], path: Path) -> Metadata:
        check_version(path, "artifact", stored.get("format_version", 1), ARTIFACT_VERSION)
        if missing := [field.name for field in fields(cls) if field.name not in stored and field.default is MISSING]:
            raise DamagedArtifact(path, f"it lacks the metadata {missing[0]!r}")
        if stored["precision"] not in ("fp32", "fp16", "int8"):
            raise DamagedArtifact(path, f"it has the unknown precision {stored['precision']!r}")
        return from_known_fields(cls, stored)
