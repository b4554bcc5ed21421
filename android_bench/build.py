"""Build the runner against ExecuTorch's own wheel, once, into a folder that needs nothing but a Linux kernel."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import distribution, version
from pathlib import Path

import cmake

from edge.errors import InputError
from edge.ui.terminal import say

SOURCE = Path(__file__).parent / "runner"
LOADERS = {"aarch64": "ld-linux-aarch64.so.1", "x86_64": "ld-linux-x86-64.so.2"}
SYSTEM_LIBRARIES = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libstdc++.so.6", "libgcc_s.so.1")
EXECUTORCH_LIBRARIES = ("", "_threadpool", "_backend_xnnpack", "_kernels_optimized", "_kernels_quantized")


def _call(purpose: str, *command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        last_lines = "\n".join((done.stdout + done.stderr).strip().splitlines()[-8:])
        raise InputError(
            f"could not {purpose}. Mend the cause below, or give --runner (docs/devices.md).\n{last_lines}"
        )
    return done.stdout


def find_compiler(processor: str) -> str:
    if sys.platform != "linux":
        raise InputError(
            "the runner builds itself on Linux only. Build it with the NDK (docs/devices.md) and give --runner."
        )
    name = "g++" if processor == platform.machine() else f"{processor}-linux-gnu-g++"
    if not (compiler := shutil.which(name)):
        package = "g++" if name == "g++" else f"g++-{processor.replace('_', '-')}-linux-gnu"
        raise InputError(f"building the runner needs {name}. Install it: sudo apt-get install {package}")
    return compiler


def _wheel_contents(processor: str, scratch: Path) -> Path:
    if processor == platform.machine():
        return Path(str(distribution("executorch").locate_file("executorch")))
    options = ["--no-deps", "--only-binary=:all:", f"--platform=manylinux_2_28_{processor}", f"--dest={scratch}"]
    options.append("--disable-pip-version-check")
    wanted = f"executorch=={version('executorch').partition('+')[0]}"
    _call(f"download ExecuTorch for {processor}", sys.executable, "-m", "pip", "download", *options, wanted)
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        needed = tuple(f"executorch/{folder}/" for folder in ("include", "lib", "share"))
        wheel.extractall(scratch, [name for name in wheel.namelist() if name.startswith(needed)])
    return scratch / "executorch"


def runner_folder(processor: str) -> Path:
    """The runner, its libraries and their loader, for `aarch64` or `x86_64`."""
    sources = b"".join(path.read_bytes() for path in sorted(SOURCE.iterdir()))
    digest = hashlib.sha256(sources + version("executorch").encode()).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "estisr-edge")
    folder = cache / f"runner-{processor}-{digest}"
    if folder.is_dir():
        return folder
    compiler = find_compiler(processor)
    say(f"Building the runner for {processor}, once.")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        build, bundle = Path(name, "build"), Path(name, "bundle")
        executorch = _wheel_contents(processor, Path(name))
        settings = [f"-DCMAKE_CXX_COMPILER={compiler}", f"-Dexecutorch_DIR={executorch}/share/cmake"]
        settings += ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={processor}"]
        program = Path(cmake.CMAKE_BIN_DIR, "cmake")
        _call("configure the runner's build", program, "-S", SOURCE, "-B", build, *settings)
        _call("build the runner", program, "--build", build)
        files = [build / "runner", *(executorch / f"lib/libexecutorch{part}.so" for part in EXECUTORCH_LIBRARIES)]
        for library in (LOADERS[processor], *SYSTEM_LIBRARIES):
            files.append(Path(_call(f"find {library}", compiler, f"-print-file-name={library}").strip()))
        bundle.mkdir()
        for file in files:
            shutil.copy(file, bundle)
        if not folder.is_dir():  # another process may have finished first
            bundle.rename(folder)
    return folder


def launcher(folder: str, processor: str) -> list[str]:
    """The start of the command that runs a copy of `runner_folder`."""
    return [f"{folder}/{LOADERS[processor]}", "--library-path", folder, f"{folder}/runner"]
