"""Word accuracy, PSNR and SSIM by the papers' protocol."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from rich.table import Table

from edge import metrics
from edge.data.images import to_float
from edge.data.samples import Entry, Sample, load_samples
from edge.errors import InputError
from edge.read.crops import read_crops
from edge.runtimes import Runtime
from edge.ui.terminal import cell, track


@dataclass(frozen=True)
class Scores:
    """None stands where the data has no labels or no HR images."""

    samples: int
    labelled_samples: int
    accuracy: float | None
    exact_accuracy: float | None  # with case and punctuation
    psnr: float | None
    ssim: float | None


@dataclass(frozen=True)
class Evaluation:
    engine: str
    splits: dict[str, Scores]
    average: Scores
    unreadable: list[str]

    def table(self) -> Table:
        table = Table(
            "split", "samples", "labelled", "accuracy", "with case, punctuation", "PSNR dB", "SSIM", caption=self.engine
        )
        for name, s in [*self.splits.items(), ("average", self.average)]:
            figures = cell(s.accuracy, ".2%"), cell(s.exact_accuracy, ".2%"), cell(s.psnr, ".2f"), cell(s.ssim, ".4f")
            table.add_row(name, str(s.samples), str(s.labelled_samples), *figures)
        return table


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def score(runtime: Runtime, samples: Iterable[Sample]) -> Scores:
    count, alphabet = 0, runtime.metadata.alphabet
    correct: list[bool] = []
    exact: list[bool] = []
    errors: list[float] = []
    similarities: list[float] = []
    for sample, (text, _), sr in read_crops(runtime, samples):
        count += 1
        if sample.label is not None:
            correct.append(metrics.is_correct(text, sample.label, alphabet))
            exact.append(metrics.is_exact(text, sample.label))
        if sample.hr is not None:
            hr = to_float(sample.hr)
            errors.append(float(np.square(sr - hr).mean(dtype=float)))
            similarities.append(float(metrics.ssim(sr[None], hr[None])[0]))
    # The error is pooled over the split before the logarithm, so that PSNR does not depend on a batch size.
    psnr = metrics.psnr_db(float(np.mean(errors))) if errors else None
    return Scores(count, len(correct), _mean(correct), _mean(exact), psnr, _mean(similarities))


def average(scores: Sequence[Scores]) -> Scores:
    """Weighted by the splits' sizes, as the papers' averages are."""

    def weighted(field: str, count: str) -> float | None:
        known = [
            (getattr(split, field), getattr(split, count)) for split in scores if getattr(split, field) is not None
        ]
        return sum(value * size for value, size in known) / sum(size for _, size in known) if known else None

    return Scores(
        sum(split.samples for split in scores),
        sum(split.labelled_samples for split in scores),
        *(weighted(field, "labelled_samples") for field in ("accuracy", "exact_accuracy")),
        *(weighted(field, "samples") for field in ("psnr", "ssim")),
    )


def evaluate(runtime: Runtime, splits: dict[str, Sequence[Entry]]) -> Evaluation:
    if all(entry.label is None and entry.hr is None for entries in splits.values() for entry in entries):
        raise InputError(
            "the data has no labels and no HR images to score against. Add a label file, or use edge.read."
        )
    unreadable: list[str] = []
    scores = {name: score(runtime, load_samples(track(entries, name), unreadable)) for name, entries in splits.items()}
    return Evaluation(runtime.engine, scores, average(list(scores.values())), unreadable)
