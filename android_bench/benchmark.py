"""Measure artifacts on one device, and keep no figure for outputs that fail the parity gate."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from android_bench import exchange
from android_bench.adb import Connection, DeviceTimeout
from android_bench.build import launcher, runner_folder
from android_bench.device import cores_by_speed, fixed_performance, identify, read_heat, wait_to_cool
from android_bench.workspace import Workspace, content_name, open_workspace
from edge.bench.results import Device, Measurement
from edge.contract import Metadata, Outputs
from edge.data.samples import stack_images
from edge.errors import InputError
from edge.parity.check import ParityResult, check_outputs
from edge.parity.reference import Reference
from edge.ui.terminal import say

Outcome = tuple[ParityResult, Measurement | None]


@dataclass(frozen=True)
class Settings:
    threads: list[int]
    runs: int
    runner: Path | None
    cool_s: float
    timeout_s: float
    fixed_performance: bool
    keep_files: bool
    min_accuracy: float | None


@dataclass(frozen=True)
class BenchmarkCase:
    artifact: Path
    metadata: Metadata
    reference: Reference

    @cached_property
    def images(self) -> np.ndarray:
        return stack_images(sample for samples, _ in self.reference.batches() for sample in samples)

    @property
    def first_outputs(self) -> Outputs:
        return next(self.reference.batches())[1]


@dataclass(frozen=True)
class Bench:
    """A device that holds the runner and the cases' files."""

    space: Workspace
    device: Device
    cores: list[int]  # fastest first
    settings: Settings

    def _start_runner(self, arguments: list[str]) -> str:
        folder, connection, timeout_s = self.space.folder, self.space.connection, self.settings.timeout_s
        program = [f"{folder}/runner"] if self.settings.runner else launcher(folder, self.device.processor)
        try:
            status, printed = self.space.start(program + arguments, timeout_s)
        except DeviceTimeout as error:
            raise InputError(
                f"the runner hung: it had not finished on {connection.serial} after {timeout_s:g} s. "
                "If the model is that slow, raise --timeout or lower --runs."
            ) from error
        if status > 128:
            raise connection.failure(f"the runner crashed with signal {status - 128}", printed)
        if status:
            raise connection.failure("the runner failed", printed)
        return printed

    def _collect(
        self, case: BenchmarkCase, printed: str, outputs: str
    ) -> tuple[dict[str, Any], Callable[[np.ndarray], Outputs]]:
        """The runner's timings, and its outputs as a function for the gate."""
        connection = self.space.connection
        try:
            timings = exchange.parse_timings(printed, self.settings.runs)
            with tempfile.TemporaryDirectory() as folder:
                connection.copy("pull", outputs, f"{folder}/outputs")
                connection.run("rm", outputs)
                return timings, exchange.replay(case.images, Path(folder, "outputs"), case.first_outputs)
        except ValueError as error:
            raise connection.failure("the runner failed", f"{error}. It printed: {printed[-200:]}") from error

    def run_case(self, case: BenchmarkCase, names: list[str], threads: int) -> Outcome:
        """`names` are those of the case's model and images on the device."""
        connection, settings, cores = self.space.connection, self.settings, self.cores[:threads]
        model, images, outputs = *(f"{self.space.folder}/{name}" for name in names), f"{self.space.scratch}/outputs"
        heat_before = wait_to_cool(connection, settings.cool_s)
        say(f"Running {case.artifact.name} on {self.device.name}, threads: {threads}")
        printed = self._start_runner(exchange.arguments(model, images, outputs, threads, settings.runs, cores))
        heat_after = read_heat(connection)
        timings, replay = self._collect(case, printed, outputs)

        engine = f"ExecuTorch with an app's settings on {self.device.name}, threads: {threads}"
        parity = check_outputs(case.artifact, case.metadata, engine, replay, case.reference, settings.min_accuracy)
        if parity.verdict.failures:
            return parity, None
        return parity, Measurement(
            case.artifact.name,
            self.device,
            "ExecuTorch",
            cores=cores if timings.pop("pinned") else None,
            throttled=None if heat_after.status is None else bool(heat_before.status or heat_after.status),
            battery_c=heat_after.battery_c,
            **timings,
        )


def _runner_files(device: Device, own_runner: Path | None) -> dict[str, Path]:
    return {"runner": own_runner} if own_runner else {f.name: f for f in runner_folder(device.processor).iterdir()}


def _case_files(case: BenchmarkCase, images_file: Path) -> dict[str, Path]:
    case.images.tofile(images_file)
    return {content_name(path): path for path in (case.artifact, images_file)}


def benchmark_device(connection: Connection, cases: list[BenchmarkCase], settings: Settings) -> Iterator[Outcome]:
    """Each case at each thread count."""
    device, cores = identify(connection), cores_by_speed(connection)
    files = _runner_files(device, settings.runner)
    with ExitStack() as stack:
        local = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        case_files = [_case_files(case, local / f"{index}.f32") for index, case in enumerate(cases)]
        space = stack.enter_context(open_workspace(connection, settings.keep_files))
        space.sync(files | {name: path for pair in case_files for name, path in pair.items()})
        if settings.fixed_performance:
            stack.enter_context(fixed_performance(connection))
        bench = Bench(space, device, cores, settings)
        for case, pair in zip(cases, case_files, strict=True):
            for threads in settings.threads:
                yield bench.run_case(case, list(pair), threads)
