"""An artifact's time by operator, from its runtime's own profiler."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from rich.table import Table

from edge.data.embedded import embedded_samples
from edge.data.samples import stack_images
from edge.errors import InputError
from edge.runtimes import format_of, open_model
from edge.runtimes.executorch import operator_times_ms
from edge.ui.terminal import show

RUNS = 20


def onnx_events(path: Path, images: np.ndarray, threads: int, folder: Path) -> Iterator[tuple[str, float]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "run")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    for image in images:
        session.run(None, {"image": image})
    for event in json.loads(Path(session.end_profiling()).read_bytes()):
        if event["cat"] == "Node":
            yield event["args"]["op_name"], event["dur"] / 1e3


def profile(path: Path, threads: int) -> dict[str, dict[str, float]]:
    profilers = {
        "executorch": lambda path, images, threads, folder: operator_times_ms(path, images),
        "onnx": onnx_events,
    }
    if format_of(path) not in profilers:
        raise InputError(f"--profile takes a .pte or .onnx, not {path}. Xcode profiles Core ML (docs/devices.md).")
    # Opening it refuses a damaged file, and sizes ExecuTorch's thread pool.
    geometry = open_model(path, threads).metadata.geometry
    times: dict[str, float] = {}
    calls: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        images = stack_images(embedded_samples("verification", geometry)[:RUNS])[:, None]
        for name, elapsed_ms in profilers[format_of(path)](path, images, threads, Path(folder)):
            times[name] = times.get(name, 0) + elapsed_ms / RUNS
            calls[name] += 1
    results = {
        name: {"ms": times[name], "calls": calls[name] / RUNS} for name in sorted(times, key=lambda n: -times[n])
    }
    table = Table("operator", "calls", "ms", "share", caption="The profiler adds a little to each call.")
    for name, row in results.items():
        table.add_row(name, f"{row['calls']:.0f}", f"{row['ms']:.3f}", f"{row['ms'] / sum(times.values()):.1%}")
    show(table)
    return results
