"""The real adb: find it, choose devices, and talk to one."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from edge.errors import InputError

SDK_FOLDERS = ("~/Android/Sdk", "~/Library/Android/sdk")
REMEDIES = {
    "unauthorized": "Unlock it and accept the USB debugging prompt.",
    "no": "Your user has no permission for its USB port: install the udev rules (android-sdk-platform-tools-common).",
}
TIMEOUT_S = 120


class DeviceTimeout(InputError):
    pass


def find_adb() -> str:
    """In the SDK that the environment names, then on PATH, then where Android Studio puts it."""
    named = [os.environ[name] for name in ("ANDROID_HOME", "ANDROID_SDK_ROOT") if os.environ.get(name)]
    tools = [[str(Path(sdk, "platform-tools").expanduser()) for sdk in sdks] for sdks in (named, SDK_FOLDERS)]
    adb = shutil.which("adb", path=os.pathsep.join([*tools[0], *os.get_exec_path(), *tools[1]]))
    if adb is None:
        raise InputError("adb was not found. Install it (sudo apt-get install adb), or set ANDROID_HOME to the SDK.")
    return adb


def _call(command: list[str], timeout_s: float) -> subprocess.CompletedProcess[str]:
    try:  # text mode also turns the old protocol's CRLF into newlines
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout_s,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise DeviceTimeout(f"adb gave no answer in {timeout_s:g} s. Check the device and its cable.") from error


@dataclass(frozen=True)
class Connection:
    adb: str
    serial: str

    def _lost(self, cause: str) -> InputError:
        reason = (cause.strip().splitlines() or ["no answer"])[-1]
        return InputError(f"lost the connection to {self.serial} ({reason}). Check the cable and run it again.")

    def attempt(self, script: str, timeout_s: float = TIMEOUT_S) -> tuple[int, str]:
        """A shell script's status and all its output. The status is echoed: older adb does not pass it on."""
        done = _call([self.adb, "-s", self.serial, "shell", f"({script}) 2>&1; echo status=$?"], timeout_s)
        if not (end := re.search(r"status=(\d+)\s*\Z", done.stdout)):
            raise self._lost(done.stderr)
        return int(end[1]), done.stdout[: end.start()]

    def run(self, *words: str) -> str:
        status, output = self.attempt(shlex.join(words))
        if status:
            raise self.failure(f"`{words[0]}` failed", output)
        return output

    def failure(self, what: str, output: str) -> InputError:
        if "No space left" in output:
            return InputError(f"the disk of {self.serial} is full. Free some space on it.")
        return InputError(f"{what} on {self.serial}: {' '.join(output.split())[-300:] or 'it printed nothing'}")

    def copy(self, direction: str, source: str, target: str) -> None:
        """`direction` is push or pull."""
        done = _call([self.adb, "-s", self.serial, direction, source, target], TIMEOUT_S)
        if done.returncode:
            self.run("true")  # tells a pulled cable from the rest
            raise self.failure(f"adb {direction} failed", done.stdout + done.stderr)


def connect(serial: str | None, every: bool) -> list[Connection]:
    adb = find_adb()
    listing = _call([adb, "devices"], TIMEOUT_S)
    if listing.returncode:
        raise InputError(f"`adb devices` failed: {listing.stderr.strip()}")
    attached = re.findall(r"^(.+?)\t(\w+)", listing.stdout, re.MULTILINE)
    serial = None if every else serial or os.environ.get("ANDROID_SERIAL")
    chosen = [(name, state) for name, state in attached if not serial or name == serial]
    names = ", ".join(name for name, _ in attached)
    if not attached:
        raise InputError("no device is attached. Plug a phone in, and turn USB debugging on.")
    if not chosen:
        raise InputError(f"no device has the serial {serial}. Attached: {names}.")
    if len(chosen) > 1 and not every:
        raise InputError(f"more than one device is attached ({names}). Choose with --serial, or use --all.")
    for name, state in chosen:
        if state != "device":
            remedy = REMEDIES.get(state, "Start Android, plug it in again, or run `adb reconnect`.")
            raise InputError(f"the device {name} is {'not accessible' if state == 'no' else state}. {remedy}")
    return [Connection(adb, name) for name, _ in chosen]
