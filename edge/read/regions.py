"""Cut the text in a photograph's boxes out, straight."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from edge.errors import InputError

Box = Sequence[float] | Sequence[Sequence[float]] | np.ndarray
MAX_OVERHANG = 1  # how far a corner may lie outside the photograph, in its widths and heights
OVERSAMPLING = 2  # a box keeps at least this many times the pixels that the model takes, along each side
FILTER_REACH = 3  # pixels that a bicubic filter sees on each side, and one for rounding


def corners_of(box: Box, index: int, size: tuple[int, int]) -> np.ndarray:
    """4 x 2 points, clockwise from the top left. `index` names the box in an error, and `size` is the photograph's."""
    try:
        values: Any = np.asarray(box, float)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.shape == (4,):
        values = values[[0, 1, 2, 1, 2, 3, 0, 3]]
    if values.shape not in ((8,), (4, 2)) or not np.isfinite(values).all():
        raise InputError(f"box {index} is neither four (x, y) corners nor (left, top, right, bottom): {box!r:.80}")
    corners = values.reshape(4, 2)
    edges = np.roll(corners, -1, 0) - corners
    following = np.roll(edges, -1, 0)
    is_backwards = np.shape(box) == (4,) and edges[0, 0] < 0
    if is_backwards or (edges[:, 0] * following[:, 1] - edges[:, 1] * following[:, 0] <= 0).any():
        raise InputError(
            f"box {index} has no area, or its corners are not clockwise from the top left: {corners.tolist()}. "
            "A rectangle is (left, top, right, bottom), not (x, y, width, height)."
        )
    places = corners / size
    if (places.min(0) >= 1).any() or (places.max(0) <= 0).any() or (np.abs(places - 0.5) > 0.5 + MAX_OVERHANG).any():
        raise InputError(f"box {index} lies outside the photograph, which is {size[0]}x{size[1]}: {corners.tolist()}.")
    return corners


def _size_of(corners: np.ndarray) -> np.ndarray:
    """Width and height, from the longer of each two opposite sides."""
    sides = np.linalg.norm(np.roll(corners, -1, 0) - corners, axis=1)
    return sides.reshape(2, 2).max(0).round().clip(min=1).astype(int)


def _reduced_around(photo: Image.Image, corners: np.ndarray, factor: int) -> tuple[Image.Image, np.ndarray]:
    """The part of the photograph that holds the corners, smaller by a whole factor, and their places on it."""
    margin = FILTER_REACH * factor
    start, end = (
        np.clip(edge, 0, photo.size).astype(int) for edge in (corners.min(0) - margin, corners.max(0) + margin)
    )
    return photo.reduce(factor, (*start.tolist(), *end.tolist())), (corners - start) / factor


def straighten(photo: Image.Image, corners: np.ndarray, input_size: tuple[int, int]) -> Image.Image:
    """The quadrilateral as an upright rectangle, with its perspective undone. A large one shrinks, to save time."""
    # What lies beyond the photograph's edge gets the colour of the box's first corner, which is seldom ink.
    fill = photo.getpixel(np.clip(corners[0], 0, np.subtract(photo.size, 1)).astype(int).tolist())
    if (factor := int((np.sort(_size_of(corners)) // np.sort(input_size)).min()) // OVERSAMPLING) > 1:
        photo, corners = _reduced_around(photo, corners, factor)
    width, height = _size_of(corners).tolist()
    # Pillow wants the map from the rectangle to the photograph: x' = (ax + by + c) / (gx + hy + 1), and so for y'.
    equations = []
    for (x, y), (u, v) in zip([(0, 0), (width, 0), (width, height), (0, height)], corners, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    coefficients = np.linalg.solve(equations, corners.flatten()).tolist()
    return photo.transform(
        (width, height), Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BICUBIC, fillcolor=fill
    )


def reading_order(boxes: list[np.ndarray]) -> list[np.ndarray]:
    """Row by row from the top, each from the left. Rows follow the text's own tilt."""
    if not boxes:
        return []
    along = sum(box[1] - box[0] + box[2] - box[3] for box in boxes)  # long boxes count the most
    cosine, sine = along / np.linalg.norm(along)
    levelled = [box @ np.array([[cosine, -sine], [sine, cosine]]) for box in boxes]
    rows: list[list[int]] = []
    for index in sorted(range(len(boxes)), key=lambda i: levelled[i][:, 1].mean()):
        first, box = levelled[rows[-1][0]] if rows else None, levelled[index]
        if first is None or box[:, 1].mean() - first[:, 1].mean() > min(np.ptp(first[:, 1]), np.ptp(box[:, 1])) / 2:
            rows.append([])
        rows[-1].append(index)
    return [boxes[index] for row in rows for index in sorted(row, key=lambda i: levelled[i][:, 0].min())]
