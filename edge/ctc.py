"""Greedy CTC decoding, as an app does it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Reading(NamedTuple):
    text: str
    confidence: float


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def decode(logits: np.ndarray, alphabet: Sequence[str]) -> list[Reading]:
    """Read N x T x C logits: take each step's best class, merge repeats, drop blanks (class 0).

    The confidence is the probability of that best path: the product of every step's largest softmax value.
    """
    best = logits.argmax(-1)
    kept = (best != 0) & (np.diff(best, axis=1, prepend=0) != 0)
    confidences = softmax(logits).max(-1).prod(-1)
    return [
        Reading("".join(alphabet[index - 1] for index in steps[keep]), float(confidence))
        for steps, keep, confidence in zip(best, kept, confidences, strict=True)
    ]
