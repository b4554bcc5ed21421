"""The parity gate: is a model's output close enough to the server's? It knows no runtime."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from edge import ctc, metrics
from edge.contract import Metadata, Outputs
from edge.data.datasets import Sample, stacked
from edge.reference import Origin, Reference

SURE = 0.5  # the server's confidence above which its text has to be reproduced
GUESS = 0.2  # the confidence below which it is guessing, and a rounding error moves its logits twice as far
WORST_KEPT = 6


@dataclass(frozen=True)
class Tolerance:
    sr_max_error: float
    sr_psnr_db: float
    logit_error: float
    sure_disagreement: float
    accuracy_lost: float


# docs/parity.md gives the measurements that these rest on.
TOLERANCES = {
    "fp32": Tolerance(sr_max_error=1e-4, sr_psnr_db=90, logit_error=5e-4, sure_disagreement=0, accuracy_lost=0.001),
    "fp16": Tolerance(sr_max_error=0.05, sr_psnr_db=50, logit_error=0.01, sure_disagreement=0.005, accuracy_lost=0.005),
    "int8": Tolerance(sr_max_error=0.4, sr_psnr_db=36, logit_error=0.065, sure_disagreement=0.02, accuracy_lost=0.005),
}


@dataclass(frozen=True)
class Errors:
    sr_max_error: float
    sr_psnr_db: float
    logit_error: float  # root mean square, as a share of the spread of the server's logits
    guess_share: float  # of the samples
    agreement: float  # of the decoded texts
    sure_samples: int
    sure_agreement: float | None
    labelled_samples: int
    server_accuracy: float | None
    accuracy: float | None
    accuracy_noise: float  # two standard errors of the accuracy lost

    def failures(self, limit: Tolerance) -> list[str]:
        if not math.isfinite(self.sr_max_error + self.logit_error):
            return ["the outputs hold NaN or infinity"]
        allowed = limit.logit_error * math.sqrt(1 + 3 * self.guess_share)  # squared errors add
        lost = (self.server_accuracy or 0) - (self.accuracy or 0)
        changed = 0 if self.sure_agreement is None else round((1 - self.sure_agreement) * self.sure_samples)
        checks = {
            f"largest SR error {self.sr_max_error:.2g} > {limit.sr_max_error:g}": self.sr_max_error
            > limit.sr_max_error,
            f"SR PSNR {self.sr_psnr_db:.1f} < {limit.sr_psnr_db:g} dB": self.sr_psnr_db < limit.sr_psnr_db,
            f"logit error {self.logit_error:.3g} > {allowed:.3g}": self.logit_error > allowed,
            f"another text on {changed} of the {self.sure_samples} samples that the server is sure of": (
                changed > math.ceil(limit.sure_disagreement * self.sure_samples)
            ),
            f"{100 * lost:.2f} points of accuracy lost": lost > limit.accuracy_lost + self.accuracy_noise,
        }
        return [message for message, failed in checks.items() if failed]


@dataclass(frozen=True)
class Case:
    """One sample, for a person to look at."""

    sample: Sample
    server_sr: np.ndarray
    sr: np.ndarray
    server_text: str
    text: str
    badness: tuple[float, float]


@dataclass(frozen=True)
class Verdict:
    passed: bool
    failures: list[str]
    samples: int = 0
    errors: Errors | None = None
    reference: Origin | None = None
    sample_errors: list[float] = field(default_factory=list, repr=False)  # each sample's root mean square SR error
    worst: list[Case] = field(default_factory=list, repr=False)

    def basis(self) -> str:
        if self.reference is None:
            return "no samples"
        return f"{self.samples} samples ({self.reference.data}), against {self.reference.device}"


def _rows(server: Outputs, other: Outputs) -> dict[str, np.ndarray]:
    """Each sample's numeric errors. A step's logits are centred first, since a shift changes no probability."""
    wanted, got = (logits - logits.mean(2, keepdims=True) for logits in (server.logits, other.logits))
    difference = np.abs(other.sr - server.sr)
    return {
        "peak": np.abs(server.sr).max((1, 2, 3)),
        "sr_max": difference.max((1, 2, 3)),
        "sr_square": np.square(difference).mean((1, 2, 3), dtype=float),
        "logit_square": np.square(got - wanted).mean((1, 2), dtype=float),
        "logit_spread": np.square(wanted).mean((1, 2), dtype=float),
    }


def _summary(column: dict[str, np.ndarray]) -> Errors:
    def share(name: str, among: str) -> float | None:
        return float(column[name][column[among]].mean()) if column[among].any() else None

    peak = max(1.0, float(column["peak"].max()))  # an untrained network's image may lie far outside [0, 1]
    labelled = int(column["labelled"].sum())
    return Errors(
        sr_max_error=float(column["sr_max"].max()) / peak,
        sr_psnr_db=metrics.psnr_db(float(column["sr_square"].mean()) / peak**2),
        logit_error=math.sqrt(column["logit_square"].mean() / max(column["logit_spread"].mean(), 1e-30)),
        guess_share=float(column["guess"].mean()),
        agreement=float(column["agrees"].mean()),
        sure_samples=int(column["sure"].sum()),
        sure_agreement=share("agrees", "sure"),
        labelled_samples=labelled,
        server_accuracy=share("server_correct", "labelled"),
        accuracy=share("correct", "labelled"),
        accuracy_noise=2 * math.sqrt((column["correct"] != column["server_correct"]).sum()) / max(labelled, 1),
    )


@np.errstate(all="ignore")  # NaN is a verdict here, not a warning
def judge(reference: Reference, metadata: Metadata, run: Callable[[np.ndarray], Outputs]) -> Verdict:
    """Run the reference's samples, less those that calibrated the model, and compare."""
    origin, calibration = reference.origin, set(metadata.calibration.split())
    columns: dict[str, list[np.ndarray]] = {}
    worst: list[Case] = []
    for samples, server in reference.batches():
        fresh = [index for index, sample in enumerate(samples) if sample.digest not in calibration]
        if not fresh:
            continue
        samples, server = [samples[index] for index in fresh], Outputs(server.sr[fresh], server.logits[fresh])
        other = run(stacked(samples))
        if other.logits.shape != server.logits.shape:
            return Verdict(
                False, [f"logits of {other.logits.shape[1:]}, not {server.logits.shape[1:]}"], reference=origin
            )
        wanted, got = ctc.decode(server.logits, origin.alphabet), ctc.decode(other.logits, metadata.alphabet)
        rows = _rows(server, other) | {
            "sure": np.array([reading.confidence >= SURE for reading in wanted]),
            "guess": np.array([reading.confidence < GUESS for reading in wanted]),
            "agrees": np.array([a.text == b.text for a, b in zip(wanted, got, strict=True)]),
            "labelled": np.array([sample.label is not None for sample in samples]),
        }
        for name, readings in (("server_correct", wanted), ("correct", got)):
            pairs = zip(readings, samples, strict=True)
            rows[name] = np.array(
                [s.label is not None and metrics.is_correct(r.text, s.label, origin.alphabet) for r, s in pairs]
            )
        for name, values in rows.items():
            columns.setdefault(name, []).append(values)
        for i, sample in enumerate(samples):  # a changed text that the server was sure of is worst
            badness = (
                0 if rows["agrees"][i] else wanted[i].confidence,
                float(np.nan_to_num(rows["sr_square"][i], nan=np.inf)),
            )
            worst.append(Case(sample, server.sr[i], other.sr[i], wanted[i].text, got[i].text, badness))
        worst = sorted(worst, key=lambda case: case.badness, reverse=True)[:WORST_KEPT]
    if not columns:
        return Verdict(False, ["there are no samples to judge on, besides the calibration samples"], reference=origin)
    column = {name: np.concatenate(parts) for name, parts in columns.items()}
    errors = _summary(column)
    failures = errors.failures(TOLERANCES[metadata.precision])
    if metadata.alphabet != origin.alphabet:
        failures.append("the alphabet is not the server's")
    return Verdict(
        not failures, failures, len(column["sure"]), errors, origin, np.sqrt(column["sr_square"]).tolist(), worst
    )
