"""Read word crops with any model."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any

from edge import ctc
from edge.data.images import ImageSource, is_one_image, open_image
from edge.data.samples import Sample
from edge.read.crops import read_crops
from edge.runtimes import Runtime, format_of, open_model


class Reader:
    """Reads word crops. It prints nothing, and may be used before and after a fork.

    Args:
        model: An artifact's or a checkpoint's path, or a loaded model. By default, the bundled one.
        threads: How many to compute on. By default, the runtime chooses.
        checkpoint_options: Those of `edge.load`.

    >>> [(text, confidence)] = Reader("artifacts/mobile-int8.pte").read(["crop.png"])
    """

    def __init__(self, model: Any = None, threads: int | None = None, **checkpoint_options: Any) -> None:
        self._has_own_threads = format_of(model) != "torch"
        self._open = partial(open_model, os.path.abspath(model) if self._has_own_threads else model, threads)  # noqa: PTH100
        self._runtimes = {os.getpid(): open_model(model, threads, **checkpoint_options)}

    @property
    def runtime(self) -> Runtime:
        """A forked child opens an artifact again: the parent's would wait for threads that the child lacks."""
        if self._has_own_threads and os.getpid() not in self._runtimes:
            self._runtimes[os.getpid()] = self._open()
        return next(reversed(self._runtimes.values()))

    def read(self, images: Iterable[ImageSource] | ImageSource) -> list[ctc.Reading]:
        """A (text, confidence) for each image.

        Args:
            images: One or many of: a path, an open binary file, encoded bytes, a Pillow image, an H x W (x C) array.

        Raises:
            InputError: An image cannot be read. The message gives its path or its index.
        """
        sources: Any = [images] if is_one_image(images) else images
        samples = (Sample.of("", open_image(source, index=index)) for index, source in enumerate(sources))
        return [crop.reading for crop in read_crops(self.runtime, samples)]
