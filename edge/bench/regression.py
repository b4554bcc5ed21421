"""Compare a benchmark with an earlier one's JSON."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.bench.results import Measurement
from edge.errors import InputError

# What a figure may grow by before it is a regression. Latency is also allowed the new run's interquartile range.
ALLOWED_GROWTH, MEMORY_NOISE_MB = 0.1, 1.0


@dataclass(frozen=True)
class BaselineRow:
    model: str
    device: str  # its model name, or else its serial
    threads: int
    p50_ms: float
    peak_memory_mb: float


def read_baseline(path: Path) -> list[BaselineRow]:
    try:
        return [
            BaselineRow(
                model=row["model"],
                device=row["device"]["model"] or row["device"]["serial"],
                threads=row["threads"],
                p50_ms=float(row["latency_ms"]["p50"]),
                peak_memory_mb=float(row["peak_memory_mb"]),
            )
            for row in json.loads(path.read_bytes())["results"]
        ]
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} holds no figures from a benchmark's --json, so it cannot be the baseline.") from error


def _growth(new: Measurement, old: BaselineRow) -> list[str]:
    interquartile_ms = float(np.ptp(np.percentile(new.samples_ms, [25, 75])))
    figures = (
        ("p50", new.latency_ms.p50, old.p50_ms, interquartile_ms, "ms"),
        ("peak memory", new.peak_memory_mb, old.peak_memory_mb, MEMORY_NOISE_MB, "MB"),
    )
    return [
        f"{name} rose from {before:.2f} to {now:.2f} {unit}"
        for name, now, before, noise, unit in figures
        if now > before * (1 + ALLOWED_GROWTH) + noise
    ]


def find_regressions(results: list[Measurement], baseline: list[BaselineRow] | None) -> list[str]:
    if baseline is None:
        return []
    regressions = []
    for new in results:
        setting = new.device.model or new.device.serial, new.threads
        earlier = {old.model: old for old in baseline if (old.device, old.threads) == setting}
        # One model against one is a comparison whatever their files are called.
        is_one_to_one = len(earlier) == 1 and len({other.model for other in results}) == 1
        old = next(iter(earlier.values())) if is_one_to_one else earlier.get(new.model)
        findings = _growth(new, old) if old else ["the baseline has no such run on this device"]
        regressions += [f"{new.model}, threads {new.threads}: {finding}" for finding in findings]
    return regressions
