"""Every runtime behind one small interface. Each is imported only when a file of its kind is opened."""

import os
from collections.abc import Collection, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from edge.contract import Metadata, Outputs
from edge.errors import InputError
from edge.outputs import DEFAULT_FOLDER, FORMATS
from edge.ui.terminal import libraries_silenced


class Runtime(Protocol):
    metadata: Metadata
    engine: str  # what really runs the model, for reports

    def run(self, images: np.ndarray) -> Outputs:
        """Run float32 N x 3 x H x W images in [0, 1], in any memory layout."""
        ...


def format_of(model: Any) -> str:
    """The runtime's name: an artifact's suffix tells it, and all else is a checkpoint or a loaded model."""
    return FORMATS.get(Path(model).suffix.lower(), "torch") if isinstance(model, str | os.PathLike) else "torch"


def missing_coreml() -> str | None:
    """Why Core ML packages can be neither written nor read here, if that is so."""
    try:
        with libraries_silenced():
            import_module("coremltools.libmilstoragepython")  # absent where pip had to build coremltools from source
    except ImportError:
        return "coremltools does not work here. It has builds for macOS and for Linux on x86-64 only."
    return None


def runtime_module(model: Any) -> str:
    return f"edge.runtimes.{format_of(model)}"


def default_threads(model: Any) -> int | None:
    """For a command, which owns its process. ExecuTorch would spread one small image over all cores, and be slower."""
    return 1 if format_of(model) == "executorch" else None


def _module_for(artifact: Path) -> ModuleType:
    """The runtime's module, once it is seen that the artifact could be opened here."""
    is_package = format_of(artifact) == "coreml"
    if not artifact.exists():
        raise InputError(f"{artifact} does not exist. Make it with `python -m converters`.")
    if is_package and (reason := missing_coreml()):
        raise InputError(f"cannot open {artifact}: {reason}")
    if artifact.is_dir() != is_package:
        raise InputError(f"{artifact} should be a {'folder' if is_package else 'file'}, as every {artifact.suffix} is.")
    return import_module(runtime_module(artifact))


def open_model(model: Any = None, threads: int | None = None, **checkpoint_options: Any) -> Runtime:
    """Open an artifact, a checkpoint (the bundled one by default) or a loaded model."""
    if format_of(model) == "torch":
        return import_module(runtime_module(model)).open_checkpoint(model, threads, **checkpoint_options)
    if checkpoint_options:
        option = "--" + next(iter(checkpoint_options)).replace("_", "-")
        raise InputError(f"{option} goes with a checkpoint, and {model} is an artifact. Name the checkpoint instead.")
    return _module_for(Path(model)).Artifact(Path(model), threads)


def read_metadata(artifact: Path) -> Metadata:
    """Without loading the artifact for running."""
    return _module_for(artifact).read_metadata(artifact)


def artifacts_in(folder: Path, suffixes: Collection[str] = tuple(FORMATS)) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)


def find_artifacts(given: Sequence[Path], suffixes: Collection[str] = tuple(FORMATS)) -> list[Path]:
    """The paths on a command line, with each folder's artifacts in its place. By default, those in artifacts/."""
    found = []
    for path in given or [DEFAULT_FOLDER]:
        if format_of(path) != "torch" or path.is_file():
            found.append(path)
        elif inside := artifacts_in(path, suffixes):
            found += inside
        else:
            kinds = " or ".join(suffixes)
            raise InputError(f"there is no {kinds} artifact in {path}/. Run `python -m converters` first.")
    return found
