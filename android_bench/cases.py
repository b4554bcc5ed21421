"""What is run on a device: a model's file, its inputs and, for one of ours, the outputs that it should give."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.bench.foreign import input_shape, noise
from edge.contract import Metadata
from edge.data.samples import stack_images
from edge.errors import InputError
from edge.parity.reference import Reference
from edge.runtimes import format_of


@dataclass(frozen=True)
class BenchmarkCase:
    artifact: Path
    images: np.ndarray  # a whole input in each row
    metadata: Metadata | None = None  # a foreign file has neither this nor a reference
    reference: Reference | None = None

    @classmethod
    def checked(cls, artifact: Path, metadata: Metadata, reference: Reference) -> BenchmarkCase:
        if not (samples := [sample for batch, _ in reference.batches() for sample in batch]):
            raise InputError("none of the samples can be read, so there is nothing to run.")
        return cls(artifact, stack_images(samples)[:, None], metadata, reference)

    @classmethod
    def foreign(cls, model: Path, input_size: str | None) -> BenchmarkCase:
        return cls(model, noise(input_shape(model, input_size)))

    @property
    def engine(self) -> str:
        return format_of(self.artifact)

    def write_files(self, folder: Path) -> tuple[Path, Path]:
        """The model in one file, and the images."""
        folder.mkdir()
        self.images.tofile(images := folder / "images.f32")
        if self.engine != "onnx" or self.reference:
            return self.artifact, images
        import onnx  # torch's exporter puts the weights in a second file by default

        try:
            onnx.save(onnx.load(self.artifact, "protobuf"), model := folder / "model.onnx")
        except onnx.checker.ValidationError as error:
            raise InputError(f"the weights of {self.artifact} cannot be read: {error}") from error
        return model, images
