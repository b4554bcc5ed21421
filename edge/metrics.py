"""The papers' measures."""

import math
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np


def normalized(text: str) -> str:
    """What the protocol compares: lower case, letters and digits only. Letters of other scripts count too."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", text).lower()))


def comparable(text: str, alphabet: str) -> str:
    """`normalized`, less the non-ASCII letters where the alphabet has none: the papers drop those as well."""
    text = normalized(text)
    return "".join(filter(str.isascii, text)) if alphabet.isascii() else text


def is_correct(text: str, label: str, alphabet: str) -> bool:
    """A label in a script that the alphabet lacks is never read rightly, not even by reading nothing."""
    return comparable(text, alphabet) == (comparable(label, alphabet) or normalized(label))


def is_exact(text: str, label: str) -> bool:
    """Right with case and punctuation as well. Spaces do not count."""
    return text.replace(" ", "") == label.replace(" ", "")


def as_in_alphabet(character: str, alphabet: str) -> str:
    """The character, or its other case if the alphabet has only that, or else nothing."""
    return next(
        (form for form in (character, character.lower(), character.upper()) if len(form) == 1 and form in alphabet), ""
    )


def expected_text(label: str, alphabet: str) -> str:
    """The exact reading of `label` by a model with this alphabet: the label itself, wherever it can be spelt.

    Otherwise a letter takes the case that the alphabet has, and the signs and spaces that it lacks are dropped. A
    letter that it lacks stays, so that no reading is right.
    """
    label = unicodedata.normalize("NFC", label)
    return "".join(as_in_alphabet(c, alphabet) or c * c.isalnum() for c in label) or label


def edit_distance(text: str, label: str) -> int:
    """How many characters must be inserted, deleted or replaced. Each row of the usual table is one NumPy step."""
    characters, places = np.array(list(map(ord, label))), np.arange(len(label) + 1)
    distances = places
    for row, character in enumerate(map(ord, text), 1):
        without_insertions = np.minimum(distances[1:] + 1, distances[:-1] + (characters != character))
        distances = np.minimum.accumulate(np.append(row, without_insertions) - places) + places
    return int(distances[-1])


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The expected calibration error: how far confidence lies from accuracy, on average, in ten bins of equal width."""
    known = np.nan_to_num(confidences)
    bins = np.minimum(10 * known, 9).astype(int)
    return float(np.abs(np.bincount(bins, known - np.array(right))).sum() / len(known))


def psnr_db(mean_squared_error: float) -> float:
    return -10 * math.log10(mean_squared_error) if mean_squared_error else math.inf


@cache
def _window(length: int) -> np.ndarray:
    """An 11-tap Gaussian of sigma 1.5 along one axis, with zero padding, as a matrix."""
    offsets = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
    taps = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
    return (np.exp(-(offsets**2) / 4.5) * (offsets <= 5) / taps.sum()).astype(np.float32)


def ssim(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The SSIM of each pair of N x C x H x W images, borders included."""

    def local_mean(image: np.ndarray) -> np.ndarray:
        return _window(image.shape[2]) @ image @ _window(image.shape[3])

    mean_a, mean_b = local_mean(first), local_mean(second)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    covariance, variances = local_mean(first * second) - product, local_mean(first**2 + second**2) - squares
    c1, c2 = 0.01**2, 0.03**2
    return ((2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))).mean((1, 2, 3))
