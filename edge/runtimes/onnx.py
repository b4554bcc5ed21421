"""A .onnx file on ONNX Runtime's CPU provider. Imports no torch."""

from pathlib import Path

import numpy as np
import onnxruntime

from edge.contract import Metadata, Outputs
from edge.runtimes.artifact import run_each


def open_session(path: Path, threads: int | None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Artifact:
    engine = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, path: Path, threads: int | None) -> None:
        self.path, self.session = path, open_session(path, threads)
        self.metadata = Metadata.read(self.session.get_modelmeta().custom_metadata_map, path)

    def run(self, images: np.ndarray) -> Outputs:
        return run_each(
            lambda image: self.session.run(["sr", "logits"], {"image": image}), images, self.metadata, self.path
        )
