"""Read the files on `edge.read`'s command line, as crops or as photographs."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from edge.ctc import Reading
from edge.data.images import to_picture
from edge.data.samples import Entry, Sample, load_samples, open_entries
from edge.read.crops import ReadCrop, read_crops
from edge.read.detection import Detector
from edge.read.output import draw_readings, save_picture
from edge.read.regions import straighten
from edge.runtimes import Runtime
from edge.ui.terminal import say

# A crop of one word is seldom this high, and when it is, it is easy to read.
PHOTO_HEIGHT, PHOTO_MAX_CONFIDENCE = 200, 0.8


class Found(NamedTuple):
    path: str
    reading: Reading
    corners: list[list[int]] | None = None
    looks_like_photo: bool = False


def looks_like_photo(crop: ReadCrop) -> bool:
    text, confidence = crop.reading
    return min(crop.sample.source_size) >= PHOTO_HEIGHT and (confidence < PHOTO_MAX_CONFIDENCE or len(text) < 3)


def read_crop_files(
    runtime: Runtime, entries: Iterable[Entry], unreadable: list[str], allow: str | None, pictures: Mapping[str, Path]
) -> Iterator[Found]:
    for crop in read_crops(runtime, load_samples(entries, unreadable, runtime.metadata.geometry), allow):
        if pictures:
            save_picture(to_picture(crop.sr), pictures[crop.sample.name])
        yield Found(crop.sample.name, crop.reading, looks_like_photo=looks_like_photo(crop))


def read_photo_files(
    runtime: Runtime, entries: Iterable[Entry], unreadable: list[str], allow: str | None, pictures: Mapping[str, Path]
) -> Iterator[Found]:
    detector, geometry = Detector(), runtime.metadata.geometry
    for entry, photo, _ in open_entries(entries, unreadable):
        boxes = detector.find_boxes(photo)
        samples = (
            Sample.of(entry.name, straighten(photo, box, geometry.input_size), geometry=geometry) for box in boxes
        )
        readings = [crop.reading for crop in read_crops(runtime, samples, allow)]
        if pictures:
            save_picture(draw_readings(photo, boxes, readings), pictures[entry.name])
        if not boxes:
            say(f"No text was found in {entry.name}.")
        for box, reading in zip(boxes, readings, strict=True):
            yield Found(entry.name, reading, box.round().astype(int).tolist())
