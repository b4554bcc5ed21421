"""Turn a model into ExecuTorch, Core ML and ONNX artifacts.

>>> import converters
>>> converters.convert(net, "net.pte", alphabet="0123456789", input_size="160x32")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from converters.api import convert

__all__ = ["convert"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'converters' has no attribute {name!r}")
    return getattr(import_module("converters.api"), name)
