"""The ways in which a command fails, and what it says then."""

import errno
import traceback
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path


class ExitStatus(IntEnum):
    DONE = 0
    CHECK_FAILED = 1  # or was inconclusive
    BAD_INPUT = 2  # or a missing tool
    INTERNAL_ERROR = 3


class InputError(Exception):
    """Bad input or a missing tool. The message names the cause and the remedy; commands exit with 2."""


class DamagedArtifact(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        reason = (str(cause).strip().splitlines() or [type(cause).__name__])[0][:200]
        super().__init__(f"{path} is truncated, damaged or edited ({reason}). Copy or convert it again.")


class ForeignModel(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is a model that estisr-edge did not write, so its alphabet and input are unknown. "
            "Give its PyTorch model to `python -m converters`, and use what that writes."
        )


class UnknownOperator(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"our Core ML interpreter lacks the operator {name}. Check the package on a Mac")


class CheckFailed(Exception):
    """A check ran and did not hold; commands exit with 1."""


def _system_error(error: BaseException | None) -> OSError | None:
    """Libraries such as torch wrap a failed write in an error of their own."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return error


def explain(error: Exception) -> tuple[str, ExitStatus]:
    """One line for the user, and the status to exit with."""
    if isinstance(error, InputError | CheckFailed):
        return str(error), ExitStatus.CHECK_FAILED if isinstance(error, CheckFailed) else ExitStatus.BAD_INPUT
    if (cause := _system_error(error)) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        remedy = "Free some space where the outputs go, and in the temporary folder (TMPDIR)."
        return f"the disk is full ({cause.strerror}). {remedy}", ExitStatus.BAD_INPUT
    if isinstance(error, OSError):
        return str(error), ExitStatus.BAD_INPUT
    if isinstance(error, ModuleNotFoundError):
        return f"this needs the package {error.name}. Install estisr-edge with its dependencies.", ExitStatus.BAD_INPUT
    traceback.print_exception(error)  # to stderr, which only --verbose shows
    place = traceback.extract_tb(error.__traceback__)[-1]
    summary = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return (
        f"an internal error of estisr-edge, not a fault in your files ({summary}, at {Path(place.filename).name}:"
        f"{place.lineno}). Please report it, with the output of --verbose.",
        ExitStatus.INTERNAL_ERROR,
    )


def some_of(items: Sequence[object], count: int = 3) -> str:
    """The first few, for a message that has to stay one line."""
    return ", ".join(map(str, items[:count])) + f" and {len(items) - count} more" * (len(items) > count)
