"""What the runner takes and gives. runner/runner.cpp is the other side."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from edge.contract import Outputs

FIELDS = (
    "load_ms",
    "first_run_ms",
    "samples_ms",
    "memory_before_load_mb",
    "peak_memory_mb",
    "swapped_mb",
    "threads",
    "pinned",
)


def arguments(
    model: str, images: str, outputs: str | None, threads: int, runs: int, cores: list[int], shape: tuple[int, ...]
) -> list[str]:
    mask = sum(1 << core for core in cores)
    return [model, images, outputs or "-", str(threads), str(runs), f"{mask:x}", ",".join(map(str, shape))]


def parse_timings(printed: str, runs: int) -> dict[str, Any]:
    """Raises ValueError unless the runner timed every run."""
    line = next((line for line in reversed(printed.splitlines()) if line.startswith("{")), "{}")
    timings = json.loads(line)
    samples = timings.get("samples_ms", [])
    if set(FIELDS) - timings.keys() or len(samples) != runs or not all(0 < sample < math.inf for sample in samples):
        raise ValueError(f"it reported no complete timing of {runs} runs")
    return {name: timings[name] for name in FIELDS}


def replay(images: np.ndarray, outputs: Path, like: Outputs) -> Callable[[np.ndarray], Outputs]:
    """The runner's outputs for `images`, as a function that the gate can call on any of them.

    `like` is any batch of the server's outputs, for their shapes.
    """
    sr_size = like.sr[0].size
    values = np.fromfile(outputs, "<f4")
    if len(values) != len(images) * (sr_size + like.logits[0].size):
        raise ValueError("its outputs are incomplete")
    rows = dict(zip((image.tobytes() for image in images), values.reshape(len(images), -1), strict=True))

    def run(batch: np.ndarray) -> Outputs:
        found = np.stack([rows[image.tobytes()] for image in batch])
        parts = zip(np.split(found, [sr_size], 1), like, strict=True)
        return Outputs(*(values.reshape(len(batch), *model.shape[1:]) for values, model in parts))

    return run
