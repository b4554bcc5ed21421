"""One .onnx file, of standard operators only."""

from dataclasses import asdict
from pathlib import Path

import onnx
import torch
from torch import nn

from converters.quantization.int8_graph import stay_in_int8
from converters.quantization.layers import Recipe
from converters.rewrites.activations import elu_by_exp
from converters.rewrites.attention import flatten_attention
from converters.rewrites.norms import norms_on_rows
from converters.targets import COMMON_REWRITES, Lowering, Target
from converters.targets.onnx.integer_operators import with_integer_operators
from edge.contract import LR_SIZE, Metadata
from edge.outputs import SIGNATURE
from edge.runtimes.checksum import BLANK_CHECKSUM, with_checksum

OPSET, IR_VERSION = 18, 8  # what ONNX Runtime 1.14 brought; the exporter would claim a newer IR than the graph needs


def lower(model: nn.Module, metadata: Metadata, path: Path) -> Lowering:
    if metadata.precision == "int8":
        model = with_integer_operators(model)
    program = stay_in_int8(torch.export.export(model, (torch.zeros(1, 3, *LR_SIZE),)))
    exported = torch.onnx.export(
        program, input_names=["image"], output_names=["sr", "logits"], opset_version=OPSET, verbose=False
    )
    assert exported
    proto = exported.model_proto
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths in them
    proto.ir_version, proto.producer_name, proto.producer_version = IR_VERSION, SIGNATURE, ""
    onnx.helper.set_model_props(proto, asdict(metadata) | {"checksum": BLANK_CHECKSUM})
    onnx.checker.check_model(proto, full_check=True)
    path.write_bytes(with_checksum(proto.SerializeToString()))
    return Lowering()


TARGET = Target(
    name="onnx",
    rewrites=[*COMMON_REWRITES, flatten_attention, elu_by_exp, norms_on_rows],
    # Without VNNI, x86 adds two 8-bit products in 16 bits. With 7-bit weights that cannot saturate.
    recipe=Recipe(weight_limit=64, activation_type=torch.uint8, activations=(nn.LeakyReLU,), float_linear_outputs=True),
    lower=lower,
    packages=("onnx", "onnxruntime"),
)
