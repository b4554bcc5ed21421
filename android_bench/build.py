"""Build a runner against a runtime's own wheel, once, into a folder that needs nothing but a Linux kernel."""

import hashlib
import platform
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from importlib.metadata import distribution, version
from pathlib import Path

import cmake

from edge.errors import InputError
from edge.files import cached_folder
from edge.ui.terminal import say

SOURCE = Path(__file__).parent / "runner"
PACKAGES = {"executorch": "executorch", "onnx": "onnxruntime"}  # by engine, which is named as its format is
LOADERS = {"aarch64": "ld-linux-aarch64.so.1", "x86_64": "ld-linux-x86-64.so.2"}
SYSTEM_LIBRARIES = "libc.so.6 libm.so.6 libdl.so.2 librt.so.1 libpthread.so.0 libstdc++.so.6 libgcc_s.so.1".split()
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
            "the runner builds on Linux only. Run `python -m android_bench.pack` on any Linux machine or CI job, and "
            "give the file that it writes as --runner."
        )
    name = "g++" if processor == platform.machine() else f"{processor}-linux-gnu-g++"
    if not (compiler := shutil.which(name)):
        package = "g++" if name == "g++" else f"g++-{processor.replace('_', '-')}-linux-gnu"
        raise InputError(f"building the runner needs {name}. Install it: sudo apt-get install {package}")
    return compiler


def runtime_version(engine: str) -> str:
    return version(PACKAGES[engine]).partition("+")[0]


def _package_folder(engine: str, processor: str, release: str, scratch: Path) -> Path:
    """That release of the runtime's Python package, for that processor."""
    name = PACKAGES[engine]
    if (processor, release) == (platform.machine(), runtime_version(engine)):
        return Path(str(distribution(name).locate_file(name)))
    options = ["--no-deps", "--only-binary=:all:", f"--platform=manylinux_2_28_{processor}", f"--dest={scratch}"]
    options += ["--disable-pip-version-check", f"{name}=={release}"]
    _call(f"download {name} for {processor}", sys.executable, "-m", "pip", "download", *options)
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        needed = tuple(f"{name}/{folder}/" for folder in ("include", "lib", "share", "capi"))
        wheel.extractall(scratch, [file for file in wheel.namelist() if file.startswith(needed)])
    return scratch / name


def _runtime_libraries(engine: str, package: Path) -> dict[str, Path]:
    if engine == "onnx":
        return {"libonnxruntime.so": next(package.glob("capi/libonnxruntime.so.*"))}
    return {(name := f"libexecutorch{part}.so"): package / "lib" / name for part in EXECUTORCH_LIBRARIES}


def _build(engine: str, processor: str, release: str, scratch: Path) -> Path:
    compiler = find_compiler(processor)
    say(f"Building the {PACKAGES[engine]} runner for {processor}, once.")
    build, bundle = scratch / "build", scratch / "bundle"
    package = _package_folder(engine, processor, release, scratch)
    settings = [f"-DENGINE={engine}", f"-DCMAKE_CXX_COMPILER={compiler}", f"-Dexecutorch_DIR={package}/share/cmake"]
    settings += ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={processor}"]
    program = Path(cmake.CMAKE_BIN_DIR, "cmake")
    _call("configure the runner's build", program, "-S", SOURCE, "-B", build, *settings)
    _call("build the runner", program, "--build", build)
    files = {f"{engine}-runner": build / "runner", **_runtime_libraries(engine, package)}
    for library in (LOADERS[processor], *SYSTEM_LIBRARIES):
        files[library] = Path(_call(f"find {library}", compiler, f"-print-file-name={library}").strip())
    bundle.mkdir()
    for name, file in files.items():
        shutil.copy(file, bundle / name)
    return bundle


def runner_folder(engine: str, processor: str, release: str | None = None) -> Path:
    """One engine's runner, its libraries and their loader, for `aarch64` or `x86_64`.

    The runtime's release is the one that is installed here, unless another is named.
    """
    release = release or runtime_version(engine)
    sources = b"".join(path.read_bytes() for path in sorted(SOURCE.iterdir()))
    digest = hashlib.sha256(sources + release.encode()).hexdigest()[:12]
    return cached_folder(f"runner-{engine}-{processor}-{digest}", partial(_build, engine, processor, release))


def launcher(folder: str, engine: str, processor: str) -> list[str]:
    """The start of the command that runs a copy of `runner_folder`."""
    return [f"{folder}/{LOADERS[processor]}", "--library-path", folder, f"{folder}/{engine}-runner"]
