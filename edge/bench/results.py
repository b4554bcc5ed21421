"""Latency and memory figures, from a device or from this machine."""

from dataclasses import dataclass, field

import numpy as np

from edge.parity.check import ParityReport
from edge.ui.terminal import say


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
    def of(cls, samples_ms: list[float]) -> Latency:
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
    unchecked: bool = False  # a foreign file, timed on noise
    input_shape: tuple[int, ...] | None = None
    latency_ms: Latency = field(init=False)
    runtime_memory_mb: float = field(init=False)

    def __post_init__(self) -> None:
        self.latency_ms = Latency.of(self.samples_ms)
        self.runtime_memory_mb = self.peak_memory_mb - self.memory_before_load_mb


@dataclass
class Benchmark:
    results: list[Measurement]
    parity: ParityReport | None = None
    regressions: list[str] = field(default_factory=list)
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        self.passed = not self.regressions and (self.parity is None or self.parity.passed)

    @property
    def unreadable(self) -> list[str]:
        return self.parity.unreadable if self.parity else []


def remark_on_threads(threads: list[int], cores: int, device: str) -> None:
    if 0 < cores < max(threads):
        say(f"{device} has only {cores} core{'s' * (cores > 1)}, so {max(threads)} threads will wait for each other.")
