"""Artifacts' parity verdicts: the result, and its terminal and HTML views."""

import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from edge.contract import Metadata, Outputs
from edge.errors import DamagedArtifact
from edge.files import size_bytes
from edge.parity.gate import Outcome, Verdict, judge
from edge.parity.reference import Origin, Reference
from edge.runtimes import format_of, open_model
from edge.ui.charts import Chart, by_percentile
from edge.ui.pages import write_page
from edge.ui.terminal import show, track

COLUMNS = ("criterion", "figure", "limit", "")
HEADLINES = {"passed": "Parity passed", "failed": "Parity FAILED", "inconclusive": "Parity is INCONCLUSIVE"}
WRONG_IN_APPS = (
    "it reads nonsense or crashes in an Android or iOS app, where XNNPACK's weight cache frees constants that it "
    "needs; convert it again"
)


@dataclass(frozen=True)
class Checked:
    artifact: Path
    size_mb: float | None  # None if it was not written
    precision: str | None
    engine: str | None
    verdict: Verdict

    @property
    def title(self) -> str:
        size = "" if self.size_mb is None else f", {self.size_mb:.2f} MB"
        return f"{self.artifact.name}{size}: {self.verdict.outcome}"

    def cells(self) -> list[tuple[str, ...]]:
        return [
            (
                row.name,
                f"{row.value:{row.form}}",
                f"{row.bound} {row.limit:{row.form}}",
                "ok" if row.passed else "MISSED",
            )
            for row in self.verdict.criteria
        ]

    def remarks(self) -> list[str]:
        verdict, origin, errors = self.verdict, self.verdict.reference, self.verdict.errors
        lines = [verdict.basis()] if verdict.criteria else []
        if errors:
            lines.append(f"on {self.engine}: the server's text on {errors.agreement:.1%} of all samples, sure or not")
        if errors and errors.labelled_samples:
            lines.append(
                f"exact text on {errors.accuracy:.2%} of {errors.labelled_samples} labelled samples, "
                f"and the server on {errors.server_accuracy:.2%}"
            )
        if origin and origin.tf32:
            lines.append(describe_tf32(origin))
        lines += [f"FAIL: {failure}" for failure in verdict.failures]
        if origin and errors and verdict.failures and self.size_mb is not None:
            lines.append(f"find the cause: {diagnose_command(origin.source, '--artifact', str(self.artifact))}")
        if not verdict.failures:
            lines += [f"INCONCLUSIVE: {missing}" for missing in verdict.missing_evidence]
        return lines


def describe_tf32(origin: Origin) -> str:
    return (
        "TF32, the GPU's default, differs from the reference by {sr_max_error:.2g} in SR and {logit_error:.2g} in "
        "logits, with {agreement:.1%} of texts the same; no tolerance allows for it"
    ).format(**origin.tf32 or {})


def diagnose_command(source: dict[str, Any], *more: str) -> str:
    words = []
    for name, value in source.items():
        option = name.replace("_", "-")
        flag = f"--{option}" if value is True else f"--no-{option}" if value is False else f"--{option}={value}"
        words.append(value if name == "checkpoint" else flag)
    return shlex.join(["python", "-m", "converters.diagnose", *words, *more])


def check_for_apps(artifact: Path, metadata: Metadata) -> Checked | None:
    """The failure of a file that runs here but could not in an app, or None."""
    if format_of(artifact) != "executorch":
        return None
    from edge.runtimes.xnnpack import constants_freed_in_apps

    if not constants_freed_in_apps(artifact.read_bytes()):
        return None
    return Checked(artifact, size_bytes(artifact) / 1e6, metadata.precision, None, Verdict([WRONG_IN_APPS]))


def check_outputs(
    artifact: Path,
    metadata: Metadata,
    engine: str,
    run: Callable[[np.ndarray], Outputs],
    reference: Reference,
    min_accuracy: float | None = None,
) -> Checked:
    verdict = judge(reference, metadata, run, min_accuracy)
    return Checked(artifact, size_bytes(artifact) / 1e6, metadata.precision, engine, verdict)


def check_file(
    artifact: Path, find_reference: Callable[[Path, Metadata], Reference], min_accuracy: float | None = None
) -> Checked:
    """Run an artifact on this machine, and judge it."""
    try:
        runtime = open_model(artifact)
        if failure := check_for_apps(artifact, runtime.metadata):
            return failure
        reference = find_reference(artifact, runtime.metadata)
        watched = replace(reference, batches=lambda: track(reference.batches(), f"Checking {artifact.name}"))
        return check_outputs(artifact, runtime.metadata, runtime.engine, runtime.run, watched, min_accuracy)
    except DamagedArtifact as damage:
        return Checked(artifact, size_bytes(artifact) / 1e6, None, None, Verdict([str(damage)]))


@dataclass
class Report:
    artifacts: list[Checked]
    unreadable: list[str] = field(default_factory=list)
    outcome: Outcome = field(init=False)
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        outcomes = {checked.verdict.outcome for checked in self.artifacts}
        self.outcome = "failed" if "failed" in outcomes else "passed" if outcomes == {"passed"} else "inconclusive"
        self.passed = self.outcome == "passed"

    @property
    def headline(self) -> str:
        return HEADLINES[self.outcome]

    def show(self) -> None:
        for checked in self.artifacts:
            show(f"\n{checked.title}")
            if checked.verdict.criteria:
                table = Table(*COLUMNS)
                for cells in checked.cells():
                    table.add_row(*cells)
                show(table)
            show("\n".join(checked.remarks()))
        show(f"\n{self.headline}.")

    def chart(self) -> Chart:
        series = {
            checked.artifact.name: by_percentile([math.sqrt(row.sr_squared_error) for row in checked.verdict.rows])
            for checked in self.artifacts
            if checked.verdict.rows
        }
        return Chart("SR error of each sample (root mean square)", "percentile of samples", series, logarithmic=True)

    def write_html(self, path: Path) -> None:
        write_page(path, "parity.html", title="Parity report", report=self)
