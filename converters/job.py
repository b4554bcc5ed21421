"""A model to convert, and what all its conversions share: the samples and the server's outputs on them."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import cast

import torch

from converters.graph.export import export_graph
from converters.graph.graph import Graph
from converters.quantization.calibration import Ranges, calibrate
from converters.targets import Target
from edge.checkpoints.source import ModelSource
from edge.contract import Geometry, Metadata
from edge.data.datasets import open_data
from edge.data.embedded import embedded_samples
from edge.data.samples import Sample, load_samples, sample_evenly
from edge.errors import InputError
from edge.parity.finder import open_server
from edge.parity.reference import Inputs, Reference, run_server
from edge.runtimes.torch import TorchRuntime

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
    def server(self) -> TorchRuntime:
        return cast(TorchRuntime, open_server(self.source))

    @property
    def geometry(self) -> Geometry:
        return self.server.metadata.geometry

    @cached_property
    def graph(self) -> Graph:
        return export_graph(self.server.model, torch.zeros(1, 3, *self.geometry.input_size))

    def read_inputs(self) -> None:
        """Now, so that bad input is refused before a toolchain loads."""
        _ = self.samples, self.calibration, self.graph

    def read_samples(self, data: Path, limit: int) -> list[Sample]:
        samples = list(load_samples(sample_evenly(open_data(data), limit), self.unreadable, self.geometry))
        if not samples:
            raise InputError(f"none of the images in {data} can be read.")
        return samples

    @cached_property
    def samples(self) -> list[Sample]:
        """To verify on. The gate leaves out those that calibrated the artifact."""
        return (
            self.read_samples(self.data, MAX_SAMPLES) if self.data else embedded_samples("verification", self.geometry)
        )

    @cached_property
    def calibration(self) -> list[Sample]:
        if self.calibration_data:
            return self.read_samples(self.calibration_data, MAX_CALIBRATION_SAMPLES)
        if self.data:
            return self.samples[:: max(2, math.ceil(len(self.samples) / MAX_CALIBRATION_SAMPLES))]
        return embedded_samples("calibration", self.geometry)

    @cached_property
    def reference(self) -> Reference:
        return run_server(self.server, self.samples, self.inputs)

    @cached_property
    def tuning_reference(self) -> Reference:
        """On which the float layers are chosen: samples like those that verify, but never the same ones."""
        return run_server(
            self.server, self.calibration if self.data else embedded_samples("calibration", self.geometry)
        )

    def metadata(self, target: Target, precision: str) -> Metadata:
        versions = json.loads(self.server.metadata.versions) | {name: version(name) for name in target.packages}
        uses_calibration = precision == "int8" and (self.data or not target.recipe.weights_only)
        digests = " ".join(sample.digest for sample in self.calibration) if uses_calibration else ""
        return replace(self.server.metadata, precision=precision, versions=json.dumps(versions), calibration=digests)

    def ranges(self, graph: Graph, target: Target) -> Ranges:
        return {} if target.recipe.weights_only else calibrate(graph, self.calibration)

    def recover_calibration(self, digests: list[str]) -> bool:
        """Calibrate on the samples that an artifact lists, if they are among those given."""
        candidates = [*embedded_samples("calibration", self.geometry), *self.samples, *self.calibration]
        if self.calibration_data:  # it may have been the artifact's --data
            candidates += self.read_samples(self.calibration_data, MAX_SAMPLES)
        by_digest = {sample.digest: sample for sample in candidates}
        if is_complete := by_digest.keys() >= set(digests):
            self.calibration = [by_digest[digest] for digest in digests]
        return is_complete
