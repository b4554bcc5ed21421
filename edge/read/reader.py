"""Read text with any model."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any

from PIL.Image import Image

from edge import ctc
from edge.data.images import ImageSource, is_one_image, name_of, open_image
from edge.data.samples import Sample
from edge.read.crops import read_crops
from edge.read.regions import Box, corners_of, straighten
from edge.runtimes import Runtime, format_of, open_model


class Reader:
    """Reads crops of words and lines. It prints nothing, and may be used before and after a fork.

    Args:
        model: An artifact's or a checkpoint's path, or a loaded model. By default, the bundled one.
        threads: How many to compute on. By default, the runtime chooses.
        checkpoint_options: Those of `edge.load` or, for a module of your own, `alphabet` and `input_size`.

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

    def _read(self, crops: Iterable[tuple[str, Image]], allow: str | None) -> list[ctc.Reading]:
        ctc.check_allowed(allow, self.runtime.metadata.alphabet)
        geometry = self.runtime.metadata.geometry
        samples = (Sample.of(name, image, geometry=geometry) for name, image in crops)
        return [crop.reading for crop in read_crops(self.runtime, samples, allow)]

    def read(self, images: Iterable[ImageSource] | ImageSource, allow: str | None = None) -> list[ctc.Reading]:
        """A (text, confidence) for each crop of a word or a line, whichever way up it is.

        Args:
            images: One or many of: a path, an open binary file, encoded bytes, a Pillow image, an H x W (x C) array.
            allow: The only characters that may be read. By default, all of the model's.

        Raises:
            InputError: An image cannot be read. The message gives its path or its index.
        """
        sources: Any = [images] if is_one_image(images) else images
        named = ((name_of(source, index), source) for index, source in enumerate(sources))
        return self._read(((name, open_image(source, name)) for name, source in named), allow)

    def read_regions(self, photo: ImageSource, boxes: Iterable[Box], allow: str | None = None) -> list[ctc.Reading]:
        """A (text, confidence) for each box of a photograph. The boxes are straightened, and read together.

        Args:
            photo: An image, in any form that `read` takes. Its EXIF rotation is applied before the boxes are.
            boxes: Each is four (x, y) corners, clockwise from the text's top left, or (left, top, right, bottom).
            allow: The only characters that may be read.

        >>> [(text, confidence)] = Reader().read_regions("shop.jpg", [(40, 10, 220, 60)])
        """
        image = open_image(photo)
        corners = [corners_of(box, index, image.size) for index, box in enumerate(boxes)]
        size = self.runtime.metadata.geometry.input_size
        return self._read(((f"box {i}", straighten(image, box, size)) for i, box in enumerate(corners)), allow)
