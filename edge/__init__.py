"""Text super-resolution and recognition, and the tools that measure it.

>>> import edge
>>> sr, logits = edge.load()(image)  # image: float32, N x 3 x 16 x 64, in [0, 1]
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edge.checkpoints.loading import load
    from edge.checkpoints.native import save
    from edge.models.layers.rirb import reparameterize
    from edge.models.presets import create
    from edge.parity.api import check_parity
    from edge.read.reader import Reader

__all__ = ["Reader", "check_parity", "create", "load", "reparameterize", "save"]

# ONNX Runtime reads this when it is first imported, by us or by a library; otherwise it reports to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Imported on first use, so that `import edge` and `--help` do not wait for torch.
_HOMES = {
    "Reader": "edge.read.reader",
    "check_parity": "edge.parity.api",
    "create": "edge.models.presets",
    "load": "edge.checkpoints.loading",
    "reparameterize": "edge.models.layers.rirb",
    "save": "edge.checkpoints.native",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edge' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
