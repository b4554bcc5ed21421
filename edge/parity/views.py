"""A parity report for the terminal and as a page."""

import math
from pathlib import Path
from typing import Any

from rich.table import Table

from edge.parity.check import ParityReport, ParityResult
from edge.parity.gate import Criterion
from edge.parity.reference import Provenance
from edge.ui.charts import Chart, by_percentile
from edge.ui.pages import write_page
from edge.ui.terminal import show

HEADLINES = {"passed": "Parity passed", "failed": "Parity FAILED", "inconclusive": "Parity is INCONCLUSIVE"}


def label(result: ParityResult) -> str:
    return f"{result.artifact.name} on {result.setting}" if result.setting else result.artifact.name


def title(result: ParityResult) -> str:
    size = "" if result.size_mb is None else f", {result.size_mb:.2f} MB"
    return f"{label(result)}{size}: {result.verdict.outcome}"


def criterion_cells(row: Criterion) -> tuple[str, ...]:
    return row.name, f"{row.value:{row.form}}", f"{row.bound} {row.limit:{row.form}}", "ok" if row.passed else "MISSED"


def tf32_remark(provenance: Provenance) -> str:
    return (
        "TF32, the GPU's default, differs from the reference by {sr_max_error:.2g} in SR and {logit_error:.2g} in "
        "logits, with {agreement:.1%} of texts the same; no tolerance allows for it"
    ).format(**provenance.tf32 or {})


def remarks(result: ParityResult) -> list[str]:
    verdict, provenance, errors = result.verdict, result.verdict.reference, result.verdict.errors
    lines = [verdict.basis()] if verdict.criteria else []
    if errors:
        lines.append(f"on {result.engine}: the server's text on {errors.agreement:.1%} of all samples, sure or not")
    if errors and errors.labelled_samples:
        lines.append(
            f"exact text on {errors.accuracy:.2%} of {errors.labelled_samples} labelled samples, "
            f"and the server on {errors.server_accuracy:.2%}"
        )
    if provenance and provenance.tf32:
        lines.append(tf32_remark(provenance))
    if not verdict.failures:
        return lines + [f"INCONCLUSIVE: {missing}" for missing in verdict.missing_evidence]
    lines += [f"FAIL: {failure}" for failure in verdict.failures]
    if provenance and errors and result.size_mb is not None:
        lines.append(f"find the cause: {provenance.inputs.diagnose_command('--artifact', str(result.artifact))}")
    return lines


def show_report(report: ParityReport) -> None:
    for result in report.artifacts:
        show(f"\n{title(result)}")
        if result.verdict.criteria:
            table = Table("criterion", "figure", "limit", "")
            for criterion in result.verdict.criteria:
                table.add_row(*criterion_cells(criterion))
            show(table)
        show("\n".join(remarks(result)))
    show(f"\n{HEADLINES[report.outcome]}.")


def page_values(report: ParityReport) -> dict[str, Any]:
    """What the template verdicts.html shows."""
    sections = [
        {
            "title": title(result),
            "remarks": remarks(result),
            "rows": list(map(criterion_cells, result.verdict.criteria)),
            "verdict": result.verdict,
        }
        for result in report.artifacts
    ]
    series = {
        label(result): by_percentile([math.sqrt(row.sr_squared_error) for row in result.verdict.rows])
        for result in report.artifacts
        if result.verdict.rows and result.verdict.rows[0].has_sr
    }
    return {
        "headline": HEADLINES[report.outcome],
        "outcome": report.outcome,
        "unreadable": report.unreadable,
        "sections": sections,
        "chart": Chart("SR error of each sample (root mean square)", "percentile of samples", series, logarithmic=True),
    }


def write_report_page(report: ParityReport, path: Path) -> None:
    write_page(path, "parity.html", title="Parity report", report=page_values(report))
