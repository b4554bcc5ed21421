"""Real samples, decoded once into temporary files and split for validation."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edge.contract import LR_SIZE, SR_SIZE
from edge.data.datasets import Entry, Sample, open_data
from edge.data.images import fit, open_image
from edge.data.texts import MAX_LENGTH, encode, in_alphabet
from edge.errors import InputError
from edge.terminal import say, track

MAX_VALIDATION = 300  # samples a split
VALIDATION_BLOCKS = 5


def validation_indices(count: int, share: float) -> set[int]:
    """A few runs of neighbours, since neighbouring samples often come from one photograph."""
    held = min(round(count * share), MAX_VALIDATION)
    blocks = min(VALIDATION_BLOCKS, held)
    lengths = [held // blocks + (block < held % blocks) for block in range(blocks)]
    return {(block + 1) * count // blocks - 1 - i for block, length in enumerate(lengths) for i in range(length)}


@dataclass(frozen=True)
class Photos:
    """Training samples. `lr` is meaningful for `pairs` alone; the rest are degraded afresh at every step."""

    lr: np.ndarray
    hr: np.ndarray
    classes: Tensor  # N x MAX_LENGTH; all blank where there is no usable label
    aspects: Tensor
    loose: Tensor  # the label's case and punctuation are not to be trusted
    pairs: Tensor  # indices
    texts: list[str]
    unreadable: list[str]


def _on_disk(count: int, size: tuple[int, int]) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=(max(count, 1), 3, *size))


def load_photos(
    data: Sequence[Path], loose_data: Sequence[Path], alphabet: str, validation_share: float
) -> tuple[Photos, dict[str, list[Sample]]]:
    """The training samples, and the validation samples by split."""
    splits: dict[str, tuple[Sequence[Entry], bool]] = {}
    for path in dict.fromkeys([*data, *loose_data]):
        for name, entries in open_data(path).items():
            splits[name if name not in splits else f"{path}/{name}"] = entries, path in loose_data
    total = sum(len(entries) for entries, _ in splits.values())
    lr, hr = _on_disk(total, LR_SIZE), _on_disk(total, SR_SIZE)
    rows: list[tuple[str, float, bool, bool]] = []
    validation: dict[str, list[Sample]] = {}
    lost: set[str] = set()
    unreadable: list[str] = []
    for name, (entries, is_loose) in splits.items():
        held = validation_indices(len(entries), validation_share)
        for index, entry in enumerate(track(entries, f"Decoding {name}")):
            try:
                image = open_image(entry.image, entry.name)
                sharp = image if entry.hr is None else open_image(entry.hr, entry.name)
            except InputError as error:
                say(f"error: {error}")
                unreadable.append(entry.name)
                continue
            if index in held:
                twin = None if entry.hr is None else fit(sharp, SR_SIZE)
                validation.setdefault(name, []).append(Sample(entry.name, fit(image, LR_SIZE), twin, entry.label))
                continue
            hr[len(rows)] = fit(sharp, SR_SIZE)
            if entry.hr is not None:
                lr[len(rows)] = fit(image, LR_SIZE)
            unknown = {c for c in entry.label or "" if c.isalnum() and not in_alphabet(c, alphabet)}
            lost |= unknown
            text = in_alphabet(entry.label or "", alphabet)
            # Sets often store crops already stretched; the text's length then hints at the true shape.
            aspect = 0.3 + 0.55 * len(text or "word") if sharp.size == SR_SIZE[::-1] else sharp.width / sharp.height
            rows.append(("" if unknown or len(text) > MAX_LENGTH else text, aspect, is_loose, entry.hr is not None))
    texts, aspects, loose, paired = map(list, zip(*rows, strict=True)) if rows else ([], [], [], [])
    if splits and not rows:
        raise InputError("none of the training images could be used. Give more, or a smaller --validation.")
    if lost and texts.count("") > len(texts) / 4:
        raise InputError(
            f"the labels use characters that the model lacks ({''.join(sorted(lost))[:40]}). Give --alphabet."
        )
    if unlabelled := texts.count(""):
        say(f"{unlabelled} samples train the SR network only: no label, over {MAX_LENGTH} characters, or foreign ones.")
    classes = torch.tensor(encode(texts, alphabet, MAX_LENGTH), dtype=torch.long).view(-1, MAX_LENGTH)
    pairs = torch.tensor(paired).nonzero().flatten()
    return Photos(
        lr, hr, classes, torch.tensor(aspects), torch.tensor(loose, dtype=torch.bool), pairs, texts, unreadable
    ), validation
