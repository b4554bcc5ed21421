"""Samples in, readings out: the one path that `edge.read`, `edge.Reader` and evaluation share."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge import ctc, metrics
from edge.data.samples import Sample, batches_of_windows, per_sample, stack_images
from edge.data.windows import join_images, join_logits
from edge.runtimes import Runtime

# Chosen on validation data. The first two are per character, so that a line is not retried for being long.
RETRY_BELOW = 0.95  # a crop that is less sure is also read upside down
MIN_TURNED_CONFIDENCE = 0.6
MIN_TURNED_GAIN = 1.4  # how many times less doubtful than the upright reading a turned one must be
MIN_TURNED_LENGTH = 2  # letters and digits: any lone character is also some other one when turned
BASE_DOUBT = 0.5  # of any reading. It weighs most on short texts, which are often some other text when turned.


class ReadCrop(NamedTuple):
    sample: Sample
    reading: ctc.Reading
    sr: np.ndarray  # the right way up


def _read_as_given(runtime: Runtime, samples: Iterable[Sample], allow: str | None) -> Iterator[ReadCrop]:
    alphabet, geometry = runtime.metadata.alphabet, runtime.metadata.geometry
    for batch in batches_of_windows(samples):
        outputs = per_sample(batch, runtime.run(stack_images(batch)))
        lines = [join_logits(output.logits, geometry) for output in outputs]
        readings = ctc.decode([ctc.restrict(line, alphabet, allow) for line in lines] if allow else lines, alphabet)
        pictures = (join_images(output.sr, geometry) for output in outputs)
        yield from map(ReadCrop, batch, readings, pictures, strict=True)


def _confidence_per_character(reading: ctc.Reading) -> float:
    return reading.confidence ** (1 / max(1, len(reading.text)))


def _doubt(crop: ReadCrop) -> float:
    """Per letter or digit, so that a word is not outdone by the lone character that it looks like when turned."""
    text, confidence = crop.reading
    return (BASE_DOUBT - math.log(confidence or math.ulp(0))) / max(1, len(metrics.normalized(text)))


def _other_ways_up(crop: ReadCrop) -> list[np.ndarray]:
    sample, images = crop.sample, []
    is_unsure = not crop.reading.text or _confidence_per_character(crop.reading) < RETRY_BELOW
    if is_unsure and sample.hr is None:  # pairs keep the papers' protocol
        images.append(sample.image[:, ::-1, ::-1])
    if sample.sideways is not None:
        images += [sample.sideways, sample.sideways[:, ::-1, ::-1]]
    return images


def _is_better_turned(upright: ReadCrop, turned: ReadCrop) -> bool:
    return (
        len(metrics.normalized(turned.reading.text)) >= MIN_TURNED_LENGTH
        and _confidence_per_character(turned.reading) >= MIN_TURNED_CONFIDENCE
        and MIN_TURNED_GAIN * _doubt(turned) < _doubt(upright)
    )


def read_crops(runtime: Runtime, samples: Iterable[Sample], allow: str | None = None) -> Iterator[ReadCrop]:
    """In the samples' order, a batch at a time, so that memory does not grow with their number.

    With `allow`, only those characters are read.
    """
    for batch in batches_of_windows(samples):
        crops = list(_read_as_given(runtime, batch, allow))
        retries = [(index, image) for index, crop in enumerate(crops) for image in _other_ways_up(crop)]
        turned = _read_as_given(runtime, (replace(batch[index], image=image) for index, image in retries), allow)
        better: dict[int, list[ReadCrop]] = {}
        for (index, _), crop in zip(retries, turned, strict=True):
            if _is_better_turned(crops[index], crop):
                better.setdefault(index, []).append(crop._replace(sample=batch[index]))
        for index, crop in enumerate(crops):
            yield min(better.get(index, [crop]), key=_doubt)
