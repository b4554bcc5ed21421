"""Latency, peak memory and parity of .pte and .onnx files on an attached device.

examples:
  python -m android_bench artifacts/mobile-int8.pte artifacts/mobile-int8.onnx --threads 1 2 4 --html phone.html
  python -m android_bench other-ocr.onnx --input-size 192x48   # a file that we did not write
"""

import argparse
from pathlib import Path

from edge.errors import InputError
from edge.ui import cli, options

DEFAULT_SAMPLES, MAX_SAMPLES = 256, 1000
SUFFIXES = (".pte", ".onnx")


def main(args: argparse.Namespace) -> object:
    from android_bench.adb import connect
    from android_bench.benchmark import Outcome, Settings, benchmark_device
    from android_bench.cases import BenchmarkCase
    from edge.bench.foreign import is_foreign
    from edge.bench.regression import find_regressions, read_baseline
    from edge.bench.results import Benchmark
    from edge.bench.views import present
    from edge.parity.check import ParityReport, check_for_apps
    from edge.parity.finder import ReferenceFinder
    from edge.runtimes import find_artifacts, read_metadata

    artifacts = find_artifacts(args.artifacts, SUFFIXES if args.artifacts else [".pte"])
    if others := [path for path in artifacts if path.suffix.lower() not in SUFFIXES]:
        raise InputError(
            f"{others[0]} is not a .pte or a .onnx, which the runner takes. `python -m edge.bench` times others on "
            "this machine, and docs/devices.md gives the Xcode route for an iPhone."
        )
    if args.runner and args.runner.is_dir():
        raise InputError(f"--runner {args.runner} is not a file. docs/devices.md says how to build one.")
    if args.samples and args.samples > MAX_SAMPLES:
        raise InputError(f"--samples is limited to {MAX_SAMPLES} on a device.")
    baseline = read_baseline(args.baseline) if args.baseline else None
    connections = connect(args.serial, args.all)
    foreign = list(filter(is_foreign, artifacts))
    source = options.timed_model_source(args, args.checkpoint, bool(foreign))
    finder = ReferenceFinder(args.reference, source, args.data, args.samples or DEFAULT_SAMPLES)
    cases, outcomes = [], list[Outcome]()
    for path in artifacts:
        if path in foreign:
            cases.append(BenchmarkCase.foreign(path, args.input_size))
        elif failure := check_for_apps(path, metadata := read_metadata(path)):
            outcomes.append((failure, None))
        else:
            cases.append(BenchmarkCase.checked(path, metadata, finder.reference_for(path, metadata)))
    settings = Settings(
        threads=args.threads,
        runs=args.runs,
        runner=args.runner,
        cool_s=args.cool_down,
        timeout_s=args.timeout,
        fixed_performance=args.fixed_performance,
        keep_files=not args.clean,
        min_accuracy=args.min_accuracy,
    )
    for connection in connections if cases else []:
        outcomes += benchmark_device(connection, cases, settings)
    verdicts = [result for result, _ in outcomes if result]
    parity = ParityReport(verdicts, finder.unreadable) if verdicts else None
    results = [measurement for _, measurement in outcomes if measurement]
    present(benchmark := Benchmark(results, parity, find_regressions(results, baseline)), args.html)
    return benchmark


if __name__ == "__main__":
    command = cli.parser("android_bench", __doc__)
    add = command.add_argument
    add("artifacts", nargs="*", type=Path, metavar="ARTIFACT", help="default: every .pte in artifacts/")
    which = command.add_mutually_exclusive_group()
    which.add_argument("--serial", help="the device (default: ANDROID_SERIAL, or the only one)")
    which.add_argument("--all", action="store_true", help="every attached device, side by side")
    options.add_timing_options(command)
    add("--runner", type=Path, metavar="PATH", help="the file that android_bench.pack wrote, or your own build")
    add(
        "--cool-down",
        type=options.natural_int,
        default=120,
        metavar="SECONDS",
        help="the longest wait for a hot phone (default: %(default)s)",
    )
    add(
        "--timeout",
        type=options.positive_float,
        default=300,
        metavar="SECONDS",
        help="after which a runner has hung; also the longest wait for another run (default: %(default)s)",
    )
    add("--fixed-performance", action="store_true", help="hold Android's clocks steady, and release them afterwards")
    add("--clean", action="store_true", help="also remove the runner and the model, which are kept for the next run")
    options.add_server_options(command)
    cli.run(command, main)
