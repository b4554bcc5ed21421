"""An int8 recurrence as a Scan over its step, since ONNX's own LSTM and GRU take only floats."""

from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic_multi_out

from converters.graph.graph import Graph
from converters.graph.nodes import RECURRENCES, is_call
from converters.quantization.operators import DEQUANTIZE_ROWS
from converters.rewrites import apply_rewrites
from converters.rewrites.recurrence import Loop, unroll
from converters.targets.onnx.export import export_onnx
from converters.targets.onnx.integer_operators import use_integer_operators


class Body(nn.Module):
    """A step in Scan's order: the states come first, and each direction's output follows the new states."""

    def __init__(self, step: nn.Module, directions: int) -> None:
        super().__init__()
        self.step, self.directions = step, directions

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        states = self.step(*inputs[-self.directions :], *inputs[: -self.directions])
        return *states, *(rows.clone() for rows in states[0].chunk(self.directions))


class Scan(Loop):
    """For export only. The exporter cannot write a graph as an attribute, so `attach_steps` adds the body."""

    def __init__(self, step: Graph, directions: int) -> None:
        super().__init__(apply_rewrites(step, [use_integer_operators]), directions)

    def body(self) -> onnx.GraphProto:
        examples = (*self.examples[self.directions :], *self.examples[: self.directions])
        return export_onnx(torch.export.export(Body(self.step, self.directions).eval(), examples)).graph

    def forward(self, projected: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        time_axes, directions = [1] * self.directions, list(range(self.directions))
        attributes: dict[str, Any] = {
            "num_scan_inputs": self.directions,
            "scan_input_axes": time_axes,
            "scan_output_axes": time_axes,
            "scan_input_directions": directions,
            "scan_output_directions": directions,
        }
        shapes = [*(state.shape for state in states), *[(*projected.shape[:2], states[0].shape[1])] * self.directions]
        inputs = (*states, *projected.chunk(self.directions, 2))
        results = symbolic_multi_out("Scan", inputs, attributes, dtypes=[torch.float32] * len(shapes), shapes=shapes)
        return torch.cat(list(results[len(states) :]), 2), *results[: len(states)]


def scan_recurrences(graph: Graph) -> None:
    for node in graph.calls(*RECURRENCES):
        if is_call(node.args[0], DEQUANTIZE_ROWS):
            unroll(graph, node, Scan)


def attach_steps(proto: onnx.ModelProto, graph: Graph) -> None:
    loops = [node.target for node in graph.nodes if isinstance(node.target, Scan)]
    for node, loop in zip((node for node in proto.graph.node if node.op_type == "Scan"), loops, strict=True):
        node.attribute.append(
            onnx.helper.make_attribute("body", onnx.compose.add_prefix_graph(loop.body(), f"{node.name}/"))
        )
