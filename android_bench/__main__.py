"""Latency, peak memory and parity of .pte files on an attached device.

example:
  python -m android_bench artifacts/mobile-int8.pte --threads 1 2 4 --html phone.html
"""

import argparse
from pathlib import Path

from edge.errors import InputError
from edge.ui import cli

MAX_SAMPLES = 1000


def main(args: argparse.Namespace) -> object:
    from android_bench.adb import connect
    from android_bench.benchmark import Settings, Subject, measure
    from edge.bench.results import Benchmark, read_baseline
    from edge.parity.check import Report, check_for_apps
    from edge.parity.finder import Server, source_of
    from edge.runtimes import find_artifacts, open_model

    artifacts = find_artifacts(args.artifacts, [".pte"])
    if others := [path for path in artifacts if path.suffix.lower() != ".pte"]:
        raise InputError(
            f"{others[0]} is not a .pte, the one format that the runner takes. `python -m edge.bench` times others on "
            "this machine, and docs/devices.md gives the Xcode route for an iPhone."
        )
    if args.runner and args.runner.is_dir():
        raise InputError(f"--runner {args.runner} is not a file. docs/devices.md says how to build one.")
    if args.samples and args.samples > MAX_SAMPLES:
        raise InputError(f"--samples is limited to {MAX_SAMPLES} on a device.")
    baseline = read_baseline(args.baseline) if args.baseline else None
    connections = connect(args.serial, args.all)
    server = Server(
        args.reference, source_of(args.checkpoint, cli.checkpoint_options(args)), args.data, args.samples or 256
    )
    subjects, unfit = [], []
    for path in artifacts:
        metadata = open_model(path).metadata
        if failure := check_for_apps(path, metadata):
            unfit.append(failure)
            continue
        subjects.append(Subject(path, metadata, server.reference_for(path, metadata)))
        if not next(subjects[-1].reference.batches(), None):
            raise InputError("none of the samples can be read, so there is nothing to run.")
    settings = Settings(
        args.threads,
        args.runs,
        args.runner,
        args.cool_down,
        args.timeout,
        args.fixed_performance,
        not args.clean,
        args.min_accuracy,
    )
    outcomes = [
        outcome for connection in connections if subjects for outcome in measure(connection, subjects, settings)
    ]
    parity = Report(unfit + [checked for checked, _ in outcomes], server.unreadable)
    result = Benchmark([measured for _, measured in outcomes if measured], parity).against(baseline)
    result.show()
    if args.html:
        result.write_html(args.html)
    return result


if __name__ == "__main__":
    command = cli.parser("android_bench", __doc__)
    add = command.add_argument
    add("artifacts", nargs="*", type=Path, metavar="ARTIFACT", help="default: every .pte in artifacts/")
    which = command.add_mutually_exclusive_group()
    which.add_argument("--serial", help="the device (default: ANDROID_SERIAL, or the only one)")
    which.add_argument("--all", action="store_true", help="every attached device, side by side")
    cli.add_timing_options(command)
    add("--runner", type=Path, metavar="PATH", help="a runner that you built with the NDK")
    add(
        "--cool-down",
        type=cli.natural_int,
        default=120,
        metavar="SECONDS",
        help="the longest wait for a hot phone (default: %(default)s)",
    )
    add(
        "--timeout",
        type=cli.positive_float,
        default=300,
        metavar="SECONDS",
        help="after which a runner has hung (default: %(default)s)",
    )
    add("--fixed-performance", action="store_true", help="hold Android's clocks steady, and release them afterwards")
    add("--clean", action="store_true", help="also remove the runner and the model, which are kept for the next run")
    cli.add_server_options(command)
    cli.run(command, main)
