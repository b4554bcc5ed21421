"""Follow a conversion step by step, to find where its error comes in."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from rich.table import Table

from converters.job import Job
from converters.quantization.fallback import Sensitivity, rank_layers
from converters.quantization.quantize import quantize
from converters.quantization.simulation import simulate
from converters.rewrites import apply_rewrites
from converters.rewrites.reparameterization import reparameterize
from converters.targets import Target
from edge.errors import InputError
from edge.parity.check import check_file
from edge.parity.gate import MIN_SAMPLES, Verdict
from edge.runtimes import read_metadata
from edge.ui.terminal import cell, show, track

SHOWN_LAYERS = 10
REMEDIES = {
    "export": "The module computes something else when it is exported. Look for state that it keeps between calls.",
    "fusion": "The fused convolutions are inexact, so their weights are extreme. Check the checkpoint.",
    "rewrite": "That rewrite is inexact for these weights. Check the checkpoint for extreme values.",
    "quantization": "Calibrate on images like the ones that it will read, or use a float precision.",
    "runtime": "The same model is right in PyTorch. In fp16, suspect overflow and try fp32; otherwise convert again.",
}


@dataclass(frozen=True)
class Stage:
    kind: str  # export, fusion, rewrite, quantization or runtime
    name: str
    verdict: Verdict


@dataclass(frozen=True)
class Diagnosis:
    stages: list[Stage]
    layers: list[Sensitivity]  # worst first
    culprit: Stage | None
    passed: bool

    def show(self) -> None:
        table = Table("after", "largest SR error", "SR PSNR dB", "logit error", "verdict")
        for stage in self.stages:
            errors = stage.verdict.errors
            forms = {"sr_max_error": ".2g", "sr_psnr_db": ".1f", "logit_error": ".2g"}
            figures = [cell(getattr(errors, name, None), form) for name, form in forms.items()]
            table.add_row(
                f"{stage.kind}: {stage.name}", *figures, "; ".join(stage.verdict.failures) or stage.verdict.outcome
            )
        show(table)
        if self.layers:
            table = Table("with this layer alone in int8", "share of the tolerance", "SR PSNR dB", "logit error")
            for row in self.layers[:SHOWN_LAYERS]:
                table.add_row(
                    row.layer, f"{row.error_share:.0%}", cell(row.sr_psnr_db, ".1f"), f"{row.logit_error:.2g}"
                )
            show(table)
        if self.culprit:
            show(f"The error comes in at {self.culprit.kind}: {self.culprit.name}. {REMEDIES[self.culprit.kind]}")
        elif self.passed:
            show("Every step passes.")
        else:
            missing = next(reason for stage in self.stages for reason in stage.verdict.missing_evidence)
            show(f"No step fails, but that is inconclusive: {missing}.")


def diagnose(job: Job, target: Target, precision: str, artifact: Path | None, samples: int | None = None) -> Diagnosis:
    """With `artifact`, the last step runs that file; without, a new one. At most `samples` are judged."""
    metadata = job.metadata(target, precision)
    if artifact:
        stored = read_metadata(artifact)
        if stored.pipeline_hash != metadata.pipeline_hash:
            raise InputError(f"{artifact} was made from another checkpoint. Give its own, with the same options.")
        if stored.calibration and not job.recover_calibration(stored.calibration.split()):
            raise InputError(f"{artifact} was calibrated on other images. Give those as --calibration.")
        metadata = stored
    reference = job.reference.without(metadata.calibration.split())
    reference = reference.first(samples) if samples else reference
    exact = replace(metadata, precision="fp32", calibration="")
    few = job.reference.first(2 * MIN_SAMPLES)  # exactness needs no statistics
    graph, layers = job.graph, []
    stages = [Stage("export", "torch.export", simulate(graph, exact, few))]
    for rewrite in track(target.rewrites, "Checking the rewrites"):
        before, graph = graph, apply_rewrites(graph, [rewrite])
        if not graph.is_same_as(before):
            kind = "fusion" if rewrite is reparameterize else "rewrite"
            stages.append(Stage(kind, rewrite.__name__, simulate(graph, exact, few)))
    if precision == "int8":
        ranges = job.ranges(graph, target)
        layers = rank_layers(graph, metadata, ranges, target.recipe, job.tuning_reference)
        graph = quantize(graph, ranges, target.recipe, metadata.float_layers.split())
        stages.append(Stage("quantization", "int8, simulated in PyTorch", simulate(graph, metadata, reference)))
    with tempfile.TemporaryDirectory() as folder:
        if artifact is None:
            target.lower(graph, metadata, artifact := Path(folder, f"model{target.suffix}"))
        checked = check_file(artifact, lambda *_: reference)
        stages.append(Stage("runtime", checked.engine or "the file", checked.verdict))
    culprit = next((stage for stage in stages if stage.verdict.failures), None)
    return Diagnosis(stages, layers, culprit, all(stage.verdict.passed for stage in stages))
