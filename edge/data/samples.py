"""A data set's entries, and the samples that they become when their images are read."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL.Image import Image

from edge.contract import LR_SIZE, SR_SIZE
from edge.data.images import open_image, resize_pixels, to_float
from edge.errors import InputError
from edge.ui.terminal import say

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Entry:
    """A sample whose image has not been read yet. `hr` is the sharp twin of `image`, in a paired set."""

    name: str
    image: Path | bytes
    hr: Path | bytes | None = None
    label: str | None = None


@dataclass(frozen=True)
class Sample:
    name: str
    image: np.ndarray  # uint8, 3 x 16 x 64
    hr: np.ndarray | None  # uint8, 3 x 32 x 128
    label: str | None

    @classmethod
    def of(cls, name: str, image: Image, hr: Image | None = None, label: str | None = None) -> "Sample":
        return cls(name, resize_pixels(image, LR_SIZE), None if hr is None else resize_pixels(hr, SR_SIZE), label)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.image.tobytes()).hexdigest()[:12]


def stack_images(samples: Iterable[Sample]) -> np.ndarray:
    """The samples' images as a model takes them."""
    return to_float(np.stack([sample.image for sample in samples]))


def open_entries(entries: Iterable[Entry], unreadable: list[str]) -> Iterator[tuple[Entry, Image, Image | None]]:
    """Each entry with its image and its HR twin. One that cannot be read is reported, and added to `unreadable`."""
    for entry in entries:
        try:
            image = open_image(entry.image, entry.name)
            hr = None if entry.hr is None else open_image(entry.hr, f"the HR twin of {entry.name}")
        except InputError as error:
            say(f"error: {error}")
            unreadable.append(entry.name)
        else:
            yield entry, image, hr


def load_samples(entries: Iterable[Entry], unreadable: list[str]) -> Iterator[Sample]:
    return (Sample.of(entry.name, image, hr, entry.label) for entry, image, hr in open_entries(entries, unreadable))


def in_batches(items: Iterable[Item], size: int = 64) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def sample_evenly(splits: dict[str, Sequence[Entry]], limit: int | None) -> Iterator[Entry]:
    """At most `limit` entries, evenly spaced over all the splits."""
    starts = [0, *accumulate(map(len, splits.values()))]
    count, parts = min(limit or starts[-1], starts[-1]), list(splits.values())
    for place in (i * starts[-1] // count for i in range(count)):
        part = bisect_right(starts, place) - 1
        yield parts[part][place - starts[part]]
