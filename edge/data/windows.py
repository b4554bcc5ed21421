"""A line of any length, through a model of one size: overlapping windows whose outputs are joined."""

import math
from typing import Any

import numpy as np

from edge.contract import OUR_GEOMETRY, Geometry

MAX_ASPECT = 500  # about 700 characters
MARGIN_SHARE = 0.115  # of a window's steps, dropped on each side of a cut
MIN_WINDOW_ASPECT = 5  # a line is narrowed until a window holds this much of it, so that most words need only one


def geometry_for(input_size: tuple[int, int], sr_size: tuple[int, int], steps: int) -> Geometry:
    """For any model that gives `steps` evenly spaced steps. For the sizes of ours, it is our geometry."""
    (height, width), margin = input_size, round(MARGIN_SHARE * steps)
    # Convolutions' padding often adds a step, so that the first and the last lie on the image's edges.
    intervals = steps - 1 if steps > 1 and width % steps else steps
    stride = min(width, round(width * (steps - 2 * margin) / intervals))
    line_scale = min(OUR_GEOMETRY.line_scale, round(width / height / MIN_WINDOW_ASPECT, 3))
    return Geometry(input_size, sr_size, stride, margin, line_scale)


def window_count(aspect: float, geometry: Geometry = OUR_GEOMETRY) -> int:
    """How many windows come nearest to holding a crop of this width over height."""
    height, width = geometry.input_size
    return max(1, 1 + math.floor((geometry.line_scale * height * aspect - width) / geometry.stride + 0.5))


def line_width(windows: Any, geometry: Geometry = OUR_GEOMETRY) -> Any:
    """In the model's input pixels, for a number of windows or a tensor of such numbers."""
    return geometry.input_size[1] + geometry.stride * (windows - 1)


def cut_windows(line: np.ndarray, geometry: Geometry = OUR_GEOMETRY) -> np.ndarray:
    """3 x H x W -> a window a row, for a line at the input's size or enlarged."""
    zoom = line.shape[1] // geometry.input_size[0]
    width = zoom * geometry.input_size[1]
    starts = range(0, line.shape[2] - width + 1, zoom * geometry.stride)
    return np.stack([line[:, :, start : start + width] for start in starts])


def join_logits(logits: Any, geometry: Geometry = OUR_GEOMETRY) -> Any:
    """A line's N x T x C logits, in NumPy or torch -> one sequence. Near a cut, the next window has the better view."""
    kept, margin = np.ones(logits.shape[:2], bool), geometry.margin_steps
    kept[1:, :margin] = kept[:-1, logits.shape[1] - margin :] = False
    return logits[kept]


def join_images(windows: np.ndarray, geometry: Geometry = OUR_GEOMETRY) -> np.ndarray:
    """The inverse of `cut_windows`. Each overlap is split down its middle."""
    width, input_width = windows.shape[3], geometry.input_size[1]
    overlap = (input_width - geometry.stride) * width // input_width
    parts = list(windows)
    parts[1:] = [part[:, :, overlap // 2 :] for part in parts[1:]]
    parts[:-1] = [part[:, :, : part.shape[2] - (overlap - overlap // 2)] for part in parts[:-1]]
    return np.concatenate(parts, 2)
