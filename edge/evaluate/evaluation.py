"""Word accuracy, PSNR and SSIM by the papers' protocol."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from rich.table import Table

from edge import metrics
from edge.data.images import to_float
from edge.data.samples import Entry, Sample, load_samples
from edge.errors import InputError
from edge.read.crops import read_crops
from edge.runtimes import Runtime
from edge.ui.terminal import cell, track


@dataclass(frozen=True, slots=True)
class SampleResult:
    """None stands where the sample has no label, or no HR image."""

    name: str
    text: str
    confidence: float
    label: str | None
    correct: bool | None  # its letters and digits, whatever their case: the papers' measure
    edits: int | None  # that would turn the text into the label
    squared_error: float | None
    ssim: float | None


@dataclass(frozen=True)
class Scores:
    """None stands where the data has no labels or no HR images."""

    samples: int
    labelled_samples: int
    accuracy: float | None
    exact_accuracy: float | None  # with case and punctuation
    exact_with_spaces: float | None
    character_error_rate: float | None  # edits over the labels' length, with case, punctuation and spaces
    calibration_error: float | None  # of the confidence, as the chance of `exact_accuracy`
    psnr: float | None
    ssim: float | None

    @classmethod
    def of(cls, results: Sequence[SampleResult]) -> Scores:
        labelled = [result for result in results if result.label is not None]
        exact = [metrics.is_exact(result.text, result.label or "") for result in labelled]
        characters = sum(len(result.label or "") for result in labelled)
        # The error is pooled before the logarithm, so that PSNR does not depend on a batch size.
        squared_error = _mean([result.squared_error for result in results])
        return cls(
            samples=len(results),
            labelled_samples=len(labelled),
            accuracy=_mean([result.correct for result in labelled]),
            exact_accuracy=_mean(exact),
            exact_with_spaces=_mean([result.text == result.label for result in labelled]),
            character_error_rate=sum(result.edits or 0 for result in labelled) / characters if characters else None,
            calibration_error=metrics.calibration_error([row.confidence for row in labelled], exact) if exact else None,
            psnr=None if squared_error is None else metrics.psnr_db(squared_error),
            ssim=_mean([result.ssim for result in results]),
        )


@dataclass(frozen=True)
class Evaluation:
    engine: str
    splits: dict[str, Scores]
    average: Scores
    results: dict[str, list[SampleResult]]  # by split
    unreadable: list[str]

    def table(self) -> Table:
        columns = {
            "samples": ("samples", "d"),
            "labelled_samples": ("labelled", "d"),
            "accuracy": ("accuracy", ".2%"),
            "exact_accuracy": ("with case, signs", ".2%"),
            "exact_with_spaces": ("and spaces", ".2%"),
            "character_error_rate": ("CER", ".2%"),
            "psnr": ("PSNR dB", ".2f"),
            "ssim": ("SSIM", ".4f"),
        }
        table = Table("split", *(title for title, _ in columns.values()), caption=self.engine)
        for name, scores in [*self.splits.items(), ("average", self.average)]:
            table.add_row(name, *(cell(getattr(scores, field), form) for field, (_, form) in columns.items()))
        return table


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def read_samples(runtime: Runtime, samples: Iterable[Sample]) -> list[SampleResult]:
    results = []
    for sample, (text, confidence), sr in read_crops(runtime, samples):
        correct = edits = squared_error = ssim = None
        if sample.label is not None:
            correct = metrics.is_correct(text, sample.label, runtime.metadata.alphabet)
            edits = 0 if text == sample.label else metrics.edit_distance(text, sample.label)
        if sample.hr is not None and sr.size:
            hr = to_float(sample.hr)
            squared_error = float(np.square(sr - hr).mean(dtype=float))
            ssim = float(metrics.ssim(sr[None], hr[None])[0])
        results.append(SampleResult(sample.name, text, confidence, sample.label, correct, edits, squared_error, ssim))
    return results


def average(splits: Iterable[list[SampleResult]]) -> Scores:
    """Of all the samples together, but for PSNR: the papers average the splits' decibels, weighted by their sizes."""
    splits = list(splits)
    paired = [pairs for split in splits if (pairs := [row for row in split if row.squared_error is not None])]
    decibels = [Scores.of(pairs).psnr or 0 for pairs in paired]
    psnr = float(np.average(decibels, weights=list(map(len, paired)))) if paired else None
    return replace(Scores.of([row for split in splits for row in split]), psnr=psnr)


def evaluate(runtime: Runtime, splits: dict[str, Sequence[Entry]]) -> Evaluation:
    if all(entry.label is None and entry.hr is None for entries in splits.values() for entry in entries):
        raise InputError(
            "the data has no labels and no HR images to score against. Add a label file, or use edge.read."
        )
    unreadable: list[str] = []
    results = {
        name: read_samples(runtime, load_samples(track(entries, name), unreadable, runtime.metadata.geometry))
        for name, entries in splits.items()
    }
    scores = {name: Scores.of(rows) for name, rows in results.items()}
    return Evaluation(runtime.engine, scores, average(results.values()), results, unreadable)
