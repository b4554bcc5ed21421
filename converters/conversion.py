"""Model -> export -> rewrite -> quantize -> lower -> verify -> artifact."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from converters.graph.graph import Graph
from converters.job import Job
from converters.quantization.fallback import choose_float_layers
from converters.quantization.quantize import quantize
from converters.quantization.simulation import int8_share
from converters.rewrites import apply_rewrites
from converters.targets import Lowering, Target
from edge.errors import ExitStatus, InputError, explain
from edge.files import move_into_place, scratch_beside, size_bytes
from edge.outputs import reference_path
from edge.parity.check import ParityResult, check_file
from edge.parity.gate import weigh_evidence
from edge.parity.reference_file import write_reference
from edge.ui.terminal import say


@dataclass(frozen=True)
class Conversion:
    """What became of one format. The artifact is written only if it passes parity, or if that was not asked for."""

    output: Path
    precision: str
    parity: ParityResult | None  # None where it was not checked
    error: str | None = None  # why nothing was written
    size_mb: float | None = None
    int8_share: float | None = None
    float_layers: list[str] = field(default_factory=list)
    fused: list[str] = field(default_factory=list)  # the blocks that became one convolution
    lowering: Lowering = field(default_factory=Lowering)

    def summary(self) -> str:
        lines = [f"Wrote {self.output} ({self.size_mb:.2f} MB, {self.precision})"]
        lines += [f"fused {block}" for block in self.fused]
        if self.precision == "int8":
            lines.append(f"int8 weights: {self.int8_share:.1%} of the multiply-accumulates")
        if self.float_layers:
            lines.append(f"kept in float to pass parity: {', '.join(self.float_layers)}")
        if self.lowering.delegated_share is not None:
            lines.append(f"delegated to XNNPACK: {self.lowering.delegated_share:.1%} of the operators")
            lines.append(f"on slow portable kernels: {self.lowering.portable_summary()}")
        lines.append(f"parity: passed on {self.parity.verdict.basis()}" if self.parity else "parity: not checked")
        return "\n  ".join(lines)


def deployed_graph(job: Job, target: Target, precision: str, verify: bool) -> tuple[Graph, list[str]]:
    """The graph as it is lowered, and the layers that an int8 one keeps in float."""
    graph = apply_rewrites(job.graph, target.rewrites)
    if precision != "int8":
        return graph, []
    ranges, metadata = job.ranges(graph, target), job.metadata(target, precision)
    float_layers = choose_float_layers(graph, metadata, ranges, target.recipe, job.tuning_reference) if verify else []
    return quantize(graph, ranges, target.recipe, float_layers), float_layers


@contextmanager
def _naming_what_the_format_lacks(job: Job, target: Target) -> Iterator[None]:
    """A user's module may have an operator that the format's own converter refuses, with an error of any type."""
    try:
        yield
    except Exception as error:
        if not job.source.module or explain(error)[1] != ExitStatus.INTERNAL_ERROR:
            raise
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise InputError(
            f"{target.packages[0]} cannot lower the module ({' '.join(str(cause).split())[:300]}). Write that "
            "operator in simpler ones, or choose another format."
        ) from error


def convert_job(job: Job, target: Target, precision: str, output: Path, verify: bool = True) -> Conversion:
    """Write the artifact and its reference. Unless it passes parity, what was at `output` stays."""
    metadata = job.metadata(target, precision)
    if verify and (evidence := weigh_evidence(job.reference, metadata, job.min_accuracy)).missing_evidence:
        reason = f"parity would be inconclusive: {evidence.missing_evidence[0]}; or skip the proof with --no-verify."
        unmade = ParityResult(output, None, precision, None, evidence)
        return Conversion(output, precision, unmade, f"{output} was not written, because {reason}")

    say(f"Converting to {output}")
    graph, float_layers = deployed_graph(job, target, precision, verify)
    with scratch_beside(output) as scratch:
        draft, parity = scratch / output.name, None
        with _naming_what_the_format_lacks(job, target):
            lowering = target.lower(graph, replace(metadata, float_layers=" ".join(float_layers)), draft)
        if verify:
            parity = replace(check_file(draft, lambda *_: job.reference, job.min_accuracy), artifact=output)
        if parity and parity.verdict.outcome == "inconclusive":
            reason = f"parity is inconclusive: {parity.verdict.missing_evidence[0]}, after --no-verify has written it."
            return Conversion(
                output, precision, replace(parity, size_mb=None), f"{output} was not written, because {reason}"
            )
        if parity and not parity.verdict.passed:
            diagnose = job.inputs.diagnose_command(f"--target={target.name}", f"--precision={precision}")
            reason = f"it fails parity: {'; '.join(parity.verdict.failures)}. Find the cause: {diagnose}"
            unwritten = replace(parity, size_mb=None)
            return Conversion(output, precision, unwritten, f"{output} was not written, because {reason}")
        write_reference(job.reference.without(metadata.calibration.split()), reference_path(draft))
        size_mb = size_bytes(draft) / 1e6
        move_into_place(draft, output)
        move_into_place(reference_path(draft), reference_path(output))
    return Conversion(output, precision, parity, None, size_mb, int8_share(graph), float_layers, graph.fused, lowering)
