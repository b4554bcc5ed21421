"""Read word crops with any model."""

from collections.abc import Iterable
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
from PIL.Image import Image

from edge import ctc
from edge.contract import LR_SIZE
from edge.data.images import Source, fit, open_image, to_float
from edge.runtimes import open_model


class Reader:
    """Reads with a checkpoint, an artifact or a loaded model; by default, with the bundled one.

    >>> [(text, confidence)] = Reader("artifacts/mobile-int8.pte").read(["crop.png"])
    """

    def __init__(self, model: Any = None, threads: int | None = None, **checkpoint_options: Any) -> None:
        self.runtime = open_model(model, threads, **checkpoint_options)

    def read(self, images: Iterable[Source] | Source) -> list[ctc.Reading]:
        """A (text, confidence) for each path, encoded image, Pillow image or H x W (x C) array."""
        is_single = isinstance(images, str | PathLike | bytes | Image | np.ndarray) and not (
            isinstance(images, np.ndarray) and images.ndim == 4
        )
        sources: Any = [images] if is_single else images
        crops = (fit(open_image(source), LR_SIZE) for source in sources)
        readings = []
        while batch := list(islice(crops, 64)):
            readings += ctc.decode(self.runtime.run(to_float(np.stack(batch))).logits, self.runtime.metadata.alphabet)
        return readings
