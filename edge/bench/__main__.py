"""Latency, load time and peak memory on this machine, each model in a fresh process.

examples:
  python -m edge.bench model.pth artifacts/model-int8.pte --threads 1 2
  python -m edge.bench other-ocr.onnx --input-size 192x48   # a file that we did not write
"""

import argparse
import os
import sys
from itertools import product
from pathlib import Path

from edge.errors import InputError
from edge.outputs import DEFAULT_FOLDER
from edge.ui import cli, options


def main(args: argparse.Namespace) -> object:
    from edge.bench.foreign import Shape, input_shape, is_foreign
    from edge.bench.regression import find_regressions, read_baseline
    from edge.bench.results import Benchmark, remark_on_threads
    from edge.bench.stopwatch import time_in_fresh_process
    from edge.bench.views import present
    from edge.runtimes import artifacts_in, find_artifacts, format_of
    from edge.ui.terminal import say, track

    models: list[Path | None] = [*find_artifacts(args.models)] if args.models else [None, *artifacts_in(DEFAULT_FOLDER)]
    if sys.platform != "darwin" and (packages := [path for path in models if format_of(path) == "coreml"]):
        reason = f"{packages[0]} needs a Mac to be timed: our interpreter's speed says nothing of Core ML's."
        if len(packages) == len(models):
            raise InputError(reason)
        say(f"Left out: {reason}")
        models = [path for path in models if path not in packages]
    baseline = read_baseline(args.baseline) if args.baseline else None
    shapes: dict[Path | None, Shape] = {
        path: input_shape(path, args.input_size) for path in models if path and is_foreign(path)
    }
    source = options.timed_model_source(args, None, bool(shapes))
    remark_on_threads(args.threads, os.cpu_count() or 0, "This machine")
    results = [
        time_in_fresh_process(
            path, threads, args.runs, source.options if format_of(path) == "torch" else {}, shapes.get(path)
        )
        for path, threads in track(list(product(models, args.threads)), "Timing")
    ]
    present(benchmark := Benchmark(results, regressions=find_regressions(results, baseline)), args.html)
    return benchmark


if __name__ == "__main__":
    command = cli.parser("edge.bench", __doc__)
    command.add_argument(
        "models", nargs="*", type=Path, metavar="MODEL", help="default: the bundled one, and all in artifacts/"
    )
    options.add_timing_options(command)
    command.add_argument("--html", type=Path, metavar="FILE", help="write a self-contained report")
    options.add_model_options(command)
    cli.run(command, main)
