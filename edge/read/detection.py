"""Find the text in a photograph, with RapidOCR's detector."""

from contextlib import suppress

import numpy as np
from PIL import Image

from edge.errors import InputError
from edge.read.regions import corners_of, reading_order


class Detector:
    def __init__(self) -> None:
        try:
            from rapidocr import RapidOCR
        except ModuleNotFoundError as error:
            raise InputError('--detect needs RapidOCR. In the checkout, run: pip install ".[detect]"') from error
        self.engine = RapidOCR(
            params={"Global.use_cls": False, "Global.use_rec": False, "Global.log_level": "critical"}
        )

    def find_boxes(self, photo: Image.Image) -> list[np.ndarray]:
        """Each line's four corners, in reading order."""
        found = self.engine(np.ascontiguousarray(np.asarray(photo)[..., ::-1]))  # it takes an array as BGR
        boxes = []
        for index, box in enumerate([] if found.boxes is None else found.boxes):
            with suppress(InputError):  # a box that the photograph's edge has squashed flat holds no text
                boxes.append(corners_of(box, index, photo.size))
        return reading_order(boxes)
