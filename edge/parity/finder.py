"""Find the server's side of a parity check, or record it."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from edge.checkpoints.source import ModelSource
from edge.contract import Metadata
from edge.data.datasets import open_data
from edge.data.embedded import embedded_samples
from edge.data.samples import Sample, load_samples, sample_evenly
from edge.errors import InputError
from edge.files import atomic
from edge.outputs import reference_path
from edge.parity.gate import judge
from edge.parity.reference import Inputs, Provenance, Reference, run_server
from edge.parity.reference_file import MAX_SAMPLES, read_reference, write_reference
from edge.runtimes import Runtime, format_of, open_model
from edge.ui.terminal import say, track

SAMPLE_BYTES, QUIET_SPOOL_MB = 62_000, 500  # the first is for a window of our own size


def open_server(source: ModelSource) -> Runtime:
    if format_of(source.checkpoint) != "torch":
        raise InputError(f"{source.checkpoint} is an artifact. --checkpoint takes the server's checkpoint.")
    return open_model(source.checkpoint if source.loaded is None else source.loaded, **source.options)


@dataclass
class ReferenceFinder:
    """What the user said about the server's side: `--reference`, `--checkpoint`, `--data` and `--samples`."""

    reference: Path | None = None
    source: ModelSource = field(default_factory=ModelSource)
    data: Path | None = None
    samples: int | None = None
    unreadable: list[str] = field(default_factory=list)
    _by_pipeline: dict[str, Reference] = field(default_factory=dict, init=False)

    def _open(self, source: ModelSource, max_samples: int | None = None) -> tuple[Runtime, Iterable[Sample]]:
        """The server, and the samples at its size. Bad data is refused before the model loads."""
        splits = open_data(self.data) if self.data else {}
        total = sum(map(len, splits.values()))
        count = min(total, self.samples or total)
        if max_samples and count > max_samples:
            raise InputError(f"a reference holds at most {max_samples:,} samples. Choose how many with --samples.")
        server = open_server(source)
        geometry = server.metadata.geometry
        if self.data is None:
            return server, embedded_samples("verification", geometry)[: self.samples]
        if (spool_mb := count * SAMPLE_BYTES / 1e6) > QUIET_SPOOL_MB:
            say(f"The outputs on {count:,} samples take about {spool_mb:,.0f} MB in TMPDIR. --samples takes fewer.")
        entries = track(sample_evenly(splits, count), "Running the server", count)
        return server, load_samples(entries, self.unreadable, geometry)

    def _run(self, inputs: Inputs) -> Reference:
        """Each model runs once, however many artifacts were made from it."""
        server, samples = self._open(inputs.model)
        if (pipeline := server.metadata.pipeline_hash) not in self._by_pipeline:
            self._by_pipeline[pipeline] = run_server(server, samples, inputs)
        reference = self._by_pipeline[pipeline]
        return replace(reference, provenance=replace(reference.provenance, inputs=inputs))

    @cached_property
    def given(self) -> Reference:
        """The reference that the options name; without any, the bundled model's."""
        if self.reference and self.data:
            raise InputError(
                "a --reference holds its own samples. Give --data when you record it, or with --checkpoint."
            )
        if self.reference:
            return read_reference(self.reference, self.samples)
        return self._run(Inputs(self.source, data=self.data))

    def _beside(self, artifact: Path) -> Reference:
        """The reference that was written with the artifact or, on other data, the model that it names."""
        stored = read_reference(reference_path(artifact), self.samples)
        if not self.data:
            return stored
        model, calibration, earlier_data = stored.provenance.inputs
        if model.module:  # code is imported only when the command line names it
            words = shlex.join(
                f"--checkpoint={word}" if word == str(model.checkpoint) else word for word in model.arguments()
            )
            raise InputError(f"--data needs the server, which is your own module. Name it: {words}")
        if model.checkpoint and not model.checkpoint.exists():
            raise InputError(f"--data needs the server model, and {model.checkpoint} is gone. Give --checkpoint.")
        return self._run(Inputs(model, calibration or earlier_data, self.data))

    def reference_for(self, artifact: Path, metadata: Metadata) -> Reference:
        """The first of: the given reference, the given checkpoint, the reference beside it, the bundled model."""
        if self.reference or self.source != ModelSource() or not reference_path(artifact).exists():
            reference, name = self.given, self.reference or self.source.name
        else:
            reference = self._beside(artifact)
            name = reference.provenance.inputs.model.name if self.data else reference_path(artifact)
        if reference.provenance.pipeline_hash != metadata.pipeline_hash:
            raise InputError(
                f"{artifact} was made from another checkpoint (pipeline {metadata.pipeline_hash[:12]}) than {name} "
                f"({reference.provenance.pipeline_hash[:12]}). Give its own --checkpoint or --module, or its "
                "--reference."
            )
        return reference

    def record(self, path: Path) -> Provenance:
        """Store the server's outputs in true fp32 and, from a GPU, how far TF32 strays from them."""
        from edge.runtimes.torch import TorchRuntime

        server, samples = self._open(self.source, MAX_SAMPLES)
        assert isinstance(server, TorchRuntime)
        reference = run_server(server, samples, Inputs(self.source, data=self.data))
        if server.is_on_gpu:
            default_arithmetic = replace(server, tf32=True)
            errors = judge(reference, server.metadata, default_arithmetic.run).errors
            names = ("sr_max_error", "sr_psnr_db", "logit_error", "agreement")
            tf32 = {name: getattr(errors, name) or 0 for name in names} if errors else None
            reference = replace(reference, provenance=replace(reference.provenance, tf32=tf32))
        with atomic(path) as draft:
            write_reference(reference, draft)
        say(f"Recorded {sum(len(batch) for batch, _ in reference.batches())} samples ({reference.provenance.data}).")
        return reference.provenance
