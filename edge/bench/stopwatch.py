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

from edge.bench.foreign import Shape, noise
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


class _Foreign:
    def __init__(self, path: Path, threads: int, shape: Shape) -> None:
        module = import_module(runtime_module(path))
        self.engine, self.run, self.images = module.Artifact.engine, module.open_bare(path, threads), noise(shape)


def _images_for(runtime: Any) -> np.ndarray:
    if isinstance(runtime, _Foreign):
        return runtime.images
    return stack_images(embedded_samples("verification", runtime.metadata.geometry)[:IMAGES])[:, None]


def _time_here(
    path: str | None, threads: int, runs: int, options: dict[str, Any], shape: Shape | None
) -> dict[str, Any]:
    import_module(runtime_module(path))  # libraries count as Python's share, not the model's
    before_mb, started = memory_mb("VmRSS"), time.perf_counter()
    runtime: Any = _Foreign(Path(path), threads, shape) if path and shape else open_model(path, threads, **options)
    load_ms = 1000 * (time.perf_counter() - started)
    images, is_on_gpu = _images_for(runtime), getattr(runtime, "is_on_gpu", False)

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
        "input_shape": images.shape[1:],
    }


def serve() -> None:
    """The fresh process: a request on stdin, and the figures or the error as the last line of stdout."""
    request = json.load(sys.stdin)
    try:
        print("\n" + json.dumps(_time_here(**request)))
    except Exception as error:
        failure = (
            f"{request['path']} does not run on an input of {request['shape']}: {' '.join(str(error).split())[:300]}"
        )
        message, status = explain(InputError(failure) if request["shape"] else error)
        print("\n" + json.dumps({"error": message, "status": status}))


def time_in_fresh_process(
    path: Path | None, threads: int, runs: int, options: dict[str, Any], shape: Shape | None
) -> Measurement:
    """`options` go with a checkpoint, and `shape` is the input of a foreign file."""
    request = json.dumps(
        {"path": path, "threads": threads, "runs": runs, "options": options, "shape": shape}, default=str
    )
    program = f"import sys; sys.path[:] = {sys.path!r}; from edge.bench.stopwatch import serve; serve()"
    done = subprocess.run(
        [sys.executable, "-c", program], input=request, capture_output=True, text=True, errors="replace", check=False
    )
    sys.stderr.write(done.stderr)
    name = path.name if path else options.get("module", "bundled model")
    fault = InputError if shape else RuntimeError  # a foreign file's failure is not ours
    if done.returncode:
        last_lines = " | ".join(done.stderr.strip().splitlines()[-4:])
        raise fault(f"the process that timed {name} ended with status {done.returncode}: {last_lines}")
    figures = json.loads(done.stdout.splitlines()[-1])
    if "error" in figures:
        raise (InputError if figures["status"] == ExitStatus.BAD_INPUT else RuntimeError)(figures["error"])
    return Measurement(
        name, Device("this machine", platform.machine()), threads=threads, unchecked=bool(shape), **figures
    )
