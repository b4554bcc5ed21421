"""Where a device's runner comes from: it is built here, unpacked from a portable file, or is the user's own program."""

import json
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from android_bench.build import PACKAGES, launcher, runner_folder, runtime_version
from edge.errors import InputError
from edge.files import atomic
from edge.outputs import SIGNATURE

VERSION = 1  # of the portable file, and of what its runners take and give
MAX_UNPACKED_BYTES = 1 << 30
TITLES = {"executorch": "ExecuTorch", "onnx": "ONNX Runtime"}
PACK = "`python -m android_bench.pack`"


@dataclass(frozen=True)
class Runner:
    title: str  # the runtime, for reports
    files: list[Path]
    command: Callable[[str], list[str]]  # from the device's folder that holds those files


def _in_folder(folder: Path, engine: str, processor: str, version: str) -> Runner:
    command = partial(launcher, engine=engine, processor=processor)
    return Runner(f"{TITLES[engine]} {version}", sorted(folder.iterdir()), command)


def write_portable(path: Path, processors: list[str]) -> None:
    """A zip of every engine's folder for each processor."""
    manifest = {
        "format": f"{SIGNATURE} runner",
        "format_version": VERSION,
        "processors": processors,
        "versions": {engine: runtime_version(engine) for engine in PACKAGES},
    }
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for engine, processor in product(PACKAGES, processors):
            for file in sorted(runner_folder(engine, processor).iterdir()):
                archive.write(file, f"{engine}-{processor}/{file.name}", zipfile.ZIP_DEFLATED, compresslevel=1)


def _unpacked(path: Path, engine: str, processor: str, scratch: Path) -> Runner:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError("it is too large")
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["format_version"] != VERSION:
                raise InputError(
                    f"{path} is from another release of estisr-edge. Write it again with this one's {PACK}."
                )
            if processor not in manifest["processors"]:
                raise InputError(f"{path} has no runner for {processor}. Add `--processor {processor}` to {PACK}.")
            folder = f"{engine}-{processor}/"
            archive.extractall(scratch, [name for name in archive.namelist() if name.startswith(folder)])
            return _in_folder(scratch / folder, engine, processor, manifest["versions"][engine])
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged, or is not what {PACK} writes ({error}). If a CI service zipped it, unzip that."
        ) from error


def find_runner(given: Path | None, engine: str, processor: str, scratch: Path) -> Runner:
    """`given` is --runner."""
    if given is None:
        return _in_folder(runner_folder(engine, processor), engine, processor, runtime_version(engine))
    with given.open("rb") as file:
        if file.read(2) == b"PK":
            return _unpacked(given, engine, processor, scratch)
    if engine != "executorch":
        raise InputError(f"a runner of your own runs only .pte files. For a .onnx, give the file that {PACK} writes.")
    (program := scratch / "runner").write_bytes(given.read_bytes())
    return Runner(TITLES[engine], [program], lambda folder: [f"{folder}/runner"])
