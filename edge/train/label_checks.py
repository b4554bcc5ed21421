"""Make labels fit a model's alphabet, say what that lost, and notice labels that belong to other images."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

from edge import metrics
from edge.data.samples import Sample
from edge.errors import InputError
from edge.models.pipeline import Pipeline
from edge.read.crops import read_crops
from edge.runtimes import open_model
from edge.train.synthesis.texts import in_alphabet
from edge.ui.terminal import say

MAX_WINDOWS, MAX_CHARACTERS_A_WINDOW = 16, 20
MAX_UNSPELLABLE_SHARE = 0.25
SURE_CONFIDENCE = 0.7
MIN_SURE_PROBES, MAX_CHANCE_MATCHES = 4, 0.03


class Labelling(IntEnum):
    """How far a set's labels can be trusted."""

    EXACT = 0
    CASELESS = 1  # not their case
    LOOSE = 2  # nor their punctuation and spaces

    def fold(self, text: str) -> str:
        """What is left to compare."""
        return (text, text.lower(), metrics.normalized(text))[self]

    def is_exact(self, text: str, label: str, alphabet: str) -> bool:
        """As far as the alphabet and the set allow."""
        return self.fold(text) == self.fold(metrics.expected_text(label, alphabet))


@dataclass
class LabelFitter:
    alphabet: str
    labels: int = 0
    dropped_signs: Counter[str] = field(default_factory=Counter)  # how many labels lost each
    unknown_letters: Counter[str] = field(default_factory=Counter)
    unused: Counter[str] = field(default_factory=Counter)  # by reason
    recased: int = 0

    def fit(self, label: str | None, windows: int) -> str:
        """The text to train on, which is empty where the label cannot be used."""
        self.labels += 1
        lacking = {character for character in label or "" if not in_alphabet(character, self.alphabet)}
        text = " ".join(in_alphabet(label or "", self.alphabet).split())
        if letters := set(filter(str.isalnum, lacking)):
            self.unknown_letters.update(letters)
            self.unused["have letters outside the alphabet"] += 1
        elif windows > MAX_WINDOWS:
            self.unused[f"belong to lines of over {MAX_WINDOWS} windows"] += 1
        elif len(text) > MAX_CHARACTERS_A_WINDOW * windows:
            self.unused["are too long for the width of their image"] += 1
        elif not text:
            self.unused["are missing or empty"] += 1
        else:
            self.dropped_signs.update(lacking)
            self.recased += not set(text) <= set(label or "")
            return text
        return ""

    def report(self, alphabet_was_given: bool) -> None:
        letters = "".join(sorted(self.unknown_letters))[:40]
        remedy = "Add them to --alphabet." if alphabet_was_given else "Give an --alphabet that has them."
        if self.unused["have letters outside the alphabet"] > MAX_UNSPELLABLE_SHARE * self.labels:
            raise InputError(f"the labels use characters that the alphabet lacks ({letters}). {remedy}")
        for reason, count in (+self.unused).items():
            which = f" ({letters})" if "letters" in reason else ""
            say(f"{count} of {self.labels} labels {reason}{which}. Their images do not train the recognizer.")
        if self.dropped_signs:
            counts = ", ".join(f"{sign!r} from {count}" for sign, count in self.dropped_signs.most_common(20))
            say(f"Dropped from labels, since the alphabet lacks them: {counts}. {remedy}")
        if self.recased:
            say(f"{self.recased} of {self.labels} labels were put in the case that the alphabet has.")


def refuse_foreign_labels(model: Pipeline, probes: list[Sample]) -> None:
    """A model that is sure of the images, yet reads none of their labels, has been given the wrong labels."""
    alphabet = model.alphabet
    probes = [
        sample
        for sample in probes
        if sample.label and all(in_alphabet(character, alphabet) for character in filter(str.isalnum, sample.label))
    ]
    if len(probes) < MIN_SURE_PROBES:
        return
    readings = [crop.reading for crop in read_crops(open_model(model), probes)]
    sure = [index for index, (text, confidence) in enumerate(readings) if text and confidence > SURE_CONFIDENCE]
    matches = sum(
        metrics.is_correct(text, s.label or "", alphabet) for (text, _), s in zip(readings, probes, strict=True)
    )
    if len(sure) >= max(MIN_SURE_PROBES, len(probes) / 2) and matches <= MAX_CHANCE_MATCHES * len(probes):
        example, reading = probes[sure[0]], readings[sure[0]]
        raise InputError(
            f"the starting model reads these images with confidence, but matches {matches} of {len(probes)} labels: "
            f"{example.name} reads {reading.text!r} and is labelled {example.label!r}. Check the label file's columns "
            "and order, or give --trust-labels if it is right."
        )
