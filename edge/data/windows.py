"""A line of any length, through a model of one size: overlapping windows whose outputs are joined."""

from typing import Any

import numpy as np

from edge.contract import LINE_SCALE, LR_SIZE, WINDOW_MARGIN_STEPS, WINDOW_STRIDE

MAX_ASPECT = 500  # about 700 characters


def window_count(aspect: float) -> int:
    """How many windows come nearest to holding a crop of this width over height."""
    width = LINE_SCALE * LR_SIZE[0] * aspect
    return max(1, 1 + int(np.floor((width - LR_SIZE[1]) / WINDOW_STRIDE + 0.5)))


def line_width(windows: Any) -> Any:
    """In the model's input pixels, for a number of windows or a tensor of such numbers."""
    return LR_SIZE[1] + WINDOW_STRIDE * (windows - 1)


def cut_windows(line: np.ndarray) -> np.ndarray:
    """3 x H x W -> N x 3 x H x 4H, for a line at the input's size or enlarged."""
    zoom = line.shape[1] // LR_SIZE[0]
    width = zoom * LR_SIZE[1]
    starts = range(0, line.shape[2] - width + 1, zoom * WINDOW_STRIDE)
    return np.stack([line[:, :, start : start + width] for start in starts])


def kept_steps(windows: int, steps: int) -> np.ndarray:
    """Which of a line's windows x steps to keep. Near a cut, the neighbouring window has the better view."""
    kept = np.ones((windows, steps), bool)
    kept[1:, :WINDOW_MARGIN_STEPS] = kept[:-1, steps - WINDOW_MARGIN_STEPS :] = False
    return kept


def join_logits(logits: Any) -> Any:
    """A line's N x T x C logits, in NumPy or torch -> one sequence of steps."""
    return logits[kept_steps(*logits.shape[:2])]


def join_images(windows: np.ndarray) -> np.ndarray:
    """The inverse of `cut_windows`. Each overlap is split down its middle."""
    margin = (LR_SIZE[1] - WINDOW_STRIDE) * windows.shape[2] // LR_SIZE[0]
    parts = list(windows)
    parts[1:] = [part[:, :, margin // 2 :] for part in parts[1:]]
    parts[:-1] = [part[:, :, : -(margin - margin // 2)] for part in parts[:-1]]
    return np.concatenate(parts, 2)
