"""Measure artifacts on one device, and keep no figure for outputs that fail the parity gate."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from android_bench import exchange
from android_bench.adb import Connection, DeviceTimeout
from android_bench.cases import BenchmarkCase
from android_bench.claim import fix_performance
from android_bench.device import cores_by_speed, identify, read_heat, wait_to_cool
from android_bench.runners import Runner, find_runner
from android_bench.workspace import Workspace, content_name, open_workspace
from edge.bench.results import Device, Measurement, remark_on_threads
from edge.errors import InputError
from edge.parity.check import ParityResult, check_outputs
from edge.ui.terminal import say

Outcome = tuple[ParityResult | None, Measurement | None]  # a foreign file has no parity, and a wrong one no figures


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
class Bench:
    """A device that holds the runners and the cases' files."""

    space: Workspace
    device: Device
    cores: list[int]  # fastest first
    runners: dict[str, Runner]  # by engine
    settings: Settings

    def _time(self, case: BenchmarkCase, names: list[str], outputs: str | None, threads: int) -> dict[str, Any]:
        folder, connection, settings = self.space.folder, self.space.connection, self.settings
        model, images = (f"{folder}/{name}" for name in names)
        cores, shape = self.cores[:threads], case.images.shape[1:]
        arguments = exchange.arguments(model, images, outputs, threads, settings.runs, cores, shape)
        try:
            status, printed = self.space.start(
                self.runners[case.engine].command(folder) + arguments, settings.timeout_s
            )
        except DeviceTimeout as error:
            raise InputError(
                f"the runner hung: it had not finished on {connection.serial} after {settings.timeout_s:g} s. "
                "If the model is that slow, raise --timeout or lower --runs."
            ) from error
        if status:
            end = f"crashed with signal {status - 128}" if status > 128 else "failed"
            raise connection.failure(f"with {case.artifact.name}, the runner {end}", printed)
        try:
            return exchange.parse_timings(printed, settings.runs)
        except ValueError as error:
            raise connection.failure("the runner failed", f"{error}. It printed: {printed[-200:]}") from error

    def _judge(self, case: BenchmarkCase, outputs: str, threads: int) -> ParityResult:
        assert case.metadata and case.reference
        connection = self.space.connection
        with tempfile.TemporaryDirectory() as folder:
            connection.copy("pull", outputs, f"{folder}/outputs")
            connection.run("rm", outputs)
            try:
                replay = exchange.replay(case.images, Path(folder, "outputs"), next(case.reference.batches())[1])
            except ValueError as error:
                raise connection.failure("the runner failed", str(error)) from error
        engine = f"{self.runners[case.engine].title} with an app's settings"
        parity = check_outputs(case.artifact, case.metadata, engine, replay, case.reference, self.settings.min_accuracy)
        return replace(parity, setting=f"{self.device.name}, threads: {threads}")

    def run_case(self, case: BenchmarkCase, names: list[str], threads: int) -> Outcome:
        """`names` are those of the case's model and images on the device."""
        connection, outputs = self.space.connection, f"{self.space.scratch}/outputs" if case.reference else None
        heat_before = wait_to_cool(connection, self.settings.cool_s)
        say(f"Running {case.artifact.name} on {self.device.name}, threads: {threads}")
        timings = self._time(case, names, outputs, threads)
        heat_after = read_heat(connection)
        parity = self._judge(case, outputs, threads) if outputs else None
        if parity and parity.verdict.failures:
            return parity, None
        return parity, Measurement(
            case.artifact.name,
            self.device,
            self.runners[case.engine].title,
            cores=self.cores[:threads] if timings.pop("pinned") else None,
            throttled=None if heat_after.status is None else bool(heat_before.status or heat_after.status),
            battery_c=heat_after.battery_c,
            unchecked=parity is None,
            input_shape=case.images.shape[1:],
            **timings,
        )


def benchmark_device(connection: Connection, cases: list[BenchmarkCase], settings: Settings) -> Iterator[Outcome]:
    """Each case at each thread count."""
    device, cores = identify(connection), cores_by_speed(connection)
    remark_on_threads(settings.threads, len(cores), connection.serial)
    with ExitStack() as stack:
        local = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        engines = sorted({case.engine for case in cases})
        runners = {engine: find_runner(settings.runner, engine, device.processor, local) for engine in engines}
        files = {file.name: file for runner in runners.values() for file in runner.files}
        case_files = [
            {content_name(file): file for file in case.write_files(local / str(index))}
            for index, case in enumerate(cases)
        ]
        space = stack.enter_context(open_workspace(connection, settings.keep_files, settings.timeout_s))
        space.sync(files | {name: path for pair in case_files for name, path in pair.items()})
        if settings.fixed_performance:
            fix_performance(connection, space.folder)
        bench = Bench(space, device, cores, runners, settings)
        for case, pair in zip(cases, case_files, strict=True):
            for threads in settings.threads:
                yield bench.run_case(case, list(pair), threads)
