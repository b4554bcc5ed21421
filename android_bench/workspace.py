"""Our folder on the device. The runner and the models stay in it, so only what changed is pushed."""

import hashlib
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from android_bench.adb import Connection
from android_bench.claim import claimed
from edge.errors import InputError
from edge.ui.terminal import say

NAME = "estisr-edge"


def _md5(path: Path) -> str:
    """The one hash that every Android has a tool for."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


class Workspace:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        is_android = connection.attempt("test -d /data/local/tmp")[0] == 0
        self.folder = f"{'/data/local/tmp' if is_android else '/tmp'}/{NAME}"
        self.scratch = f"{self.folder}/.scratch"

    def clear(self, folder: str) -> None:
        """Remove the folder, and stop the runner. Its working directory tells it from a process that reuses its id."""
        find = f"pid=$(cat {self.scratch}/pid); [ /proc/$pid/cwd -ef {self.scratch} ] || pid="
        stop = "kill -9 $pid && while kill -0 $pid; do sleep 0.1; done"
        self.connection.attempt(f"{find}; rm -rf {folder}; {stop}", timeout_s=15)

    def sync(self, files: dict[str, Path]) -> None:
        """Make the folder hold these files, by name, and no others."""
        self.connection.run("mkdir", "-p", self.scratch)
        listing = self.connection.attempt(f"cd {self.folder} && md5sum * 2>/dev/null")[1]
        present = {name: digest for digest, _, name in (line.partition("  ") for line in listing.splitlines())}
        wanted = {name: _md5(path) for name, path in files.items()}
        if stale := [
            f"{self.folder}/{name}" for name, digest in present.items() if name and wanted.get(name) != digest
        ]:
            self.connection.run("rm", "-f", *stale)
        if changed := [name for name, digest in wanted.items() if present.get(name) != digest]:
            say(f"Pushing {len(changed)} of {len(files)} files to {self.connection.serial}")
        for name in changed:
            self.connection.copy("push", str(files[name].resolve()), f"{self.scratch}/part")
            self.connection.run("mv", f"{self.scratch}/part", f"{self.folder}/{name}")
        self.connection.run("chmod", "755", *(f"{self.folder}/{name}" for name in files))

    def start(self, words: list[str], timeout_s: float) -> tuple[int, str]:
        """Run a program in such a way that `clear` can stop it, and that it cannot start after that."""
        script = f"cd {self.scratch} && echo $$ > pid && exec {shlex.join(words)}"
        status, output = self.connection.attempt(f"sh -c {shlex.quote(script)}", timeout_s)
        self.connection.run("rm", "-f", f"{self.scratch}/pid")
        return status, output


def content_name(path: Path) -> str:
    """A name for the device that owes nothing to the user's file name."""
    return _md5(path) + path.suffix.lower()


@contextmanager
def open_workspace(connection: Connection, keep_files: bool, wait_s: float) -> Iterator[Workspace]:
    """A workspace that is ours alone, whose runner is stopped and whose scratch files go, however the block ends."""
    space = Workspace(connection)
    with claimed(connection, space.folder, wait_s) as is_still_ours:
        space.clear(space.scratch)  # a run whose cable was pulled leaves its files, and sometimes its runner
        try:
            yield space
        finally:
            with suppress(InputError):  # a device that is gone is tidied by the next run
                if is_still_ours():
                    space.clear(space.scratch if keep_files else space.folder)
