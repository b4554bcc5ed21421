"""torch's ONNX exporter, less what it writes about this machine."""

from collections.abc import Sequence

import onnx
import torch
from torch.export import ExportedProgram

OPSET = 18


def export_onnx(program: ExportedProgram, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> onnx.ModelProto:
    exported = torch.onnx.export(program, input_names=inputs, output_names=outputs, opset_version=OPSET, verbose=False)
    assert exported
    proto = exported.model_proto
    body = proto.graph
    for part in (body, *body.node, *body.input, *body.output, *body.value_info, *body.initializer):
        part.ClearField("metadata_props")  # stack traces, with paths in them
    return proto
