"""OpenVINO's own recipes, from the stock fp32 .onnx. It is a peer in benchmarks only, and is no part of the product."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

os.environ.update(CI="true", NNCF_CI="1")  # OpenVINO and NNCF send telemetry otherwise

import nncf
import openvino
from nncf.quantization.range_estimator import RangeEstimatorParametersSet

nncf.disable_logging()

# Asked for bf16, a processor without it emulates it, which would make the peer look slow.
HAS_BF16 = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
FLOAT_OPERATORS = (
    "Add Concat Divide GRUSequence Interpolate LSTMSequence MaxPool Multiply MVN Power PRelu ReduceMean ReduceSum Sqrt "
    "Subtract"
).split()


def save_float(onnx_file: Path, path: Path) -> None:
    openvino.save_model(openvino.convert_model(onnx_file), path, compress_to_fp16=False)


def _tuned_options(model: Any) -> dict[str, Any]:
    """The fastest that we found to pass the gate: only the layers are int8, with all 8 bits and unclipped ranges."""
    products = [
        node.get_friendly_name()
        for node in model.get_ops()
        if node.get_type_name() == "MatMul" and node.input_value(1).get_node().get_type_name() != "Constant"
    ]
    return {
        "ignored_scope": nncf.IgnoredScope(names=products, types=FLOAT_OPERATORS, validate=False),
        "advanced_parameters": nncf.AdvancedQuantizationParameters(
            overflow_fix=nncf.OverflowFix.DISABLE, activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX
        ),
    }


def save_int8(onnx_file: Path, calibration: np.ndarray, is_tuned: bool, path: Path) -> None:
    model = openvino.convert_model(onnx_file)
    options = _tuned_options(model) if is_tuned else {"model_type": nncf.ModelType.TRANSFORMER}
    quantized = nncf.quantize(
        model, nncf.Dataset(calibration[:, None]), preset=nncf.QuantizationPreset.MIXED, **options
    )
    openvino.save_model(quantized, path, compress_to_fp16=False)


def open_saved(path: Path, threads: int, float_type: str) -> Callable[[np.ndarray], Sequence[Any]]:
    """From the file, since a model that is compiled from memory runs slower."""
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": float_type}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda image: request.infer([image], share_inputs=True, share_outputs=True).to_tuple()
