"""The options and the work that the converter commands share. Imports nothing slow."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from edge import outputs
from edge.errors import InputError
from edge.outputs import ARTIFACT_SUFFIXES
from edge.ui import cli, options

if TYPE_CHECKING:
    from converters.job import Job

# The first of each is its default.
PRECISIONS = {"executorch": ("int8", "fp32"), "coreml": ("fp16", "int8", "fp32"), "onnx": ("int8", "fp32")}


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    command = cli.parser(name, description)
    add = command.add_argument
    add("checkpoint", nargs="?", type=Path, metavar="CKPT", help="default: the bundled model")
    add("--data", type=Path, help="your images, to verify on and to calibrate on (default: our synthetic words)")
    add("--calibration", type=Path, metavar="DATA", help="other images to set int8's ranges with")
    options.add_model_options(command)
    return command


def add_output_options(command: argparse.ArgumentParser, output_help: str) -> None:
    command.add_argument("--output", type=Path, metavar="PATH", help=output_help)
    proof = command.add_mutually_exclusive_group()
    proof.add_argument("--no-verify", dest="verify", action="store_false", help="skip the parity check")
    options.add_accuracy_floor(proof)


def artifact_path(args: argparse.Namespace, name: str, precision: str, folder: Path) -> Path:
    stem = args.checkpoint.stem if args.checkpoint else args.module.rpartition(":")[2] if args.module else "mobile"
    return folder / f"{stem}-{precision}{ARTIFACT_SUFFIXES[name]}"


def job_from(args: argparse.Namespace) -> Job:
    from converters.job import Job

    min_accuracy = getattr(args, "min_accuracy", None)
    job = Job(options.model_source(args, args.checkpoint), args.calibration, args.data, min_accuracy)
    job.read_inputs()
    return job


def run_converter(name: str, description: str | None) -> NoReturn:
    def output_of(args: argparse.Namespace) -> Path:
        return args.output or artifact_path(args, name, args.precision, outputs.DEFAULT_FOLDER)

    def main(args: argparse.Namespace) -> object:
        if (output := output_of(args)).suffix != ARTIFACT_SUFFIXES[name]:
            raise InputError(f"--output must be a file name that ends in {ARTIFACT_SUFFIXES[name]}, not {output}.")
        from converters.formats import convert_formats

        result = convert_formats(job_from(args), {name: (args.precision, output)}, args.verify)
        result.show()
        [conversion] = result.artifacts
        return argparse.Namespace(**vars(conversion) | vars(result))

    command = parser(f"converters.{name}", description)
    command.add_argument(
        "--precision", choices=PRECISIONS[name], default=PRECISIONS[name][0], help="default: %(default)s"
    )
    add_output_options(command, "default: artifacts/<checkpoint>-<precision>.<suffix>")
    cli.run(command, main, lambda args: outputs.artifact_outputs(output_of(args)))
