"""One run at a time on a device, which is left as it was found.

The claim is a shell on the device that holds a lock until its input closes. So it ends however the run does, even when
the cable is pulled, and that shell then releases the clocks.
"""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from android_bench.adb import Connection
from edge.errors import InputError
from edge.ui.terminal import say

POLL_S, RELEASE_S = 0.5, 15
SWITCH = "cmd power set-fixed-performance-mode-enabled"


def _marker(folder: str) -> str:
    """Android cannot be asked whether the mode is on, so this file exists for as long as it may be."""
    return f"{folder}.fixed-performance"


def fix_performance(connection: Connection, folder: str) -> None:
    """Android 11's steady clocks, which lie below the fastest, until the claim ends."""
    status, output = connection.attempt(f"touch {_marker(folder)} && {SWITCH} true || ! rm {_marker(folder)}")
    if status:
        raise connection.failure("--fixed-performance needs Android 11 or later, and failed", output)


def _holder_script(folder: str) -> str:
    """Its first line says what it found. The lock is on the folder's parent, which outlives --clean."""
    return f"""
    restore() {{ [ -e {_marker(folder)} ] && {SWITCH} false > /dev/null 2>&1 && rm {_marker(folder)}; }}
    exec 2>&1 9< {PurePosixPath(folder).parent}
    flock -n 0 <&9; status=$?; [ $status = 1 ] && echo busy; [ $status = 0 ] || exit
    trap restore EXIT; trap exit HUP
    if restore; then echo restored; else echo claimed; fi
    read line
    """


@contextmanager
def _holder(connection: Connection, folder: str) -> Iterator[tuple[subprocess.Popen[str], str]]:
    words = [connection.adb, "-s", connection.serial, "shell", _holder_script(folder)]
    pipe = subprocess.PIPE
    # In a session of its own, so that after Ctrl-C it lasts until the device is tidy.
    with subprocess.Popen(
        words, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as shell:
        try:
            assert shell.stdout
            yield shell, shell.stdout.readline().strip()
        finally:
            with suppress(subprocess.TimeoutExpired):
                shell.communicate("\n", RELEASE_S)
            shell.kill()


@contextmanager
def claimed(connection: Connection, folder: str, wait_s: float) -> Iterator[Callable[[], bool]]:
    """Waits for another run to end. Gives a function that says whether the claim still holds."""
    deadline, has_waited = time.monotonic() + wait_s, False
    while True:
        with _holder(connection, folder) as (shell, answer):
            if answer == "restored":
                say(f"An earlier run left {connection.serial} in fixed-performance mode. It is now off.")
            if answer in ("claimed", "restored"):
                yield lambda: shell.poll() is None
                return
        if answer != "busy":
            raise connection.failure("could not take a lock", answer)
        if time.monotonic() > deadline:
            raise InputError(f"another run is still using {connection.serial}. Let it end, or raise --timeout.")
        if not has_waited:
            say(f"Another run is using {connection.serial}. Waiting up to {wait_s:g} s for it.")
        has_waited = True
        time.sleep(POLL_S)
