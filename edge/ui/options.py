"""The options that several commands share, and the types of their values. Imports nothing slow."""

import argparse
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge.checkpoints.source import ModelSource
from edge.contract import INPUT_RANGES, parse_any_size, size_text
from edge.errors import InputError


def add_model_options(command: argparse.ArgumentParser) -> None:
    """The options that say what a model is; `model_source` collects them."""
    group = command.add_argument_group("your own model")
    group.add_argument(
        "--module",
        metavar="FILE.py:NAME",
        help="a class or function that gives your nn.Module, also as package.module:NAME. It needs --alphabet, and "
        "takes the checkpoint's weights",
    )
    group.add_argument(
        "--input-size",
        type=image_size,
        metavar="WIDTHxHEIGHT",
        help="its input (default: 64x16); in a benchmark, also that of a foreign file whose shape is open",
    )
    add_checkpoint_options(command)


def add_checkpoint_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("checkpoint options")
    group.add_argument("--recognizer", type=Path, metavar="FILE", help="a CRNN file (default: the checkpoint's own)")
    group.add_argument(
        "--alphabet",
        metavar="CHARS",
        help="the characters after the blank, or a file that has one on each line (default for that CRNN: 0-9a-z)",
    )
    group.add_argument(
        "--input-range",
        choices=INPUT_RANGES,
        help="what that CRNN was trained on: unit is [0,1] (default), signed is [-1,1], standardized is per image",
    )
    group.add_argument(
        "--align-corners", action=argparse.BooleanOptionalAction, help="how an SRCNN's sampler was trained"
    )


def add_server_options(command: argparse.ArgumentParser) -> None:
    """The options of the commands that compare an artifact with the server model."""
    add = command.add_argument
    add(
        "--reference",
        type=Path,
        metavar="FILE",
        help="the server's recorded outputs (default: those beside the artifact)",
    )
    add("--checkpoint", type=Path, metavar="CKPT", help="run the server model now, on a GPU if there is one")
    add("--data", type=Path, help="judge on these images (default: our synthetic samples)")
    add("--samples", type=positive_int, metavar="N", help="use at most this many of them")
    add("--html", type=Path, metavar="FILE", help="write a self-contained report")
    add_accuracy_floor(command)
    add_model_options(command)


def add_accuracy_floor(command: argparse._ActionsContainer) -> None:
    command.add_argument(
        "--min-accuracy", type=percentage, metavar="PERCENT", help="fail below this share of exactly read labels"
    )


def add_threads_option(command: argparse.ArgumentParser) -> None:
    command.add_argument("--threads", type=positive_int, help="default: what suits the runtime")


def add_timing_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--threads",
        type=counts,
        nargs="+",
        action=Flatten,
        default=[1],
        metavar="N",
        help="one count, or several to sweep (default: 1)",
    )
    add("--runs", type=positive_int, default=300, help="timed runs of each (default: %(default)s)")
    add("--baseline", type=Path, metavar="FILE", help="an earlier --json; a regression beyond noise exits with 1")


class Flatten(argparse.Action):
    def __call__(self, _: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        setattr(namespace, self.dest, [number for numbers in values for number in numbers])


def counts(text: str) -> list[int]:
    """`1,2,4` means the same as `1 2 4`."""
    return [positive_int(part) for part in text.split(",")]


def model_source(args: argparse.Namespace, checkpoint: Path | None) -> ModelSource:
    described = args.recognizer, args.alphabet, args.input_range, args.align_corners
    return ModelSource(checkpoint, *described, args.module, args.input_size)


def timed_model_source(args: argparse.Namespace, checkpoint: Path | None, has_foreign_files: bool) -> ModelSource:
    """In a benchmark with foreign files and no module, --input-size is theirs alone."""
    source = model_source(args, checkpoint)
    return replace(source, input_size=None) if has_foreign_files and not args.module else source


def image_size(text: str) -> str:
    try:
        return size_text(parse_any_size(text))
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def natural_int(text: str) -> int:
    return 0 if text == "0" else positive_int(text)


def positive_float(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def percentage(text: str) -> float:
    """`95` or `95%` gives 0.95."""
    percent = float(text.removesuffix("%"))
    if not 0 <= percent <= 100 or (0 < percent < 1 and not text.endswith("%")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage. Write 95 for 95%, and 0.5% for half of one")
    return percent / 100
