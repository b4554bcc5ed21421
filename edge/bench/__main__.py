"""Latency, load time and peak memory on this machine, each model in a fresh process.

example:
  python -m edge.bench model.pth artifacts/model-int8.pte --threads 1 2
"""

import argparse
import sys
from itertools import product
from pathlib import Path

from edge.errors import InputError
from edge.outputs import DEFAULT_FOLDER
from edge.ui import cli, options


def main(args: argparse.Namespace) -> object:
    from edge.bench.regression import find_regressions, read_baseline
    from edge.bench.results import Benchmark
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
    checkpoint_options = options.model_source(args, None).options
    results = [
        time_in_fresh_process(path, threads, args.runs, checkpoint_options if format_of(path) == "torch" else {})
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
