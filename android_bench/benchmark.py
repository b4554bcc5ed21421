"""Measure artifacts on one device, and keep no figure for outputs that fail the parity gate."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from android_bench import exchange
from android_bench.adb import Connection, DeviceTimeout
from android_bench.build import launcher, runner_folder
from android_bench.device import cores_by_speed, fixed_performance, identify, read_heat, wait_to_cool
from android_bench.workspace import Workspace, cleaned, content_name
from edge.bench.results import Measurement
from edge.contract import Metadata
from edge.data.samples import stacked
from edge.errors import InputError
from edge.parity.check import Checked, check_outputs
from edge.parity.reference import Reference
from edge.ui.terminal import say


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
class Subject:
    artifact: Path
    metadata: Metadata
    reference: Reference

    def images(self) -> np.ndarray:
        return stacked(sample for samples, _ in self.reference.batches() for sample in samples)


def run_runner(space: Workspace, words: list[str], settings: Settings) -> str:
    connection = space.connection
    try:
        status, printed = space.start(words, settings.timeout_s)
    except DeviceTimeout as error:
        raise InputError(
            f"the runner hung: it had not finished on {connection.serial} after {settings.timeout_s:g} s. "
            "If the model is that slow, raise --timeout or lower --runs."
        ) from error
    if status:
        raise connection.failure(
            f"the runner {f'crashed with signal {status - 128}' if status > 128 else 'failed'}", printed
        )
    return printed


def measure(
    connection: Connection, subjects: list[Subject], settings: Settings
) -> Iterator[tuple[Checked, Measurement | None]]:
    device, cores = identify(connection), cores_by_speed(connection)
    files = (
        {"runner": settings.runner}
        if settings.runner
        else {f.name: f for f in runner_folder(device.processor).iterdir()}
    )
    with ExitStack() as stack:
        local = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        names = []
        for index, subject in enumerate(subjects):
            subject.images().tofile(images := local / f"{index}.f32")
            pair = {content_name(path): path for path in (subject.artifact, images)}
            files |= pair
            names.append(list(pair))
        space = stack.enter_context(cleaned(connection, settings.keep_files))
        space.sync(files)
        if settings.fixed_performance:
            stack.enter_context(fixed_performance(connection))
        start = [f"{space.folder}/runner"] if settings.runner else launcher(space.folder, device.processor)
        for subject, (model, inputs) in zip(subjects, names, strict=True):
            for threads in settings.threads:
                before = wait_to_cool(connection, settings.cool_s)
                say(f"Running {subject.artifact.name} on {device.name}, threads: {threads}")
                paths = f"{space.folder}/{model}", f"{space.folder}/{inputs}", f"{space.scratch}/outputs"
                printed = run_runner(
                    space, start + exchange.arguments(*paths, threads, settings.runs, cores[:threads]), settings
                )
                after = read_heat(connection)
                try:
                    timings = exchange.parse_timings(printed, settings.runs)
                    connection.copy("pull", paths[2], str(local / "outputs"))
                    connection.run("rm", paths[2])
                    logits_shape = next(subject.reference.batches())[1].logits.shape[1:]
                    replay = exchange.replay(subject.images(), local / "outputs", logits_shape)
                except ValueError as error:
                    raise connection.failure("the runner failed", f"{error}. It printed: {printed[-200:]}") from error
                engine = f"ExecuTorch with an app's settings on {device.name}, threads: {threads}"
                checked = check_outputs(
                    subject.artifact, subject.metadata, engine, replay, subject.reference, settings.min_accuracy
                )
                timings["cores"] = cores[:threads] if timings.pop("pinned") else None
                timings["throttled"] = None if after.status is None else bool(before.status or after.status)
                timings["battery_c"] = after.battery_c
                yield (
                    checked,
                    None
                    if checked.verdict.failures
                    else Measurement(subject.artifact.name, device, "ExecuTorch", **timings),
                )
