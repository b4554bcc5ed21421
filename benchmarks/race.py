"""Time contenders in turns, so that a machine that speeds up or slows down treats them alike."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.contenders import Contender, Infer, runner_peak_mb
from edge.bench.foreign import noise
from edge.bench.results import Latency
from edge.bench.stopwatch import memory_mb, milliseconds
from edge.ui.terminal import track

RUNS_A_TURN = 8


@dataclass(frozen=True)
class Figures:
    latency_ms: dict[int, Latency]  # by threads
    peak_memory_mb: float
    size_mb: float | None
    convert_s: float | None
    accuracy: float | None
    missed_limits: list[str] | None  # of the parity gate; None for another model


def _image(contender: Contender) -> np.ndarray:
    return noise((3, *contender.size))


def _read(infer: Infer, windows: list[np.ndarray]) -> None:
    for window in windows:
        infer(window)


def race(contenders: list[Contender], threads: int, turns: int) -> list[Latency]:
    opened = [partial(_read, one.open(threads), [_image(one)] * one.windows) for one in contenders]
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in track(range(turns), f"Timing on {threads}"):
        for times, read in zip(samples, opened, strict=True):
            # The last contender's threads spin on for a while, and its data fills the caches.
            warm_up_ms = 0.0
            while warm_up_ms < (20 if threads == 1 else 250):
                warm_up_ms += milliseconds(read)
            times += [milliseconds(read) for _ in range(RUNS_A_TURN)]
    return [Latency.of(times) for times in samples]


def _growth_mb(contender: Contender) -> float:
    contender.import_runtime()
    before = memory_mb("VmRSS")
    infer = contender.open(1)
    for _ in range(5):
        infer(_image(contender))
    return memory_mb("VmHWM") - before


def peak_memory_mb(contender: Contender) -> float:
    """A .pte: the runner's whole process. Others: what loading and running adds to a fresh Python process."""
    if isinstance(contender.model, Path) and contender.model.suffix == ".pte":
        return runner_peak_mb(contender.model, contender.size)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_growth_mb, contender).result()
