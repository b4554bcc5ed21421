"""Time a model on this machine, in a fresh process so that its load time and peak memory are its own."""

import json
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from edge.bench.results import Device, Measurement
from edge.data.embedded import embedded_samples
from edge.data.samples import stack_images
from edge.errors import ExitStatus, InputError, explain
from edge.runtimes import open_model, runtime_module

WARM_UP_RUNS = 10
IMAGES = 16  # few, since they count in the model's memory


def memory_mb(field: str) -> float:
    """VmRSS or VmHWM. macOS has only the peak, in bytes; on Linux that figure would include the parent's."""
    if sys.platform == "darwin":
        import resource  # Windows has no such module

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def milliseconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - start)


def _time_here(path: str | None, threads: int, runs: int, options: dict[str, Any]) -> dict[str, Any]:
    import_module(runtime_module(path))  # libraries count as Python's share, not the model's
    before_mb, started = memory_mb("VmRSS"), time.perf_counter()
    runtime: Any = open_model(path, threads, **options)
    load_ms = 1000 * (time.perf_counter() - started)
    images = stack_images(embedded_samples("verification", runtime.metadata.geometry)[:IMAGES])[:, None]
    is_on_gpu = getattr(runtime, "is_on_gpu", False)

    def timed(image: np.ndarray) -> float:
        return runtime.gpu_milliseconds(image) if is_on_gpu else milliseconds(runtime.run, image)

    samples = [timed(image) for image in islice(cycle(images), WARM_UP_RUNS + runs)]
    return {
        "engine": runtime.engine,
        "load_ms": load_ms,
        "first_run_ms": samples[0],
        "samples_ms": samples[WARM_UP_RUNS:],
        "memory_before_load_mb": before_mb,
        "peak_memory_mb": memory_mb("VmHWM"),
        "gpu_peak_memory_mb": runtime.gpu_peak_memory_mb() if is_on_gpu else None,
    }


def serve() -> None:
    """The fresh process: a request on stdin, and the figures or the error as the last line of stdout."""
    try:
        print("\n" + json.dumps(_time_here(**json.load(sys.stdin))))
    except Exception as error:
        message, status = explain(error)
        print("\n" + json.dumps({"error": message, "status": status}))


def time_in_fresh_process(path: Path | None, threads: int, runs: int, options: dict[str, Any]) -> Measurement:
    request = json.dumps({"path": path, "threads": threads, "runs": runs, "options": options}, default=str)
    program = f"import sys; sys.path[:] = {sys.path!r}; from edge.bench.stopwatch import serve; serve()"
    done = subprocess.run(
        [sys.executable, "-c", program], input=request, capture_output=True, text=True, errors="replace", check=False
    )
    sys.stderr.write(done.stderr)
    name = path.name if path else options.get("module", "bundled model")
    if done.returncode:
        last_lines = " | ".join(done.stderr.strip().splitlines()[-4:])
        raise RuntimeError(f"the process that timed {name} ended with status {done.returncode}: {last_lines}")
    figures = json.loads(done.stdout.splitlines()[-1])
    if "error" in figures:
        raise (InputError if figures["status"] == ExitStatus.BAD_INPUT else RuntimeError)(figures["error"])
    return Measurement(name, Device("this machine", platform.machine()), threads=threads, **figures)
