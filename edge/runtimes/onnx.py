"""A .onnx file on ONNX Runtime's CPU provider. Imports no torch."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from edge.contract import Metadata, Outputs
from edge.runtimes.artifact import run_each
from edge.runtimes.checksum import matches_checksum


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Artifact:
    engine = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, path: Path, threads: int | None) -> None:
        # Unless told otherwise, the cores take an image each: one image is too little work to share.
        self.workers = 1 if threads else os.cpu_count() or 1
        self.path, self.session = path, open_session(path, threads or 1)
        stored = self.session.get_modelmeta().custom_metadata_map
        if "checksum" in stored and not matches_checksum(path.read_bytes()):  # release 0.1.0 wrote none
            raise ValueError("its checksum is wrong")
        self.metadata = Metadata.read(stored, path)

    def run(self, images: np.ndarray) -> Outputs:
        def infer(image: np.ndarray) -> Sequence[Any]:
            return self.session.run(["sr", "logits"], {"image": image})

        return run_each(infer, images, self.metadata, self.path, workers=self.workers)
