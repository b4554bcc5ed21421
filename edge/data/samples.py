"""A data set's entries, and the samples that they become when their images are read."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL.Image import Image, Transpose

from edge.contract import LR_SIZE, OUR_GEOMETRY, Geometry, Outputs
from edge.data.images import open_image, resize_pixels, to_float
from edge.data.windows import MAX_ASPECT, cut_windows, line_width, window_count
from edge.errors import InputError
from edge.ui.terminal import say

TALL_ASPECT = 1.3  # height over width, from which a crop may be a word on its side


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
    image: np.ndarray  # uint8, 3 x H x W at the model's input size; a long line is as wide as its windows
    hr: np.ndarray | None  # uint8, at the size of the model's SR image
    label: str | None
    sideways: np.ndarray | None = None  # like `image`, of a tall crop after a quarter turn
    source_size: tuple[int, int] = LR_SIZE[::-1]  # width and height before resizing
    geometry: Geometry = OUR_GEOMETRY

    @classmethod
    def of(
        cls,
        name: str,
        image: Image,
        hr: Image | None = None,
        label: str | None = None,
        geometry: Geometry = OUR_GEOMETRY,
    ) -> Sample:
        if hr is not None:  # the papers stretch every pair to one size
            sharp = (
                resize_pixels(hr, geometry.sr_size) if geometry.has_sr else np.empty((3, *geometry.sr_size), np.uint8)
            )
            return cls(name, resize_pixels(image, geometry.input_size), sharp, label, None, image.size, geometry)
        check_length(name, image)
        is_tall = image.height > TALL_ASPECT * image.width
        sideways = as_line(image.transpose(Transpose.ROTATE_90), geometry) if is_tall else None
        return cls(name, as_line(image, geometry), None, label, sideways, image.size, geometry)

    @property
    def window_count(self) -> int:
        return 1 + (self.image.shape[2] - self.geometry.input_size[1]) // self.geometry.stride

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.image.tobytes()).hexdigest()[:12]


def as_line(image: Image, geometry: Geometry = OUR_GEOMETRY, zoom: int = 1) -> np.ndarray:
    """Stretched to the height of the model's input, times `zoom`, and to a whole number of windows."""
    width = line_width(window_count(image.width / image.height, geometry), geometry)
    return resize_pixels(image, (zoom * geometry.input_size[0], zoom * width))


def stack_images(samples: Iterable[Sample]) -> np.ndarray:
    """The samples' windows, one after another, as a model takes them."""
    return to_float(np.concatenate([cut_windows(sample.image, sample.geometry) for sample in samples]))


def per_sample(samples: Sequence[Sample], outputs: Outputs) -> list[Outputs]:
    """A model's outputs for `stack_images(samples)`, split into each sample's windows."""
    cuts = np.cumsum([sample.window_count for sample in samples])[:-1]
    return list(map(Outputs, np.split(outputs.sr, cuts), np.split(outputs.logits, cuts), strict=True))


def check_length(name: str, image: Image) -> Image:
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise InputError(f"cannot read {name}: it is over {MAX_ASPECT} times as long as it is high. Cut it in parts.")
    return image


def open_entries(entries: Iterable[Entry], unreadable: list[str]) -> Iterator[tuple[Entry, Image, Image | None]]:
    """Each entry with its image and its HR twin. One that cannot be read is reported, and added to `unreadable`."""
    for entry in entries:
        try:
            image = check_length(entry.name, open_image(entry.image, entry.name))
            hr = None if entry.hr is None else open_image(entry.hr, f"the HR twin of {entry.name}")
        except InputError as error:
            say(f"error: {error}")
            unreadable.append(entry.name)
        else:
            yield entry, image, hr


def load_samples(
    entries: Iterable[Entry], unreadable: list[str], geometry: Geometry = OUR_GEOMETRY
) -> Iterator[Sample]:
    opened = open_entries(entries, unreadable)
    return (Sample.of(entry.name, image, hr, entry.label, geometry) for entry, image, hr in opened)


def batches_of_windows(samples: Iterable[Sample], windows: int = 64) -> Iterator[list[Sample]]:
    """Batches that hold this many windows, or as few more as the last line brings."""
    batch, count = [], 0
    for sample in samples:
        batch.append(sample)
        if (count := count + sample.window_count) >= windows:
            yield batch
            batch, count = [], 0
    if batch:
        yield batch


def sample_evenly(splits: dict[str, Sequence[Entry]], limit: int | None) -> Iterator[Entry]:
    """At most `limit` entries, evenly spaced over all the splits."""
    starts = [0, *accumulate(map(len, splits.values()))]
    count, parts = min(limit or starts[-1], starts[-1]), list(splits.values())
    for place in (i * starts[-1] // count for i in range(count)):
        part = bisect_right(starts, place) - 1
        yield parts[part][place - starts[part]]
