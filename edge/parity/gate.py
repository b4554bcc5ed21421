"""The parity gate: is there evidence that a model computes what the server computes? It knows no runtime."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edge.contract import Metadata, Outputs
from edge.data.samples import per_sample
from edge.parity.comparison import Errors, Example, SampleErrors, ShapeMismatch, compare, is_sure
from edge.parity.reference import Provenance, Reference

Outcome = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Tolerance:
    sr_max_error: float
    sr_psnr_db: float
    sure_logit_error: float
    unsure_logit_error: float  # the same rounding moves the logits further where the server is unsure
    changed_sure_share: float
    accuracy_lost: float
    min_sure_samples: int = 0  # in float the logits' limit is so tight that unsure samples are evidence too


# docs/parity.md gives the measurements that these rest on.
TOLERANCES = {
    "fp32": Tolerance(1e-4, 90, 5e-4, 5e-4, changed_sure_share=0, accuracy_lost=0.001),
    "fp16": Tolerance(0.05, 50, 0.01, 0.017, changed_sure_share=0.005, accuracy_lost=0.005),
    "int8": Tolerance(0.2, 36, 0.065, 0.11, changed_sure_share=0.02, accuracy_lost=0.005, min_sure_samples=20),
}
MIN_SAMPLES = 32
# With too little evidence a correct file can miss a limit by chance, but never by this factor.
GROSS_EXCESS = 3


@dataclass
class Criterion:
    """A figure, and the limit that was applied to it."""

    name: str
    value: float
    bound: Literal["at most", "at least"]
    limit: float
    form: str = field(repr=False)  # the format of both numbers
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        self.passed = self.value <= self.limit if self.bound == "at most" else self.value >= self.limit

    @property
    def share_of_limit(self) -> float:
        """Over 1 where the limit is missed."""
        if self.name.endswith("dB"):
            return 10 ** ((self.limit - self.value) / 20)
        used, allowed = (self.value, self.limit) if self.bound == "at most" else (self.limit, self.value)
        return used / max(allowed, 1e-30)

    def __str__(self) -> str:
        return f"{self.name} {self.value:{self.form}}, where the limit is {self.bound} {self.limit:{self.form}}"


@dataclass
class Verdict:
    failures: list[str] = field(default_factory=list)
    missing_evidence: list[str] = field(default_factory=list)  # each says what to give
    criteria: list[Criterion] = field(default_factory=list)
    samples: int = 0
    left_out: int = 0  # samples that calibrated the model, or that repeat another
    errors: Errors | None = None
    reference: Provenance | None = None
    error_share: float = field(default=math.inf, repr=False)  # the largest of the SR and logit errors, over its limit
    rows: list[SampleErrors] = field(default_factory=list, repr=False)
    worst: list[Example] = field(default_factory=list, repr=False)
    outcome: Outcome = field(init=False)
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        has_evidence = self.errors is not None and not self.missing_evidence
        self.outcome = "failed" if self.failures else "passed" if has_evidence else "inconclusive"
        self.passed = self.outcome == "passed"

    def basis(self) -> str:
        if self.reference is None:
            return "no samples"
        server = f"{self.reference.server}, in {self.reference.device}"
        left_out = f"; {self.left_out} more are left out, as they calibrated it or repeat another" * bool(self.left_out)
        return f"{self.samples} samples ({self.reference.data}), against {server}{left_out}"


def weigh_evidence(reference: Reference, metadata: Metadata, min_accuracy: float | None = None) -> Verdict:
    """What the server's side alone can tell: whether these samples could prove anything about this model."""
    samples = sure = labelled = 0
    for batch, server in reference.without(metadata.calibration.split()).batches():
        samples += len(batch)
        sure += sum(is_sure(outputs.logits, metadata.geometry) for outputs in per_sample(batch, server))
        labelled += sum(sample.label is not None for sample in batch)
    wanted = [(Criterion("samples", samples, "at least", MIN_SAMPLES, "d"), "Give more images as --data or --samples")]
    if min_sure := TOLERANCES[metadata.precision].min_sure_samples:
        criterion = Criterion("samples that the server is sure of", sure, "at least", min_sure, "d")
        wanted.append((criterion, "Give images that the model reads well as --data"))
    if min_accuracy is not None:
        criterion = Criterion("labelled samples", labelled, "at least", MIN_SAMPLES, "d")
        wanted.append((criterion, "Give labelled images as --data, since --min-accuracy needs them"))
    return Verdict(
        missing_evidence=[f"too few {criterion}. {remedy}" for criterion, remedy in wanted if not criterion.passed],
        criteria=[criterion for criterion, _ in wanted],
        samples=samples,
        left_out=sum(len(batch) for batch, _ in reference.batches()) - samples,
        reference=reference.provenance,
    )


def numeric_criteria(errors: Errors, samples: int, tolerance: Tolerance) -> list[Criterion]:
    sure = errors.sure_samples / samples
    logit_limit = math.sqrt(sure * tolerance.sure_logit_error**2 + (1 - sure) * tolerance.unsure_logit_error**2)
    logits = Criterion("logit error", errors.logit_error, "at most", logit_limit, ".3g")
    if errors.sr_max_error is None or errors.sr_psnr_db is None:
        return [logits]
    return [
        Criterion("largest SR error", errors.sr_max_error, "at most", tolerance.sr_max_error, ".3g"),
        Criterion("SR PSNR dB", errors.sr_psnr_db, "at least", tolerance.sr_psnr_db, ".1f"),
        logits,
    ]


def text_criteria(errors: Errors, tolerance: Tolerance, min_accuracy: float | None = None) -> list[Criterion]:
    may_change = math.ceil(tolerance.changed_sure_share * errors.sure_samples)
    criteria = [Criterion("changed texts where sure", errors.changed_sure_texts, "at most", may_change, "d")]
    if errors.accuracy is not None and errors.server_accuracy is not None:
        lost, may_lose = errors.server_accuracy - errors.accuracy, tolerance.accuracy_lost + errors.accuracy_noise
        criteria.append(Criterion("points of accuracy lost", 100 * lost, "at most", 100 * may_lose, ".2f"))
        if min_accuracy is not None:
            criteria.append(Criterion("accuracy", errors.accuracy, "at least", min_accuracy, ".2%"))
    return criteria


def judge(
    reference: Reference, metadata: Metadata, run: Callable[[np.ndarray], Outputs], min_accuracy: float | None = None
) -> Verdict:
    """Run the reference's samples, less those that calibrated the model, and compare. `min_accuracy` is 0 to 1."""
    provenance, tolerance = reference.provenance, TOLERANCES[metadata.precision]
    if metadata.alphabet != provenance.alphabet:
        return Verdict(["the alphabet is not the server's"], reference=provenance)
    if metadata.geometry != provenance.geometry:
        return Verdict(["the sizes of its input and outputs are not the server's"], reference=provenance)
    evidence = weigh_evidence(reference, metadata, min_accuracy)
    if not evidence.samples:
        return evidence
    try:
        rows, worst = compare(reference.without(metadata.calibration.split()).batches(), provenance.alphabet, run)
    except ShapeMismatch as mismatch:
        return Verdict([str(mismatch)], reference=provenance)
    errors = Errors.of(rows)
    numeric = numeric_criteria(errors, len(rows), tolerance)
    criteria = numeric + text_criteria(errors, tolerance, min_accuracy)
    is_finite = math.isfinite((errors.sr_max_error or 0) + errors.logit_error)
    missed = [criterion for criterion in criteria if not criterion.passed]
    if evidence.missing_evidence:
        missed = [criterion for criterion in missed if criterion in numeric and criterion.share_of_limit > GROSS_EXCESS]
    return Verdict(
        failures=list(map(str, missed)) if is_finite else ["the outputs hold NaN or infinity"],
        missing_evidence=evidence.missing_evidence,
        criteria=evidence.criteria + criteria,
        samples=evidence.samples,
        left_out=evidence.left_out,
        errors=errors,
        reference=provenance,
        error_share=max(criterion.share_of_limit for criterion in numeric) if is_finite else math.inf,
        rows=rows,
        worst=worst,
    )
