"""What all commands share: options, exit statuses and JSON output. Imports nothing slow."""

import argparse
import dataclasses
import json
import math
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn

from edge.errors import CheckFailed, InputError
from edge.files import atomic

INPUT_RANGES = ("unit", "signed", "standardized")


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    """A command's parser. `description` is its docstring, which ends with an example."""
    command = argparse.ArgumentParser(
        prog=f"python -m {name}", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    command.add_argument("--json", type=Path, metavar="FILE", help="write the whole result here")
    command.add_argument("--verbose", action="store_true", help="show the libraries' own messages")
    return command


def add_checkpoint_options(command: argparse.ArgumentParser) -> None:
    """The options that go with a checkpoint; `checkpoint_options` collects them for `edge.load`."""
    group = command.add_argument_group("checkpoint options")
    group.add_argument("--recognizer", type=Path, metavar="FILE", help="a CRNN file (default: the checkpoint's own)")
    group.add_argument(
        "--alphabet", metavar="CHARS", help="that CRNN's characters, without the blank (default: 0-9a-z)"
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
    add_checkpoint_options(command)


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


def checkpoint_options(args: argparse.Namespace) -> dict[str, Any]:
    """The checkpoint options that the user gave, as keyword arguments of `edge.load`."""
    names = ("recognizer", "alphabet", "input_range", "align_corners")
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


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


def to_json(result: Any) -> str:
    """Strict JSON of a result: NaN and infinity become null, and fields left out of its repr (pictures) stay out."""

    def plain(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
        return vars(value) if isinstance(value, argparse.Namespace) else str(value)

    finite = json.loads(json.dumps(result, default=plain), parse_constant=lambda _: None)
    return json.dumps(finite, indent=2) + "\n"


def refuse_missing_inputs(args: argparse.Namespace) -> None:
    """Before torch is imported, so that a slip of the hand costs no wait."""
    for name in ("checkpoint", "model", "recognizer", "reference", "calibration", "data", "baseline"):
        if isinstance(path := getattr(args, name, None), Path) and not path.exists():
            raise InputError(f"the {name} {path} does not exist. Check the path.")


def run(command: argparse.ArgumentParser, work: Callable[[argparse.Namespace], Any]) -> NoReturn:
    """Parse, do the work and exit.

    `work` prints and returns its result, which goes to `--json`. The status is 1 if the result's `passed` is false,
    and 2 if it lists `unreadable` inputs.
    """
    args = command.parse_args()
    from edge import terminal

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that drafts and devices are tidied then too

    try:
        refuse_missing_inputs(args)
        with terminal.attached(args.verbose), atomic(args.json) if args.json else nullcontext() as draft:
            result = work(args)
            if draft:
                draft.write_text(to_json(result))
    except BrokenPipeError:
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, CheckFailed, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, CheckFailed) else 2)
    sys.exit(1 if not getattr(result, "passed", True) else 2 if getattr(result, "unreadable", None) else 0)
