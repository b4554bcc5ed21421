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


def text_margin(logits: np.ndarray) -> np.ndarray:
    """For each of N x T x C logits, the least that one logit would have to rise to change the text.

    It is the margin of the weakest step, so a long text is as sure as a short one whose characters are as clear.
    """
    padded = np.pad(logits.argmax(-1), ((0, 0), (1, 1)))[..., None]
    before, best, after = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]

    def spelling(middle: np.ndarray) -> np.ndarray:
        """What a step adds between its neighbours: a character of its own, a blank between twins, or nothing (0)."""
        twins = (before == after) & (before != 0)
        is_own_character = (middle != 0) & (middle != before) & (middle != after)
        return np.where(is_own_character, middle, np.where(twins & (middle == 0), -1, 0))

    changes_text = spelling(np.arange(logits.shape[-1])) != spelling(best)
    return (logits.max(-1) - np.where(changes_text, logits, -np.inf).max(-1)).min(1)
