"""A model to convert, and what all its conversions share: the samples and the server's outputs on them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from torch import nn

from converters.quantization.calibration import Ranges, calibrate
from converters.targets import Target
from edge.checkpoints.loading import load
from edge.checkpoints.source import ModelSource
from edge.contract import Metadata
from edge.data.datasets import open_data
from edge.data.embedded import embedded_samples
from edge.data.samples import Sample, load_samples, sample_evenly
from edge.errors import InputError
from edge.models.pipeline import Pipeline
from edge.parity.reference import Inputs, Reference, run_server
from edge.runtimes import Runtime, open_model
from edge.runtimes.torch import metadata_of

MAX_SAMPLES = 1024  # of --data, to calibrate and to verify on
MAX_CALIBRATION_SAMPLES = 256


@dataclass
class Job:
    """Each part is worked out once, when first asked for."""

    source: ModelSource = field(default_factory=ModelSource)
    calibration_data: Path | None = None
    data: Path | None = None
    min_accuracy: float | None = None
    unreadable: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.source, self.calibration_data, self.data)

    @cached_property
    def model(self) -> Pipeline:
        return load(self.source.checkpoint, **self.source.options)

    @cached_property
    def server(self) -> Runtime:
        return open_model(self.model)

    def read_samples(self, data: Path, limit: int) -> list[Sample]:
        samples = list(load_samples(sample_evenly(open_data(data), limit), self.unreadable))
        if not samples:
            raise InputError(f"none of the images in {data} can be read.")
        return samples

    @cached_property
    def samples(self) -> list[Sample]:
        """To verify on. The gate leaves out those that calibrated the artifact."""
        return self.read_samples(self.data, MAX_SAMPLES) if self.data else embedded_samples("verification")

    @cached_property
    def calibration(self) -> list[Sample]:
        if self.calibration_data:
            return self.read_samples(self.calibration_data, MAX_CALIBRATION_SAMPLES)
        if self.data:
            return self.samples[:: max(2, math.ceil(len(self.samples) / MAX_CALIBRATION_SAMPLES))]
        return embedded_samples("calibration")

    @cached_property
    def reference(self) -> Reference:
        return run_server(self.server, self.samples, self.inputs)

    @cached_property
    def tuning_reference(self) -> Reference:
        """On which the float layers are chosen: samples like those that verify, but never the same ones."""
        return run_server(self.server, self.calibration if self.data else embedded_samples("calibration"))

    def metadata(self, target: Target, precision: str) -> Metadata:
        metadata = metadata_of(self.model, precision, **{package: version(package) for package in target.packages})
        uses_calibration = precision == "int8" and (self.data or not target.recipe.weights_only)
        digests = " ".join(sample.digest for sample in self.calibration) if uses_calibration else ""
        return replace(metadata, calibration=digests)

    def ranges(self, model: nn.Module, target: Target) -> Ranges:
        return Ranges() if target.recipe.weights_only else calibrate(model, self.calibration)

    def recover_calibration(self, digests: list[str]) -> bool:
        """Calibrate on the samples that an artifact lists, if they are among those given."""
        candidates = [*embedded_samples("calibration"), *self.samples, *self.calibration]
        if self.calibration_data:  # it may have been the artifact's --data
            candidates += self.read_samples(self.calibration_data, MAX_SAMPLES)
        by_digest = {sample.digest: sample for sample in candidates}
        if is_complete := by_digest.keys() >= set(digests):
            self.calibration = [by_digest[digest] for digest in digests]
        return is_complete
