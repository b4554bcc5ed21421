"""Check saved artifacts against the server."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from edge.contract import Metadata, Outputs
from edge.errors import DamagedArtifact, UnknownOperator
from edge.files import size_bytes
from edge.parity.gate import Outcome, Verdict, judge
from edge.parity.reference import Reference
from edge.runtimes import format_of, open_model
from edge.ui.terminal import track

WRONG_IN_APPS = (
    "it reads nonsense or crashes in an Android or iOS app with ExecuTorch before 1.6, whose weight cache frees "
    "constants that it needs; convert it again"
)


@dataclass(frozen=True)
class ParityResult:
    artifact: Path
    size_mb: float | None  # None if it was not written
    precision: str | None
    engine: str | None
    verdict: Verdict
    setting: str | None = None  # the device and the threads, where one artifact is run in several ways

    @property
    def passed(self) -> bool:
        return self.verdict.passed


def check_for_apps(artifact: Path, metadata: Metadata) -> ParityResult | None:
    """The failure of a file that runs here but could not in an app, or None."""
    if format_of(artifact) != "executorch":
        return None
    from edge.runtimes.xnnpack import constants_freed_in_apps

    if not constants_freed_in_apps(artifact.read_bytes()):
        return None
    return ParityResult(artifact, size_bytes(artifact) / 1e6, metadata.precision, None, Verdict([WRONG_IN_APPS]))


def check_outputs(
    artifact: Path,
    metadata: Metadata,
    engine: str,
    run: Callable[[np.ndarray], Outputs],
    reference: Reference,
    min_accuracy: float | None = None,
) -> ParityResult:
    verdict = judge(reference, metadata, run, min_accuracy)
    return ParityResult(artifact, size_bytes(artifact) / 1e6, metadata.precision, engine, verdict)


def check_file(
    artifact: Path, find_reference: Callable[[Path, Metadata], Reference], min_accuracy: float | None = None
) -> ParityResult:
    """Run an artifact on this machine, and judge it."""
    try:
        runtime = open_model(artifact)
        if failure := check_for_apps(artifact, runtime.metadata):
            return failure
        reference = find_reference(artifact, runtime.metadata)
        watched = replace(reference, batches=lambda: track(reference.batches(), f"Checking {artifact.name}"))
        return check_outputs(artifact, runtime.metadata, runtime.engine, runtime.run, watched, min_accuracy)
    except UnknownOperator as unknown:
        return ParityResult(artifact, size_bytes(artifact) / 1e6, None, None, Verdict(missing_evidence=[str(unknown)]))
    except DamagedArtifact as damage:
        return ParityResult(artifact, size_bytes(artifact) / 1e6, None, None, Verdict([str(damage)]))


@dataclass
class ParityReport:
    artifacts: list[ParityResult]
    unreadable: list[str] = field(default_factory=list)
    outcome: Outcome = field(init=False)
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        outcomes = {checked.verdict.outcome for checked in self.artifacts}
        self.outcome = "failed" if "failed" in outcomes else "passed" if outcomes == {"passed"} else "inconclusive"
        self.passed = self.outcome == "passed"
