"""Int8 recurrences. ONNX's own LSTM and GRU take only floats, so a wide one becomes a Scan over its step."""

from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.fx import Node
from torch.onnx.ops import symbolic_multi_out

from converters.graph.graph import Graph
from converters.graph.nodes import RECURRENCES, arguments, is_call, weights_of
from converters.quantization.operators import DEQUANTIZE_ROWS, DEQUANTIZE_WEIGHT
from converters.rewrites import apply_rewrites
from converters.rewrites.recurrence import LSTM, Loop, unroll
from converters.targets.onnx.export import export_onnx
from converters.targets.onnx.integer_operators import use_integer_operators

GATE_ORDERS = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}  # torch's gates, in ONNX's order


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


def in_float(name: str, x: Tensor, weights: list[list[Tensor]], bias: Tensor, states: list[Tensor]) -> Any:
    """ONNX Runtime scales the int8 weights once, as it loads the file."""
    (batch, steps, _), (directions, _, hidden) = x.shape, states[0].shape
    attributes: dict[str, Any] = {"hidden_size": hidden, "direction": "bidirectional" if directions > 1 else "forward"}
    attributes |= {"linear_before_reset": 1} if name == "GRU" else {}
    inputs = x.transpose(0, 1), *(values.float() * scales for values, scales in weights), bias, None, *states
    shapes = [(steps, directions, batch, hidden), *(state.shape for state in states)]
    outputs, *finals = symbolic_multi_out(name, inputs, attributes, dtypes=[x.dtype] * len(shapes), shapes=shapes)
    return outputs.permute(2, 0, 1, 3).flatten(2), *finals


def _store_in_int8(graph: Graph, node: Node) -> None:
    """The gates are put in order here. The exporter would leave that to the app, which then holds six copies."""
    x, initial, parameters, *_ = arguments(node)
    name, states = ("LSTM", initial) if node.target == LSTM else ("GRU", [initial])

    def arranged(directions: list[Tensor]) -> Tensor:
        order = GATE_ORDERS[name]
        return torch.stack(directions).unflatten(1, (len(order), -1))[:, order].flatten(1, 2)

    weights = [
        [arranged([weight.args[0] for weight in each]), arranged([weight.args[1][:, None] for weight in each])]
        for each in (parameters[0::4], parameters[1::4])
    ]
    bias = torch.cat([arranged(parameters[2::4]), arranged(parameters[3::4])], 1)
    call = graph.insert_call(node, in_float, name, x, weights, bias, states, example=node.meta["val"])
    graph.redirect(node, graph.items(call))


def lower_recurrences(graph: Graph) -> None:
    """For export only: torch cannot run the result."""
    for node in graph.calls(*RECURRENCES):
        if is_call(node.args[0], DEQUANTIZE_ROWS):
            unroll(graph, node, Scan)
        elif is_call(weights_of(node)[0], DEQUANTIZE_WEIGHT):
            _store_in_int8(graph, node)


def attach_steps(proto: onnx.ModelProto, graph: Graph) -> None:
    loops = [node.target for node in graph.nodes if isinstance(node.target, Scan)]
    for node, loop in zip((node for node in proto.graph.node if node.op_type == "Scan"), loops, strict=True):
        node.attribute.append(
            onnx.helper.make_attribute("body", onnx.compose.add_prefix_graph(loop.body(), f"{node.name}/"))
        )
