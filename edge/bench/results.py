"""Latency and memory figures, from a device or from this machine: the result, and its views."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from rich.table import Table

from edge.errors import InputError
from edge.parity.check import Report
from edge.ui.charts import Chart, by_percentile
from edge.ui.pages import write_page
from edge.ui.terminal import cell, show

COLUMNS = (
    "model",
    "device",
    "threads",
    "p50 ms",
    "p90 ms",
    "p99 ms",
    "load ms",
    "peak MB",
    "of it, the model's",
    "notes",
)
# What a figure may grow by before it is a regression. Latency is also allowed the new run's interquartile range.
ALLOWED_GROWTH, MEMORY_NOISE_MB = 0.1, 1.0

Key = tuple[str, str, int]
Baseline = dict[Key, tuple[float, float]]  # p50 and peak memory


@dataclass(frozen=True)
class Device:
    serial: str
    processor: str
    model: str | None = None
    soc: str | None = None
    android: str | None = None

    @property
    def name(self) -> str:
        facts = [self.model, self.soc, self.android and f"Android {self.android}", self.processor]
        return f"{self.serial} ({', '.join(filter(None, facts))})"


@dataclass(frozen=True)
class Latency:
    p50: float
    p90: float
    p99: float

    @classmethod
    def of(cls, samples_ms: list[float]) -> "Latency":
        return cls(*np.percentile(samples_ms, [50, 90, 99]).tolist())


@dataclass
class Measurement:
    model: str
    device: Device
    engine: str
    threads: int
    load_ms: float
    first_run_ms: float
    memory_before_load_mb: float  # the program and its libraries; under edge.bench, Python too
    peak_memory_mb: float  # the whole process
    samples_ms: list[float]
    swapped_mb: float | None = None
    gpu_peak_memory_mb: float | None = None
    cores: list[int] | None = None  # that it was pinned to
    throttled: bool | None = None
    battery_c: float | None = None
    latency_ms: Latency = field(init=False)
    runtime_memory_mb: float = field(init=False)

    def __post_init__(self) -> None:
        self.latency_ms = Latency.of(self.samples_ms)
        self.runtime_memory_mb = self.peak_memory_mb - self.memory_before_load_mb

    def cells(self) -> list[str]:
        notes = [
            self.engine,
            self.throttled and "THROTTLED",
            self.gpu_peak_memory_mb and f"{self.gpu_peak_memory_mb:.0f} MB on the GPU",
        ]
        times = [cell(value, ".2f") for value in vars(self.latency_ms).values()]
        sizes = [cell(value, ".1f") for value in (self.load_ms, self.peak_memory_mb, self.runtime_memory_mb)]
        return [self.model, self.device.name, str(self.threads), *times, *sizes, "; ".join(str(n) for n in notes if n)]

    def regressions(self, p50_ms: float, peak_mb: float) -> list[str]:
        spread = float(np.ptp(np.percentile(self.samples_ms, [25, 75])))
        figures = (
            ("p50", self.latency_ms.p50, p50_ms, spread, "ms"),
            ("peak memory", self.peak_memory_mb, peak_mb, MEMORY_NOISE_MB, "MB"),
        )
        return [
            f"{self.model}, threads {self.threads}: {name} rose from {old:.2f} to {new:.2f} {unit}"
            for name, new, old, noise, unit in figures
            if new > old * (1 + ALLOWED_GROWTH) + noise
        ]


def read_baseline(path: Path) -> Baseline:
    try:
        return {
            (row["model"], row["device"]["model"] or row["device"]["serial"], row["threads"]): (
                float(row["latency_ms"]["p50"]),
                float(row["peak_memory_mb"]),
            )
            for row in json.loads(path.read_bytes())["results"]
        }
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not what a benchmark's --json writes, so it cannot be the baseline.") from error


@dataclass
class Benchmark:
    results: list[Measurement]
    parity: Report | None = None
    regressions: list[str] = field(default_factory=list)
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        self.passed = not self.regressions and (self.parity is None or self.parity.passed)

    @property
    def unreadable(self) -> list[str]:
        return self.parity.unreadable if self.parity else []

    def against(self, baseline: Baseline | None) -> "Benchmark":
        if baseline is None:
            return self
        regressions = []
        for row in self.results:
            same_setting = {
                key[0]: old
                for key, old in baseline.items()
                if key[1:] == (row.device.model or row.device.serial, row.threads)
            }
            # One model against one is a comparison whatever their files are called.
            is_one_to_one = len(same_setting) == 1 and len({other.model for other in self.results}) == 1
            old = next(iter(same_setting.values())) if is_one_to_one else same_setting.get(row.model)
            regressions += (
                row.regressions(*old)
                if old
                else [f"{row.model}, threads {row.threads}: the baseline has no such run on this device"]
            )
        return replace(self, regressions=regressions)

    def show(self) -> None:
        if self.parity:
            self.parity.show()
        if self.results:
            table = Table(*COLUMNS)
            for row in self.results:
                table.add_row(*row.cells())
            show(table)
        for regression in self.regressions:
            show(f"REGRESSION: {regression}")

    def write_html(self, path: Path) -> None:
        series = {
            f"{row.model}, {row.device.name}, threads {row.threads}": by_percentile(row.samples_ms)
            for row in self.results
        }
        latency = Chart("Latency, ms", "percentile of runs", series)
        write_page(path, "benchmark.html", title="Benchmark", benchmark=self, columns=COLUMNS, latency=latency)
