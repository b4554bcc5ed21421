"""Progress and remarks on stderr. Silent when the project is used as a library."""

import faulthandler
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import IO

from rich.console import Console
from rich.progress import Progress

PIPED_PROGRESS_S = 30

# Markup and emoji codes are off, so that users' file names and labels stay text.
_stderr = Console(stderr=True, quiet=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def escape_controls(text: str) -> str:
    """Tabs, line breaks, ESC and the like as Python writes them, so that they cannot act on a terminal or a row."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda found: found[0].encode("unicode_escape").decode(), text)


def _printable(text: str) -> str:
    return "\n".join(map(escape_controls, text.split("\n")))


def say(remark: str) -> None:
    _stderr.print(_printable(remark))


def show(result: object) -> None:
    """Print a result, such as a rich table, on stdout."""
    width = None if sys.stdout.isatty() else 200  # a log or a pipe should not get cut cells
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    console.print(_printable(result) if isinstance(result, str) else result, soft_wrap=isinstance(result, str))


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate, with a progress bar where stderr is a terminal, and a line now and then where it is not."""
    if _stderr.is_terminal and not _stderr.quiet:
        with Progress(console=_stderr, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            yield from bar.track(items, total=total, description=description)
        return
    total, last_said = total or (len(items) if isinstance(items, Sized) else None), time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last_said > PIPED_PROGRESS_S:
            say(f"{description}: {done} of {total}" if total else f"{description}: {done} done")
            last_said = time.monotonic()
        yield item


@contextmanager
def stderr_into(file: IO) -> Iterator[None]:
    """Redirect descriptor 2, where C++ libraries write, and `sys.stderr` with it."""
    saved = os.dup(2)
    try:
        os.dup2(file.fileno(), 2)
        with open(2, "w", buffering=1, errors="backslashreplace", closefd=False) as stream, redirect_stderr(stream):
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def libraries_silenced() -> Iterator[None]:
    """For a call that is known to chatter. In a command, `attached` has dealt with that already."""
    with ExitStack() as stack:
        if _stderr.quiet:
            stack.enter_context(stderr_into(stack.enter_context(Path(os.devnull).open("w"))))
        yield


@contextmanager
def attached(verbose: bool) -> Iterator[None]:
    """Turn our remarks on and, unless `verbose`, everyone else's stderr off, short of a crash."""
    with ExitStack() as stack:
        ours = stack.enter_context(os.fdopen(os.dup(2), "w", errors="backslashreplace"))
        _stderr.file, _stderr.quiet = ours, False
        stack.callback(setattr, _stderr, "quiet", True)
        stack.callback(setattr, _stderr, "file", None)
        if not faulthandler.is_enabled():
            faulthandler.enable(2, all_threads=False)
        if not verbose:
            # In a session of its own, so that Ctrl-C does not end it before us.
            words = [sys.executable, "-I", "-S", str(Path(__file__).with_name("stderr_tail.py"))]
            tail = stack.enter_context(
                subprocess.Popen(words, stdin=subprocess.PIPE, stdout=ours, start_new_session=True)
            )
            stack.callback(tail.kill)
            assert tail.stdin
            stack.enter_context(stderr_into(tail.stdin))
        yield


def cell(value: float | None, form: str) -> str:
    """A figure for a table, or a dash where there is none."""
    return "-" if value is None else format(value, form)
