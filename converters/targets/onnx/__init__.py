"""One .onnx file, of standard operators only."""

from dataclasses import asdict
from pathlib import Path

import onnx
import torch

from converters.graph.graph import Graph
from converters.graph.nodes import aten
from converters.quantization.int8_graph import stay_in_int8
from converters.quantization.quantize import Recipe
from converters.rewrites import apply_rewrites
from converters.rewrites.activations import elu_by_exp
from converters.rewrites.convolutions import widen_by_stride
from converters.rewrites.norms import means_as_products, norms_on_rows
from converters.targets import Lowering, Target, rewrites_with
from converters.targets.onnx.export import export_onnx
from converters.targets.onnx.integer_operators import use_integer_operators
from converters.targets.onnx.recurrences import attach_steps, lower_recurrences
from edge.contract import Metadata
from edge.outputs import SIGNATURE
from edge.runtimes.checksum import BLANK_CHECKSUM, with_checksum

IR_VERSION = 8  # what ONNX Runtime 1.14 brought; the exporter would claim a newer IR than the graph needs


def lower(graph: Graph, metadata: Metadata, path: Path) -> Lowering:
    graph = apply_rewrites(graph, [stay_in_int8, lower_recurrences, use_integer_operators])
    proto = export_onnx(graph.export(), ["image"], metadata.geometry.output_names)
    attach_steps(proto, graph)
    proto.ir_version, proto.producer_name, proto.producer_version = IR_VERSION, SIGNATURE, ""
    onnx.helper.set_model_props(proto, asdict(metadata) | {"checksum": BLANK_CHECKSUM})
    onnx.checker.check_model(proto, full_check=True)
    path.write_bytes(with_checksum(proto.SerializeToString()))
    return Lowering()


TARGET = Target(
    name="onnx",
    rewrites=rewrites_with(widen_by_stride, elu_by_exp, means_as_products, norms_on_rows),
    # Without VNNI, x86 adds two 8-bit products in 16 bits. With 7-bit weights that cannot saturate.
    recipe=Recipe(
        weight_limit=64,
        activation_type=torch.uint8,
        activations=(aten.leaky_relu.default,),
        float_linear_outputs=True,
        min_dynamic_recurrence=200_000,  # a narrower one is faster in float, as a single operator
    ),
    lower=lower,
    packages=("onnx", "onnxruntime"),
)
