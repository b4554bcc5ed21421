"""Progress and remarks on stderr. Silent when the project is used as a library."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")

# Markup and emoji codes are off, so that users' file names and labels stay text.
_stderr = Console(stderr=True, quiet=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(remark: str) -> None:
    _stderr.print(remark)


def show(result: object) -> None:
    """Print a result, such as a rich table, on stdout."""
    width = None if sys.stdout.isatty() else 200  # a log or a pipe should not get cut cells
    Console(markup=False, emoji=False, highlight=False, width=width).print(result, soft_wrap=isinstance(result, str))


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate, with a progress bar where stderr is a terminal."""
    hidden = _stderr.quiet or not _stderr.is_terminal
    with Progress(console=_stderr, transient=True, disable=hidden, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, total=total, description=description)


@contextmanager
def attached(verbose: bool) -> Iterator[None]:
    """Turn our remarks on and, unless `verbose`, everyone else's stderr off, C++ libraries' too."""
    with ExitStack() as stack:
        ours = stack.enter_context(os.fdopen(os.dup(2), "w", errors="backslashreplace"))
        _stderr.file, _stderr.quiet = ours, False
        stack.callback(setattr, _stderr, "quiet", True)
        stack.callback(setattr, _stderr, "file", None)
        if not verbose:
            nowhere = stack.enter_context(Path(os.devnull).open("w"))
            stack.callback(os.dup2, ours.fileno(), 2)
            os.dup2(nowhere.fileno(), 2)
            stack.enter_context(redirect_stderr(nowhere))
        yield


def cell(value: float | None, form: str) -> str:
    """A figure for a table, or a dash where there is none."""
    return "-" if value is None else format(value, form)
