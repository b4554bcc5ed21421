"""What a device is, and the state that it is in. Without getprop or dumpsys, those facts are None."""

import re
import time
from dataclasses import dataclass

from android_bench.adb import Connection
from edge.bench.results import Device
from edge.errors import InputError
from edge.ui.terminal import say

PROCESSORS = {"arm64-v8a": "aarch64", "aarch64": "aarch64", "x86_64": "x86_64"}
COOL_BATTERY_C = 37
POLL_S = 5
_CORES = """
grep Cpus_allowed: /proc/self/status
for cpu in /sys/devices/system/cpu/cpu[0-9]*; do
  [ "$(cat $cpu/online 2>/dev/null)" = 0 ] ||
    echo "core ${cpu##*cpu} $(cat $cpu/cpu_capacity $cpu/cpufreq/cpuinfo_max_freq 2>/dev/null | tr '\\n' ' ')"
done
"""


def identify(connection: Connection) -> Device:
    _, listing = connection.attempt(
        "for p in ro.product.model ro.soc.model ro.board.platform ro.build.version.release ro.product.cpu.abi; "
        'do echo "$(getprop $p 2>/dev/null)"; done; uname -m'
    )
    model, soc, board, android, abi, machine = (line.strip() or None for line in listing.splitlines()[-6:])
    # A 64-bit kernel can carry a 32-bit Android, so the ABI comes first.
    if (processor := abi or machine) not in PROCESSORS:
        raise InputError(
            f"{connection.serial} is a 32-bit or unknown device ({processor}). ExecuTorch needs arm64 or x86_64."
        )
    return Device(connection.serial, PROCESSORS[processor], model, soc or board, android)


def cores_by_speed(connection: Connection) -> list[int]:
    """The cores that the shell may use, fastest first."""
    return parse_cores(connection.attempt(_CORES)[1])


def parse_cores(listing: str) -> list[int]:
    allowed = re.search(r"Cpus_allowed:\s*([0-9a-f,]+)", listing)
    mask = int(allowed[1].replace(",", ""), 16) if allowed else -1
    rows = [list(map(int, row.split())) for row in re.findall(r"^core ([\d ]+)$", listing, re.MULTILINE)]
    return [
        core
        for core, *_ in sorted(rows, key=lambda row: (row[1:], row[0]), reverse=True)
        if mask >> core & 1 and core < 64
    ]


@dataclass(frozen=True)
class Heat:
    status: int | None  # Android's thermal status: 0 is none, and from 1 on it throttles
    battery_c: float | None

    @property
    def is_hot(self) -> bool:
        return bool(self.status) or (self.battery_c or 0) > COOL_BATTERY_C


def read_heat(connection: Connection) -> Heat:
    _, listing = connection.attempt("dumpsys thermalservice; dumpsys battery")
    status, battery = (
        re.search(rf"^\s*{name}: (-?\d+)", listing, re.MULTILINE) for name in ("Thermal Status", "temperature")
    )
    is_plausible = battery is not None and -300 < int(battery[1]) < 1000
    return Heat(int(status[1]) if status else None, int(battery[1]) / 10 if battery and is_plausible else None)


def wait_to_cool(connection: Connection, limit_s: float) -> Heat:
    deadline, heat = time.monotonic() + limit_s, read_heat(connection)
    if heat.is_hot and limit_s:
        say(f"{connection.serial} is hot. Waiting up to {limit_s:g} s for it to cool.")
    while heat.is_hot and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(POLL_S, left))
        heat = read_heat(connection)
    return heat
