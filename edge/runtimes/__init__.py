"""Every runtime behind one small interface. Each is imported only when a file of its kind is opened."""

from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from edge.contract import Metadata, Outputs
from edge.errors import InputError
from edge.runtimes.artifact import blaming

FORMATS = {".pte": "executorch", ".onnx": "onnx", ".mlpackage": "coreml"}


class Runtime(Protocol):
    metadata: Metadata
    engine: str  # what really runs the model, for reports

    def run(self, images: np.ndarray) -> Outputs:
        """Run float32 N x 3 x 16 x 64 images in [0, 1], in any memory layout."""
        ...


def open_model(path: Any = None, threads: int | None = None, **checkpoint_options: Any) -> Runtime:
    """Open a loaded model, a checkpoint (the bundled one by default) or an artifact, which its suffix tells."""
    if not isinstance(path, str | Path) or Path(path).suffix.lower() not in FORMATS:
        return import_module("edge.runtimes.torch").open_checkpoint(path, threads, **checkpoint_options)
    if checkpoint_options:
        option = "--" + next(iter(checkpoint_options)).replace("_", "-")
        raise InputError(
            f"{option} goes with a checkpoint, and {path} is an artifact. Leave it out, or name the checkpoint."
        )
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Make it with `python -m converters`.")
    with blaming(path):
        return import_module(f"edge.runtimes.{FORMATS[path.suffix.lower()]}").Artifact(path, threads)


def artifacts_in(folder: Path, suffixes: Collection[str] = tuple(FORMATS)) -> list[Path]:
    found = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    if not found:
        raise InputError(
            f"there is no {' or '.join(suffixes)} artifact in {folder}/. Run `python -m converters` first."
        )
    return found
