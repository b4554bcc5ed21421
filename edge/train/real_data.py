"""Real samples, read once into temporary files and split for validation."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from edge.contract import LR_SIZE, SR_SIZE
from edge.data.datasets import open_data
from edge.data.samples import Entry, Sample, as_line, open_entries
from edge.data.windows import cut_windows, line_width
from edge.errors import InputError
from edge.train.config import TrainingConfig
from edge.train.label_checks import MAX_WINDOWS, LabelFitter, Labelling
from edge.ui.terminal import track

MAX_VALIDATION = 300  # samples a split
VALIDATION_BLOCKS = 5
PROBES = 128
CHARACTER_ASPECT, MARGIN_ASPECT = 0.55, 0.3


def validation_indices(count: int, share: float) -> set[int]:
    """A few runs of neighbours, since neighbouring samples often come from one photograph."""
    held = min(round(count * share), MAX_VALIDATION)
    blocks = min(VALIDATION_BLOCKS, held)
    lengths = [held // blocks + (block < held % blocks) for block in range(blocks)]
    return {(block + 1) * count // blocks - 1 - i for block, length in enumerate(lengths) for i in range(length)}


@dataclass(frozen=True)
class Split:
    entries: Sequence[Entry]
    labelling: Labelling

    def held_out(self, share: float) -> list[Entry]:
        return [self.entries[index] for index in sorted(validation_indices(len(self.entries), share))]


@dataclass(frozen=True)
class ValidationSet:
    samples: list[Sample]
    labelling: Labelling = Labelling.EXACT


@dataclass(frozen=True, slots=True)
class Crop:
    """One training sample. Its images are rows of the data set's arrays."""

    text: str  # empty where there is no usable label
    labelling: Labelling
    split: str
    aspect: float  # of a window, before it was stretched
    first_window: int
    windows: int
    lr_row: int | None  # only a pair has its own LR image; the rest are degraded afresh at every step


@dataclass(frozen=True)
class RealDataset:
    crops: list[Crop]
    lr: np.ndarray
    hr: np.ndarray  # a row for each window
    probes: list[Sample]  # a few of the crops, with their labels as given
    validation: dict[str, ValidationSet]
    digest: str  # of all the images and labels
    unreadable: list[str]

    @property
    def texts(self) -> list[str]:
        return [crop.text for crop in self.crops if crop.text]

    @property
    def pairs(self) -> list[Crop]:
        return [crop for crop in self.crops if crop.lr_row is not None]


class _ImageFile:
    """Filled by plain writes, which report a full disk; writing through a memory map would crash on one."""

    def __init__(self, file: IO[bytes], size: tuple[int, int]) -> None:
        self.file, self.shape, self.rows = file, (3, *size), 0

    def append(self, images: np.ndarray) -> int:
        """Returns the row of the first."""
        self.file.write(images.tobytes())
        self.rows += len(images)
        return self.rows - len(images)

    def mapped(self) -> np.ndarray:
        self.file.flush()
        shape = (self.rows, *self.shape)
        return np.memmap(self.file, np.uint8, "r", shape=shape) if self.rows else np.empty(shape, np.uint8)


def open_splits(config: TrainingConfig) -> dict[str, Split]:
    labellings = dict.fromkeys(config.data, Labelling.EXACT) | dict.fromkeys(config.caseless_data, Labelling.CASELESS)
    splits: dict[str, Split] = {}
    for path, labelling in (labellings | dict.fromkeys(config.loose_data, Labelling.LOOSE)).items():
        for name, entries in open_data(path).items():
            splits[name if name not in splits else f"{path}/{name}"] = Split(entries, labelling)
    return splits


def _window_aspect(size: tuple[int, int], text: str, windows: int) -> float:
    """Sets often store crops already stretched; the text's length then hints at the true shape."""
    if size == SR_SIZE[::-1]:
        return MARGIN_ASPECT + CHARACTER_ASPECT * len(text or "word")
    return size[0] / size[1] * LR_SIZE[1] / line_width(windows)


def load_real_data(config: TrainingConfig, alphabet: str) -> RealDataset:
    splits, fitter, digest = open_splits(config), LabelFitter(alphabet), hashlib.sha256()
    probe_stride = 1 + sum(len(split.entries) for split in splits.values()) // PROBES
    crops, probes, unreadable = list[Crop](), list[Sample](), list[str]()
    validation: dict[str, ValidationSet] = {}
    with tempfile.TemporaryFile() as lr_file, tempfile.TemporaryFile() as hr_file:
        lr, hr = _ImageFile(lr_file, LR_SIZE), _ImageFile(hr_file, SR_SIZE)
        for name, split in splits.items():
            held = validation_indices(len(split.entries), config.validation)
            for index, entry in enumerate(track(split.entries, f"Reading {name}")):
                for _, image, twin in open_entries([entry], unreadable):
                    sample = Sample.of(entry.name, image, twin, entry.label)
                    sharp = as_line(image, zoom=2) if sample.hr is None else sample.hr
                    digest.update(sample.image.tobytes() + sharp.tobytes() + repr(entry.label).encode())
                    if index in held:  # with neither label nor twin, it can still show how well SR restores it
                        sample = replace(sample, hr=sharp) if entry.label is None else sample
                        validation.setdefault(name, ValidationSet([], split.labelling)).samples.append(sample)
                        continue
                    if len(crops) % probe_stride == 0:
                        probes.append(sample)
                    windows = cut_windows(sharp)[:MAX_WINDOWS]
                    text = fitter.fit(entry.label, sample.window_count)
                    aspect = _window_aspect((twin or image).size, text, sample.window_count)
                    lr_row = lr.append(sample.image[None]) if twin else None
                    crops.append(Crop(text, split.labelling, name, aspect, hr.append(windows), len(windows), lr_row))
        data = RealDataset(crops, lr.mapped(), hr.mapped(), probes, validation, digest.hexdigest(), unreadable)
    if splits and not crops:
        raise InputError("none of the training images could be used. Give more, or a smaller --validation.")
    fitter.report(alphabet_was_given=config.alphabet is not None)
    if crops and not data.texts and not data.pairs and config.ctc != "off":
        raise InputError(
            "no image has a label that can be trained on. Add a label file, or give --ctc off to train the SR "
            "network alone."
        )
    return data
