"""The server model's outputs on some samples, and where they came from."""

import json
import pickle
import shlex
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge.checkpoints.source import ModelSource
from edge.contract import OUR_GEOMETRY, Geometry, Metadata, Outputs
from edge.data.samples import Sample, batches_of_windows, per_sample, stack_images
from edge.runtimes import Runtime

BATCH = 64


class Inputs(NamedTuple):
    """The files that a conversion or a check was given, so that a diagnosis can be given the same."""

    model: ModelSource = ModelSource()
    calibration: Path | None = None
    data: Path | None = None

    def _data_paths(self) -> dict[str, Path]:
        return {name: path for name, path in (("calibration", self.calibration), ("data", self.data)) if path}

    def to_stored(self) -> dict[str, Any]:
        return self.model.to_stored() | {name: str(path.resolve()) for name, path in self._data_paths().items()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Inputs:
        calibration, data = (Path(stored[name]) if name in stored else None for name in ("calibration", "data"))
        return cls(ModelSource.from_stored(stored), calibration, data)

    def diagnose_command(self, *more: str) -> str:
        options = [f"--{name}={path}" for name, path in self._data_paths().items()]
        return shlex.join(["python", "-m", "converters.diagnose", *self.model.arguments(), *options, *more])


@dataclass(frozen=True)
class Provenance:
    """Where a reference's outputs came from."""

    pipeline_hash: str
    alphabet: str
    device: str
    versions: dict[str, str]
    data: str  # "synthetic", or the name of the user's data
    tf32: dict[str, float] | None = None  # how far the GPU's default arithmetic is from the recorded fp32
    server: str = "our implementation of its architecture"  # whose code computed them
    inputs: Inputs = field(default=Inputs(), repr=False)
    geometry: Geometry = field(default=OUR_GEOMETRY, repr=False)


def select(samples: list[Sample], outputs: Outputs, indices: Sequence[int]) -> tuple[list[Sample], Outputs]:
    """Some of a batch's samples, with the outputs of their windows."""
    each = per_sample(samples, outputs)
    sr, logits = map(np.concatenate, zip(*(each[index] for index in indices), strict=True))
    return [samples[index] for index in indices], Outputs(sr, logits)


@dataclass(frozen=True)
class Reference:
    """A batch's outputs are those of its samples' windows, one after another."""

    provenance: Provenance
    batches: Callable[[], Iterator[tuple[list[Sample], Outputs]]]

    def without(self, digests: Iterable[str]) -> Reference:
        """Each distinct image once, less those with these digests."""
        excluded = set(digests)

        def batches() -> Iterator[tuple[list[Sample], Outputs]]:
            seen = set(excluded)
            for samples, outputs in self.batches():
                kept = []
                for index, sample in enumerate(samples):
                    if sample.digest not in seen:
                        seen.add(sample.digest)
                        kept.append(index)
                if kept:
                    yield select(samples, outputs, kept)

        return Reference(self.provenance, batches)

    def first(self, count: int) -> Reference:
        def batches() -> Iterator[tuple[list[Sample], Outputs]]:
            left = count
            for samples, outputs in self.batches():
                if left <= 0:
                    return
                yield select(samples, outputs, range(len(samples))[:left])
                left -= len(samples)

        return Reference(self.provenance, batches)


def describe_server(metadata: Metadata) -> str:
    architecture = json.loads(metadata.architecture)
    if "module" in architecture:
        return f"your module {architecture['module']}"
    return f"our implementation of {architecture['sr']['architecture'].upper()} + CRNN"


def run_server(server: Runtime, samples: Iterable[Sample], inputs: Inputs = Inputs()) -> Reference:  # noqa: B008
    """Run the server now. Its outputs wait in a temporary file, so that memory stays flat."""
    provenance = Provenance(
        pipeline_hash=server.metadata.pipeline_hash,
        alphabet=server.metadata.alphabet,
        device=server.engine,
        versions=json.loads(server.metadata.versions),
        data=f"from {inputs.data.resolve().name}" if inputs.data else "synthetic",
        server=describe_server(server.metadata),
        inputs=inputs,
        geometry=server.metadata.geometry,
    )
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the reference does)
    starts = []
    for batch in batches_of_windows(samples, BATCH):
        starts.append(spool.tell())
        pickle.dump((batch, server.run(stack_images(batch))), spool)

    def replay() -> Iterator[tuple[list[Sample], Outputs]]:
        for start in starts:
            spool.seek(start)
            yield pickle.load(spool)

    weakref.finalize(replay, spool.close)
    return Reference(provenance, replay)
