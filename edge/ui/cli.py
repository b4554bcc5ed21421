"""How every command runs: its paths are checked, then its work is done, then it exits. Imports nothing slow."""

import argparse
import dataclasses
import gc
import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from edge.data.text_files import read_alphabet
from edge.errors import ExitStatus, InputError, explain
from edge.files import atomic
from edge.outputs import PAGE, REFERENCE, RESULT, SIGNATURE, Output, check_outputs
from edge.ui.verdict_files import withdraw_verdicts

OUTPUT_OPTIONS = ("json", "html", "record", "output", "save_sr", "draw")
GC_THRESHOLD = 100_000  # at Python's own, collecting takes a fifth of ExecuTorch's lowering


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    """A command's parser. `description` is its docstring, which ends with an example."""
    command = argparse.ArgumentParser(
        prog=f"python -m {name}", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    command.add_argument("--json", type=Path, metavar="FILE", help="write the whole result here")
    command.add_argument("--verbose", action="store_true", help="show the libraries' own messages")
    return command


def to_json(result: Any) -> str:
    """Strict JSON of a result: NaN and infinity become null, and fields left out of its repr (pictures) stay out."""

    def plain(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
        return vars(value) if isinstance(value, argparse.Namespace) else str(value)

    finite = json.loads(json.dumps(result, default=plain), parse_constant=lambda _: None)
    return json.dumps({"generator": SIGNATURE} | finite, indent=2) + "\n"


def input_paths(args: argparse.Namespace) -> dict[Path, str]:
    """Every path on the command line that is read, with its option's name."""
    given = {name: value for name, value in vars(args).items() if name not in OUTPUT_OPTIONS}
    return {
        path: name
        for name, value in given.items()
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, Path)
    }


def refuse_missing_inputs(inputs: dict[Path, str]) -> None:
    for path, name in inputs.items():
        if not path.exists():
            raise InputError(f"the {name.removesuffix('s').replace('_', ' ')} {path} does not exist. Check the path.")


def shared_outputs(args: argparse.Namespace) -> list[Output]:
    kinds = {"json": RESULT, "html": PAGE, "record": REFERENCE}
    return [Output(path, kind, f"--{name}") for name, kind in kinds.items() if (path := getattr(args, name, None))]


def parse(command: argparse.ArgumentParser) -> argparse.Namespace:
    try:
        return command.parse_args()
    except SystemExit as stop:
        if stop.code:  # a mistyped command is a run too, and must not leave an earlier "passed" standing
            lenient = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
            for name in ("--json", "--html", "--baseline"):
                lenient.add_argument(name, type=Path, nargs="?")
            args, _ = lenient.parse_known_args()
            withdraw_verdicts(shared_outputs(args), input_paths(args), "the command line was not understood")
        raise


def exit_status(result: Any) -> int:
    if status := getattr(result, "exit_status", None):
        return status
    if getattr(result, "passed", None) is False:
        return ExitStatus.CHECK_FAILED
    return ExitStatus.BAD_INPUT if getattr(result, "unreadable", None) else ExitStatus.DONE


def run(
    command: argparse.ArgumentParser,
    work: Callable[[argparse.Namespace], Any],
    own_outputs: Callable[[argparse.Namespace], list[Output]] = lambda args: [],
) -> NoReturn:
    """Parse, check the paths, do the work and exit.

    `work` prints and returns its result, which goes to `--json`. The status is 1 if the result's `passed` is false,
    and 2 if it lists `unreadable` inputs. `own_outputs` gives the files that it writes, beside the shared options'.
    """
    args = parse(command)
    from edge.ui import terminal

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that drafts and devices are tidied then too
    gc.set_threshold(GC_THRESHOLD)
    inputs, outputs = input_paths(args), shared_outputs(args)
    with terminal.attached(args.verbose):
        try:
            # All this comes before torch is imported, so that a slip of the hand costs no wait.
            outputs += own_outputs(args)
            withdraw_verdicts(outputs, inputs, "the last run did not finish")
            check_outputs(outputs, inputs)
            refuse_missing_inputs(inputs)
            if getattr(args, "alphabet", None):
                args.alphabet = read_alphabet(args.alphabet)
            result = work(args)
            if args.json:
                with atomic(args.json) as draft:
                    draft.write_text(to_json(result))
            status = exit_status(result)
        except BrokenPipeError:
            status = 141
        except KeyboardInterrupt:
            status = 130
        except Exception as error:
            message, status = explain(error)
            terminal.say(f"error: {message}")
            withdraw_verdicts(outputs, inputs, message)
    sys.exit(int(status))
