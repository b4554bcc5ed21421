"""The options and the work that the converter commands share. Imports nothing slow."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from edge import cli
from edge.errors import InputError

if TYPE_CHECKING:
    from converters.conversion import Job

# The first of each is its default.
PRECISIONS = {"executorch": ("int8", "fp32"), "coreml": ("fp16", "int8", "fp32"), "onnx": ("int8", "fp32")}


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    command = cli.parser(name, description)
    command.add_argument("checkpoint", nargs="?", type=Path, metavar="CKPT", help="default: the bundled model")
    command.add_argument(
        "--calibration", type=Path, metavar="DATA", help="images that set int8's ranges (default: our synthetic ones)"
    )
    cli.add_checkpoint_options(command)
    return command


def add_output_options(command: argparse.ArgumentParser, output_help: str) -> None:
    command.add_argument("--output", type=Path, metavar="PATH", help=output_help)
    command.add_argument("--no-verify", dest="verify", action="store_false", help="skip the parity check")


def job_from(args: argparse.Namespace) -> "Job":
    from converters.conversion import Job

    job = Job(args.checkpoint, cli.checkpoint_options(args), args.calibration)
    _ = job.calibration, job.model  # bad input is refused before a toolchain loads
    return job


def run_converter(name: str, description: str | None) -> NoReturn:
    def main(args: argparse.Namespace) -> object:
        from converters.conversion import convert
        from converters.targets import target_named
        from edge.report import Report

        job, target = job_from(args), target_named(name)
        output = args.output or job.default_output(target, args.precision)
        if output.suffix != target.suffix:
            raise InputError(f"--output must be a file name that ends in {target.suffix}, not {output}.")
        conversion = convert(job, target, args.precision, output, args.verify)
        print(conversion.summary())
        if conversion.parity:
            Report([conversion.parity]).show()
        return argparse.Namespace(**vars(conversion), passed=True, unreadable=job.unreadable)

    command = parser(f"converters.{name}", description)
    command.add_argument(
        "--precision", choices=PRECISIONS[name], default=PRECISIONS[name][0], help="default: %(default)s"
    )
    add_output_options(command, "default: artifacts/<checkpoint>-<precision>.<suffix>")
    cli.run(command, main)
