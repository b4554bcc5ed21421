"""Convert a checkpoint to a Core ML package for iOS 17 and later, and check it against the server model.

example:
  python -m converters.coreml model.pth --output app/model.mlpackage
"""

from converters.command import run_converter

if __name__ == "__main__":
    run_converter("coreml", __doc__)
