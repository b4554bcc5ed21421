"""Convert one model to several formats, so that one's failure does not stop the others."""

from dataclasses import dataclass, field
from pathlib import Path

from converters.conversion import Conversion, convert_job
from converters.job import Job
from converters.targets import target_named
from edge.errors import ExitStatus, explain
from edge.outputs import is_from_another_pipeline
from edge.parity.check import ParityReport, ParityResult
from edge.parity.gate import Verdict
from edge.parity.views import show_report, write_report_page
from edge.ui.pages import write_page
from edge.ui.terminal import say


@dataclass
class Conversions:
    artifacts: list[Conversion]
    unreadable: list[str]
    outcome: str  # passed, failed, inconclusive or "not checked"
    passed: bool | None  # None where parity was not checked
    report: ParityReport | None = field(repr=False)
    exit_status: int = field(repr=False)

    def show(self) -> None:
        if self.report:
            show_report(self.report)

    def write_html(self, path: Path) -> None:
        if self.report:
            write_report_page(self.report, path)
        else:
            write_page(path, "no_verdict.html", title="Parity was not checked", reason="The run had --no-verify.")


def convert_formats(job: Job, formats: dict[str, tuple[str, Path]], verify: bool) -> Conversions:
    """`formats` maps a target's name to its precision and output."""
    for _, output in formats.values():
        if is_from_another_pipeline(output, job.server.metadata.pipeline_hash):
            say(f"{output} came from another checkpoint, and will be replaced. To keep it, choose another --output.")
    conversions, statuses = [], [ExitStatus.DONE]
    for name, (precision, output) in formats.items():
        try:
            conversion = convert_job(job, target_named(name), precision, output, verify)
            statuses.append(ExitStatus.CHECK_FAILED if conversion.error else ExitStatus.DONE)
        except Exception as error:
            cause, status = explain(error)
            unmade = ParityResult(output, None, precision, None, Verdict(["it could not be made"])) if verify else None
            conversion = Conversion(output, precision, unmade, f"{output} was not written: {cause}")
            statuses.append(status)
        conversions.append(conversion)
        if conversion.error:
            say(f"error: {conversion.error}")
        else:
            print(conversion.summary(), flush=True)
    if verify:
        report = ParityReport([conversion.parity for conversion in conversions if conversion.parity], job.unreadable)
        return Conversions(conversions, job.unreadable, report.outcome, report.passed, report, max(statuses))
    outcome, passed = ("failed", False) if any(statuses) else ("not checked", None)
    return Conversions(conversions, job.unreadable, outcome, passed, None, max(statuses))
