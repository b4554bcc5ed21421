"""Real samples, read once into temporary files and split for validation."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import torch
from torch import Tensor

from edge.contract import LR_SIZE, SR_SIZE
from edge.data.datasets import open_data
from edge.data.images import resize_pixels
from edge.data.samples import Entry, Sample, open_entries
from edge.errors import InputError
from edge.train.config import TrainingConfig
from edge.train.label_checks import LabelFitter
from edge.train.synthesis.texts import MAX_LENGTH, to_classes
from edge.ui.terminal import track

MAX_VALIDATION = 300  # samples a split
VALIDATION_BLOCKS = 5
PROBES = 128


def validation_indices(count: int, share: float) -> set[int]:
    """A few runs of neighbours, since neighbouring samples often come from one photograph."""
    held = min(round(count * share), MAX_VALIDATION)
    blocks = min(VALIDATION_BLOCKS, held)
    lengths = [held // blocks + (block < held % blocks) for block in range(blocks)]
    return {(block + 1) * count // blocks - 1 - i for block, length in enumerate(lengths) for i in range(length)}


@dataclass(frozen=True)
class Split:
    entries: Sequence[Entry]
    is_loose: bool  # its labels' case and punctuation are not to be trusted


@dataclass(frozen=True)
class ValidationSet:
    samples: list[Sample]
    is_loose: bool = False


@dataclass(frozen=True)
class RealDataset:
    """Training samples. `lr` is meaningful for `pairs` alone; the rest are degraded afresh at every step."""

    lr: np.ndarray
    hr: np.ndarray
    classes: Tensor  # N x MAX_LENGTH; all blank where there is no usable label
    aspects: Tensor
    loose: Tensor
    pairs: Tensor  # indices
    texts: list[str]
    probes: list[Sample]  # a few of them with their labels as given
    validation: dict[str, ValidationSet]
    digest: str  # of all the images and labels
    unreadable: list[str]


def _mapped(file: IO[bytes], count: int, size: tuple[int, int]) -> np.ndarray:
    """The file was filled by plain writes, which report a full disk; writing through a map would crash on one."""
    file.flush()
    return np.memmap(file, np.uint8, "r", shape=(count, 3, *size)) if count else np.empty((0, 3, *size), np.uint8)


def _splits(config: TrainingConfig) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    for path in dict.fromkeys([*config.data, *config.loose_data]):
        for name, entries in open_data(path).items():
            splits[name if name not in splits else f"{path}/{name}"] = Split(entries, path in config.loose_data)
    return splits


def _aspect(size: tuple[int, int], text: str) -> float:
    """Sets often store crops already stretched; the text's length then hints at the true shape."""
    return 0.3 + 0.55 * len(text or "word") if size == SR_SIZE[::-1] else size[0] / size[1]


def load_real_data(config: TrainingConfig, alphabet: str) -> RealDataset:
    splits, fitter, digest = _splits(config), LabelFitter(alphabet), hashlib.sha256()
    probe_stride = 1 + sum(len(split.entries) for split in splits.values()) // PROBES
    rows: list[tuple[str, float, bool, bool]] = []
    probes: list[Sample] = []
    validation: dict[str, ValidationSet] = {}
    unreadable: list[str] = []
    with tempfile.TemporaryFile() as lr_file, tempfile.TemporaryFile() as hr_file:
        for name, split in splits.items():
            held = validation_indices(len(split.entries), config.validation)
            for index, entry in enumerate(track(split.entries, f"Reading {name}")):
                for _, image, twin in open_entries([entry], unreadable):
                    sample = Sample.of(entry.name, image, twin, entry.label)
                    hr = resize_pixels(image, SR_SIZE) if sample.hr is None else sample.hr
                    digest.update(sample.image.tobytes() + hr.tobytes() + repr(entry.label).encode())
                    if index in held:  # with neither label nor twin, it can still show how well SR restores it
                        sample = replace(sample, hr=hr) if entry.label is None else sample
                        validation.setdefault(name, ValidationSet([], split.is_loose)).samples.append(sample)
                        continue
                    lr_file.write(sample.image.tobytes())
                    hr_file.write(hr.tobytes())
                    probes += [sample] * (len(rows) % probe_stride == 0)
                    text = fitter.fit(entry.label)
                    rows.append((text, _aspect((twin or image).size, text), split.is_loose, twin is not None))
        lr, hr = _mapped(lr_file, len(rows), LR_SIZE), _mapped(hr_file, len(rows), SR_SIZE)
    if splits and not rows:
        raise InputError("none of the training images could be used. Give more, or a smaller --validation.")
    fitter.report(alphabet_was_given=config.alphabet is not None)
    texts, aspects, loose, paired = map(list, zip(*rows, strict=True)) if rows else ([], [], [], [])
    if rows and not any(texts) and not any(paired) and config.ctc != "off":
        raise InputError(
            "no image has a label that can be trained on. Add a label file, or give --ctc off to train the SR "
            "network alone."
        )
    return RealDataset(
        lr=lr,
        hr=hr,
        classes=torch.tensor(to_classes(texts, alphabet, MAX_LENGTH), dtype=torch.long).view(-1, MAX_LENGTH),
        aspects=torch.tensor(aspects),
        loose=torch.tensor(loose, dtype=torch.bool),
        pairs=torch.tensor(paired).nonzero().flatten(),
        texts=texts,
        probes=probes,
        validation=validation,
        digest=digest.hexdigest(),
        unreadable=unreadable,
    )
