"""Every runtime behind one small interface. Each is imported only when a file of its kind is opened."""

from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from edge.contract import Metadata, Outputs
from edge.errors import InputError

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
    return import_module(f"edge.runtimes.{FORMATS[Path(path).suffix.lower()]}").open_artifact(Path(path), threads)
