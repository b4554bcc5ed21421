"""A .onnx file on ONNX Runtime's CPU provider. Imports no torch."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from edge.contract import Metadata, Outputs
from edge.runtimes.artifact import DeclaredInput, check_content, run_each, suspecting_damage


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # its errors are raised as well as logged
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def is_onnx(content: bytes) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return bool(onnx.load_from_string(content).opset_import)  # it follows the graph, so a cut file lacks it
    except DecodeError:
        return False


def read_metadata(path: Path) -> Metadata:
    import onnx

    content = path.read_bytes()
    with suspecting_damage(path, check_content(path, content, lambda: is_onnx(content))):
        stored = {entry.key: entry.value for entry in onnx.load_from_string(content).metadata_props}
    return Metadata.read(stored, path)


def declared_inputs(path: Path) -> list[DeclaredInput]:
    import onnx

    graph = onnx.load(path, "protobuf", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}  # older exporters list these as inputs too
    tensors = [value.type.tensor_type for value in graph.input if value.name not in weights]
    return [
        DeclaredInput(
            tensor.elem_type == onnx.TensorProto.FLOAT,
            [size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim],
        )
        for tensor in tensors
    ]


def open_bare(path: Path, threads: int) -> Callable[[np.ndarray], Sequence[Any]]:
    """Any file with one input, without our checks."""
    session = open_session(path, threads)
    name = session.get_inputs()[0].name
    return lambda image: session.run(None, {name: image})


class Artifact:
    engine = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, path: Path, threads: int | None) -> None:
        # Unless told otherwise, the cores take an image each: one image is too little work to share.
        self.path, self.workers = path, 1 if threads else os.cpu_count() or 1
        content = path.read_bytes()
        with suspecting_damage(path, check_content(path, content, lambda: is_onnx(content))):
            self.session = open_session(path, threads or 1)
            stored = self.session.get_modelmeta().custom_metadata_map
        self.metadata = Metadata.read(stored, path)

    def run(self, images: np.ndarray) -> Outputs:
        def infer(image: np.ndarray) -> Sequence[Any]:
            return self.session.run(None, {"image": image})

        return run_each(infer, images, self.metadata, self.path, workers=self.workers)
