"""Artifacts' parity verdicts: the result, and its terminal and HTML views."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from rich.table import Table

from edge.charts import Chart, by_percentile
from edge.files import size_bytes
from edge.gate import Verdict, judge
from edge.pages import write_page
from edge.reference import Origin, Reference
from edge.runtimes import Runtime, open_model
from edge.runtimes.artifact import DamagedArtifact
from edge.server import Server
from edge.terminal import cell, say, show, track

COLUMNS = (
    "artifact",
    "MB",
    "largest SR error",
    "SR PSNR dB",
    "logit error",
    "same text",
    "where sure",
    "accuracy",
    "server's",
    "verdict",
)


@dataclass(frozen=True)
class Checked:
    artifact: Path
    size_mb: float
    precision: str | None
    engine: str | None
    verdict: Verdict

    def cells(self) -> list[str]:
        forms = {"sr_max_error": ".2g", "sr_psnr_db": ".1f", "logit_error": ".2g", "agreement": ".1%"}
        forms |= {"sure_agreement": ".1%", "accuracy": ".2%", "server_accuracy": ".2%"}
        figures = [cell(getattr(self.verdict.errors, name, None), form) for name, form in forms.items()]
        return [self.artifact.name, f"{self.size_mb:.2f}", *figures, "pass" if self.verdict.passed else "FAIL"]

    def remarks(self) -> list[str]:
        origin = self.verdict.reference
        lines = [f"ran on {self.engine}; {self.verdict.basis()}"] if origin else []
        if origin and origin.tf32:
            lines.append(describe_tf32(origin))
        lines += [f"FAIL: {failure}" for failure in self.verdict.failures]
        if origin and self.verdict.errors and not self.verdict.passed:
            lines.append(f"find the cause: {diagnose_command(origin, '--artifact', str(self.artifact))}")
        return lines


def describe_tf32(origin: Origin) -> str:
    return (
        "TF32, the GPU's default, differs from the reference by {sr_max_error:.2g} in SR and {logit_error:.2g} in "
        "logits, with {agreement:.1%} of texts the same; no tolerance allows for it"
    ).format(**origin.tf32 or {})


def diagnose_command(origin: Origin, *more: str) -> str:
    words = []
    for name, value in origin.source.items():
        option = name.replace("_", "-")
        flag = f"--{option}" if value is True else f"--no-{option}" if value is False else f"--{option}={value}"
        words.append(value if name == "checkpoint" else flag)
    return shlex.join(["python", "-m", "converters.diagnose", *words, *more])


def check(artifact: Path, runtime: Runtime, reference: Reference) -> Checked:
    watched = Reference(reference.origin, lambda: track(reference.batches(), f"Checking {artifact.name}"))
    verdict = judge(watched, runtime.metadata, runtime.run)
    return Checked(artifact, size_bytes(artifact) / 1e6, runtime.metadata.precision, runtime.engine, verdict)


def check_file(artifact: Path, server: Server) -> Checked:
    say(f"Checking {artifact}")
    try:
        runtime = open_model(artifact)
        return check(artifact, runtime, server.reference_for(artifact, runtime.metadata))
    except DamagedArtifact as damage:
        return Checked(artifact, size_bytes(artifact) / 1e6, None, None, Verdict(False, [str(damage)]))


@dataclass
class Report:
    columns: ClassVar = COLUMNS
    artifacts: list[Checked]
    unreadable: list[str] = field(default_factory=list)
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        self.passed = bool(self.artifacts) and all(checked.verdict.passed for checked in self.artifacts)

    def show(self) -> None:
        table = Table(*COLUMNS)
        for column in table.columns:
            column.overflow = "fold"
        for checked in self.artifacts:
            table.add_row(*checked.cells())
        show(table)
        for checked in self.artifacts:
            show("\n".join(f"{checked.artifact.name}: {remark}" for remark in checked.remarks()))
        show("Parity passed." if self.passed else "Parity FAILED.")

    def chart(self) -> Chart:
        series = {checked.artifact.name: by_percentile(checked.verdict.sample_errors) for checked in self.artifacts}
        return Chart("SR error of each sample (root mean square)", "percentile of samples", series, logarithmic=True)

    def write_html(self, path: Path) -> None:
        write_page(path, "parity.html", title="Parity report", report=self)
