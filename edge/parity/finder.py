"""Find the server's side of a parity check, or record it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from edge.contract import Metadata
from edge.data.datasets import open_data
from edge.data.embedded import embedded_samples
from edge.data.samples import Sample, load_samples, sample_evenly
from edge.errors import InputError
from edge.files import atomic
from edge.outputs import reference_path
from edge.parity.gate import judge
from edge.parity.reference import MAX_SAMPLES, SAMPLE_BYTES, Origin, Reference, live, read_reference, write_reference
from edge.runtimes import Runtime, format_of, open_model
from edge.ui.terminal import say, track


def source_of(checkpoint: Path | None, options: dict[str, Any]) -> dict[str, Any]:
    """How to load a server model again, in plain values."""
    given = {"checkpoint": checkpoint, **options}
    return {name: str(v.resolve()) if isinstance(v, Path) else v for name, v in given.items() if v is not None}


def data_name(data: Path | None) -> str:
    return f"from {data.resolve().name}" if data else "synthetic"


def open_server(source: dict[str, Any]) -> Runtime:
    if format_of(source.get("checkpoint")) != "torch":
        raise InputError(f"{source['checkpoint']} is an artifact. --checkpoint takes the server's checkpoint.")
    options = {name: value for name, value in source.items() if name not in ("checkpoint", "calibration", "data")}
    return open_model(source.get("checkpoint"), **options)


@dataclass
class Server:
    """What the user said about the server's side. `source` is empty unless a checkpoint or its options were given."""

    reference: Path | None = None
    source: dict[str, Any] = field(default_factory=dict)
    data: Path | None = None
    samples: int | None = None
    unreadable: list[str] = field(default_factory=list)
    _runs: dict[str, Reference] = field(default_factory=dict, init=False)

    def _samples(self) -> Iterable[Sample]:
        if self.data is None:
            return embedded_samples("verification")[: self.samples]
        splits = open_data(self.data)
        total = sum(map(len, splits.values()))
        count = min(total, self.samples or total)
        if (spool_mb := count * SAMPLE_BYTES / 1e6) > 500:
            say(f"The server's outputs on {count:,} samples take {spool_mb:,.0f} MB in TMPDIR. --samples takes fewer.")
        entries = track(sample_evenly(splits, self.samples), "Running the server", count)
        return load_samples(entries, self.unreadable)

    def _live(self, source: dict[str, Any], server: Runtime | None = None) -> Reference:
        """Each model runs once, however many artifacts were made from it."""
        samples = self._samples()  # bad data is refused before the model loads
        server = server or open_server(source)
        if (key := server.metadata.pipeline_hash) not in self._runs:
            self._runs[key] = live(server, samples, data_name(self.data), source)
        if self.data:  # so that a diagnosis can find both these samples and those that calibrated the artifact
            calibration = source.get("calibration", source.get("data"))
            source = source_of(None, source | {"calibration": calibration, "data": self.data})
        return replace(self._runs[key], origin=replace(self._runs[key].origin, source=source))

    @cached_property
    def named(self) -> Reference:
        if self.reference and self.data:
            raise InputError(
                "a --reference holds its own samples. Give --data when you record it, or with --checkpoint."
            )
        return read_reference(self.reference, self.samples) if self.reference else self._live(self.source)

    def reference_for(self, artifact: Path, metadata: Metadata) -> Reference:
        """The first of: the given reference, the given checkpoint, the reference beside it, the bundled model."""
        if self.reference or self.source or not reference_path(artifact).exists():
            reference, name = self.named, self.reference or self.source.get("checkpoint", "the bundled model")
        else:
            reference, name = read_reference(reference_path(artifact), self.samples), reference_path(artifact)
            if self.data:  # other samples need the server model itself, which that reference names
                name = reference.origin.source.get("checkpoint", "the bundled model")
                if "checkpoint" in reference.origin.source and not Path(name).exists():
                    raise InputError(f"--data needs the server model, and {name} is gone. Give --checkpoint.")
                reference = self._live(reference.origin.source)
        if reference.origin.pipeline_hash != metadata.pipeline_hash:
            raise InputError(
                f"{artifact} was made from another checkpoint (pipeline {metadata.pipeline_hash[:12]}) than {name} "
                f"({reference.origin.pipeline_hash[:12]}). Give its own --checkpoint and options, or its --reference."
            )
        return reference

    def record(self, path: Path) -> Origin:
        """Store the server's outputs in true fp32 and, from a GPU, how far TF32 strays from them."""
        from edge.runtimes.torch import TorchRuntime

        if self.data and min(sum(map(len, open_data(self.data).values())), self.samples or 10**9) > MAX_SAMPLES:
            raise InputError(f"a reference holds at most {MAX_SAMPLES:,} samples. Choose how many with --samples.")
        with atomic(path) as draft:
            server = open_server(self.source)
            assert isinstance(server, TorchRuntime)
            reference = self._live(self.source, server)
            origin = reference.origin
            if server.is_on_gpu:
                default_arithmetic = TorchRuntime(server.model, server.metadata, tf32=True)
                errors = judge(reference, server.metadata, default_arithmetic.run).errors
                names = ("sr_max_error", "sr_psnr_db", "logit_error", "agreement")
                origin = replace(origin, tf32={name: getattr(errors, name) for name in names} if errors else None)
            write_reference(Reference(origin, reference.batches), draft)
        say(f"Recorded {sum(len(samples) for samples, _ in reference.batches())} samples ({origin.data}).")
        return origin
