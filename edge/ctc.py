"""Greedy CTC decoding, as an app does it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from edge.errors import InputError


class Reading(NamedTuple):
    text: str
    confidence: float


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def best_path(logits: np.ndarray) -> np.ndarray:
    """The classes that T x C logits spell: take each step's best, merge repeats, drop blanks (class 0)."""
    best = logits.argmax(-1)
    return best[(best != 0) & (np.diff(best, prepend=0) != 0)]


def spell(classes: np.ndarray, alphabet: Sequence[str]) -> str:
    return "".join(alphabet[index - 1] for index in classes)


def text_probabilities(logits: np.ndarray, texts: Sequence[np.ndarray]) -> np.ndarray:
    """For N x T x C logits, each text's probability summed over all the paths that spell it: CTC's forward pass."""
    lengths = np.array([len(text) for text in texts])
    states = np.zeros((len(texts), 2 * lengths.max() + 1), int)  # a blank before, between and after the characters
    for row, text in zip(states, texts, strict=True):
        row[1 : 2 * len(text) : 2] = text
    may_skip_blank = (states[:, 2:] != 0) & (states[:, 2:] != states[:, :-2])
    probabilities, rows = softmax(logits.astype(float)), np.arange(len(texts))
    reached = np.zeros(states.shape)
    reached[:, 0] = 1
    for step in range(logits.shape[1]):
        arriving = reached.copy()
        arriving[:, 1:] += reached[:, :-1]
        arriving[:, 2:] += reached[:, :-2] * may_skip_blank
        reached = arriving * probabilities[rows[:, None], step, states]
    return reached[rows, 2 * lengths] + reached[rows, 2 * lengths - 1] * (lengths > 0)


def decode(sequences: Sequence[np.ndarray] | np.ndarray, alphabet: Sequence[str]) -> list[Reading]:
    """Read each of some T x C logits, which may differ in T. The confidence is the probability of that text."""
    texts, confidences = [best_path(logits) for logits in sequences], np.zeros(len(sequences))
    for steps in {len(logits) for logits in sequences}:
        group = [index for index, logits in enumerate(sequences) if len(logits) == steps]
        confidences[group] = text_probabilities(np.stack([sequences[i] for i in group]), [texts[i] for i in group])
    return [
        Reading(spell(text, alphabet), min(float(confidence), 1))
        for text, confidence in zip(texts, confidences, strict=True)
    ]


def check_allowed(allow: str | None, alphabet: str) -> None:
    if allow is not None and not set(allow) & set(alphabet + alphabet.swapcase()):
        raise InputError(f"the model reads none of the allowed characters {allow!r}. Its alphabet is {alphabet[:200]}")


@cache
def _allowed_classes(alphabet: str, allow: str) -> np.ndarray:
    """For each class, the one that gets its probability, or -1 for none."""

    def heir(character: str) -> int:
        if character in allow:
            return alphabet.index(character) + 1
        if character.swapcase() in set(allow):  # where the model has only this case, it reads that
            return alphabet.index(character.swapcase() if character.swapcase() in alphabet else character) + 1
        # A stray sign is dropped; a letter gives way to its likeliest allowed twin, such as O to 0.
        return -1 if character.isalnum() else 0

    return np.array([0, *map(heir, alphabet)])


def restrict(logits: np.ndarray, alphabet: str, allow: str) -> np.ndarray:
    """T x C logits in which only the blank and the allowed characters can win."""
    heirs = _allowed_classes(alphabet, allow)
    restricted = np.full(logits.shape, -np.inf)
    np.logaddexp.at(restricted.T, heirs[heirs >= 0], logits.T[heirs >= 0])
    return restricted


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
