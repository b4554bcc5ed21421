"""Checkpoint -> rewrite -> quantize -> lower -> verify -> artifact."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import nn

from converters.calibration import Ranges, calibrate, calibration_samples, digests
from converters.quantization import quantize
from converters.rewrites import rewritten
from converters.simulation import int8_share, rank_layers, severity, simulate
from converters.targets import Lowering, Target
from edge.checkpoints import BUNDLED, load
from edge.contract import Metadata
from edge.data.datasets import Sample
from edge.data.embedded import embedded_samples
from edge.errors import CheckFailed
from edge.files import atomic, size_bytes
from edge.models.pipeline import Pipeline
from edge.reference import Reference, beside, live, write_reference
from edge.report import Checked, check, diagnose_command
from edge.runtimes import open_model
from edge.runtimes.torch import describe
from edge.server import source_of
from edge.terminal import say

# Below this share of what the recipe can make int8, the file would be int8 in name only.
LEAST_INT8_KEPT = 0.25
# A fallback may use this share of the tolerance, so that it also passes on other images and processors.
HEADROOM = 0.75


@dataclass
class Job:
    """A model, and what each of its conversions needs. Each is worked out once, when first asked for."""

    checkpoint: Path | None = None
    options: dict[str, Any] = field(default_factory=dict)
    calibration_data: Path | None = None
    unreadable: list[str] = field(default_factory=list)

    @cached_property
    def model(self) -> Pipeline:
        return load(self.checkpoint, **self.options)

    @cached_property
    def calibration(self) -> list[Sample]:
        return calibration_samples(self.calibration_data, self.unreadable)

    @cached_property
    def reference(self) -> Reference:
        source = source_of(self.checkpoint, self.options | {"calibration": self.calibration_data})
        return live(open_model(self.model), embedded_samples("verification"), "synthetic", source)

    def default_output(self, target: Target, precision: str, folder: Path = Path("artifacts")) -> Path:
        return folder / f"{(self.checkpoint or BUNDLED).stem}-{precision}{target.suffix}"

    def metadata(self, target: Target, precision: str) -> Metadata:
        metadata = describe(self.model, precision, **{package: version(package) for package in target.packages})
        is_calibrated = precision == "int8" and not target.recipe.weights_only
        return replace(metadata, calibration=digests(self.calibration)) if is_calibrated else metadata

    def ranges(self, form: nn.Module, target: Target) -> Ranges:
        return Ranges() if target.recipe.weights_only else calibrate(form, self.calibration)


@dataclass(frozen=True)
class Conversion:
    output: Path
    precision: str
    size_mb: float
    int8_share: float
    float_layers: list[str]
    lowering: Lowering
    parity: Checked | None

    def summary(self) -> str:
        lines = [f"Wrote {self.output} ({self.size_mb:.2f} MB, {self.precision})"]
        if self.precision == "int8":
            lines.append(f"int8 weights: {self.int8_share:.1%} of the multiply-accumulates")
        if self.float_layers:
            lines.append(f"kept in float to pass parity: {', '.join(self.float_layers)}")
        if self.lowering.delegated_share is not None:
            lines.append(f"delegated to XNNPACK: {self.lowering.delegated_share:.0%} of the multiply-accumulates")
            lines.append(f"on slow portable kernels: {', '.join(self.lowering.portable_operators) or 'nothing'}")
        lines.append(f"parity: passed on {self.parity.verdict.basis()}" if self.parity else "parity: not checked")
        return "\n  ".join(lines)


def candidates(job: Job, target: Target, precision: str, verify: bool) -> Iterator[tuple[nn.Module, list[str]]]:
    """The deployed form and then, for int8, forms with more and more of the most sensitive layers in float.

    Lowering is slow, so a form that fails in simulation is passed over.
    """
    form = rewritten(job.model, target.rewrites)
    if precision != "int8":
        yield form, []
        return
    ranges, metadata = job.ranges(form, target), job.metadata(target, precision)
    all_int8 = quantize(form, ranges, target.recipe)
    if not verify or simulate(all_int8, metadata, job.reference).passed:
        yield all_int8, []
    say("Int8 misses the parity gate. Looking for the layers to keep in float.")
    ranking = [row.layer for row in rank_layers(form, metadata, ranges, target.recipe)]
    count, least = 1, LEAST_INT8_KEPT * int8_share(all_int8)
    while int8_share(mixed := quantize(form, ranges, target.recipe, ranking[:count])) >= least:
        verdict = simulate(mixed, metadata, job.reference)
        if verdict.passed and verdict.errors and severity(verdict.errors) <= HEADROOM:
            yield mixed, ranking[:count]
        count += 1 + count // 3


def convert(job: Job, target: Target, precision: str, output: Path, verify: bool = True) -> Conversion:
    """Write the artifact and its reference. If no form passes parity, what was at `output` stays."""
    with atomic(beside(output)) as reference_draft, atomic(output) as draft:
        metadata = job.metadata(target, precision)
        say(f"Converting to {output}")
        failure = "int8 is too inexact, even with most of the work in float"
        for form, float_layers in candidates(job, target, precision, verify):
            lowering = target.lower(form, replace(metadata, float_layers=" ".join(float_layers)), draft)
            parity = replace(check(draft, open_model(draft), job.reference), artifact=output) if verify else None
            if parity is None or parity.verdict.passed:
                write_reference(job.reference, reference_draft)
                return Conversion(
                    output, precision, size_bytes(draft) / 1e6, int8_share(form), float_layers, lowering, parity
                )
            failure = "; ".join(parity.verdict.failures)
        diagnose = diagnose_command(job.reference.origin, f"--target={target.name}", f"--precision={precision}")
        raise CheckFailed(f"{output} was not written, because it fails parity: {failure}. Find the cause: {diagnose}")
