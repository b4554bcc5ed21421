"""Samples in, readings out: the one path that `edge.read`, `edge.Reader` and evaluation share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge import ctc
from edge.data.samples import Sample, in_batches, stack_images
from edge.runtimes import Runtime


class ReadCrop(NamedTuple):
    sample: Sample
    reading: ctc.Reading
    sr: np.ndarray


def read_crops(runtime: Runtime, samples: Iterable[Sample]) -> Iterator[ReadCrop]:
    """In the samples' order, a batch at a time, so that memory does not grow with their number."""
    for batch in in_batches(samples):
        sr, logits = runtime.run(stack_images(batch))
        yield from map(ReadCrop, batch, ctc.decode(logits, runtime.metadata.alphabet), sr)
