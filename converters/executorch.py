"""Convert a checkpoint to a .pte for ExecuTorch's XNNPACK backend, and check it against the server model.

example:
  python -m converters.executorch model.pth --output app/model.pte
"""

from converters.command import run_converter

if __name__ == "__main__":
    run_converter("executorch", __doc__)
