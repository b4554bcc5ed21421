"""How far a model's outputs lie from the server's, sample by sample. The gate judges these figures."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from edge import ctc, metrics
from edge.contract import Geometry, Outputs
from edge.data.samples import Sample, per_sample, stack_images
from edge.data.windows import join_images, join_logits

# The server is sure of a text when, at every step, each class that would change it is this far behind in logits.
SURE_MARGIN = 1.0
WORST_KEPT = 6

Batches = Iterable[tuple[list[Sample], Outputs]]


class ShapeMismatch(Exception):
    pass


@dataclass(frozen=True, slots=True)
class SampleErrors:
    name: str
    has_sr: bool
    sr_peak: float  # the server's largest value
    sr_max_error: float
    sr_squared_error: float
    logit_squared_error: float
    logit_variance: float  # the server's
    is_sure: bool
    same_text: bool
    server_exact: bool | None  # None without a label
    exact: bool | None


@dataclass(frozen=True)
class Example:
    """One sample's pictures and texts, for a person to look at."""

    sample: Sample
    server_sr: np.ndarray
    sr: np.ndarray
    server_text: str
    text: str
    badness: tuple[float, float]  # how sure the server was of a text that changed, then the error


@dataclass(frozen=True)
class Errors:
    """The figures of a whole set of samples."""

    sr_max_error: float | None  # None for a recognizer alone
    sr_psnr_db: float | None
    logit_error: float  # root mean square, as a share of the spread of the server's logits
    agreement: float  # the share of texts that are the server's
    sure_samples: int
    changed_sure_texts: int
    labelled_samples: int
    server_accuracy: float | None  # exact text
    accuracy: float | None
    accuracy_noise: float  # two standard errors of the difference between those two

    @classmethod
    def of(cls, rows: list[SampleErrors]) -> Errors:
        labelled = [row for row in rows if row.exact is not None]
        peak = max(1.0, *(row.sr_peak for row in rows))  # an untrained network's image may lie far outside [0, 1]
        variance = max(sum(row.logit_variance for row in rows), 1e-30)
        discordant = sum(row.exact != row.server_exact for row in labelled)
        squared_error, has_sr = sum(row.sr_squared_error for row in rows) / len(rows), rows[0].has_sr
        return cls(
            sr_max_error=float(np.max([row.sr_max_error for row in rows])) / peak if has_sr else None,
            sr_psnr_db=metrics.psnr_db(squared_error / peak**2) if has_sr else None,
            logit_error=math.sqrt(sum(row.logit_squared_error for row in rows) / variance),
            agreement=sum(row.same_text for row in rows) / len(rows),
            sure_samples=sum(row.is_sure for row in rows),
            changed_sure_texts=sum(row.is_sure and not row.same_text for row in rows),
            labelled_samples=len(labelled),
            server_accuracy=sum(bool(row.server_exact) for row in labelled) / len(labelled) if labelled else None,
            accuracy=sum(bool(row.exact) for row in labelled) / len(labelled) if labelled else None,
            accuracy_noise=2 * math.sqrt(discordant) / max(len(labelled), 1),
        )


def is_sure(window_logits: np.ndarray, geometry: Geometry) -> bool:
    """Whether a small error could not change a sample's text. An empty text is no evidence of reading."""
    logits = join_logits(window_logits, geometry)
    return bool(ctc.text_margin(logits[None])[0] >= SURE_MARGIN and logits.argmax(-1).any())


def _centred(logits: np.ndarray) -> np.ndarray:
    """Adding a number to all of a step's logits changes no probability, so it is no error."""
    return logits - logits.mean(-1, keepdims=True)


def _compare_sample(sample: Sample, server: Outputs, model: Outputs, alphabet: str) -> tuple[SampleErrors, Example]:
    """The outputs are those of the sample's windows. The texts are read from them joined, as an app reads them."""
    geometry = sample.geometry
    server_logits, logits = (_centred(join_logits(outputs.logits, geometry)) for outputs in (server, model))
    server_text, text = (ctc.spell(ctc.best_path(line), alphabet) for line in (server_logits, logits))
    expected = None if sample.label is None else metrics.expected_text(sample.label, alphabet)
    sr_error = np.abs(model.sr - server.sr)
    row = SampleErrors(
        name=sample.name,
        has_sr=geometry.has_sr,
        sr_peak=float(np.abs(server.sr).max(initial=0)),
        sr_max_error=float(sr_error.max(initial=0)),
        sr_squared_error=float(np.square(sr_error).sum(dtype=float)) / max(sr_error.size, 1),
        logit_squared_error=float(np.square(logits - server_logits).mean(dtype=float)),
        logit_variance=float(np.square(server_logits).mean(dtype=float)),
        is_sure=is_sure(server.logits, geometry),
        same_text=text == server_text,
        server_exact=None if expected is None else server_text == expected,
        exact=None if expected is None else text == expected,
    )
    broken_margin = 0 if row.same_text else float(ctc.text_margin(server_logits[None])[0])
    badness = (
        broken_margin,
        float(np.nan_to_num(row.sr_squared_error if row.has_sr else row.logit_squared_error, nan=np.inf)),
    )
    pictures = join_images(server.sr, geometry), join_images(model.sr, geometry)
    return row, Example(sample, *pictures, server_text, text, badness)


@np.errstate(all="ignore")  # NaN is a finding here, not a warning
def compare(
    batches: Batches, alphabet: str, run: Callable[[np.ndarray], Outputs]
) -> tuple[list[SampleErrors], list[Example]]:
    """Run the samples of the server's batches. Returns each one's errors, and the worst few in full."""
    rows: list[SampleErrors] = []
    worst: list[Example] = []
    for samples, server in batches:
        model = run(stack_images(samples))
        if model.logits.shape != server.logits.shape:
            raise ShapeMismatch(f"logits of {model.logits.shape[1:]}, not {server.logits.shape[1:]}")
        for sample, wanted, got in zip(samples, per_sample(samples, server), per_sample(samples, model), strict=True):
            row, example = _compare_sample(sample, wanted, got, alphabet)
            rows.append(row)
            worst.append(example)
        worst = sorted(worst, key=lambda example: example.badness, reverse=True)[:WORST_KEPT]
    return rows, worst
