"""Convert a checkpoint to one ONNX file, and check it against the server model.

example:
  python -m converters.onnx model.pth --output app/model.onnx
"""

from converters.command import run_converter

if __name__ == "__main__":
    run_converter("onnx", __doc__)
