"""LSTMs and GRUs: each layer by itself, and then as one small step that advances both directions at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Node
from torch.nn import functional as F

from converters.graph.graph import Graph
from converters.graph.nodes import RECURRENCES, arguments, aten, has_constant_weights, is_call, shape
from converters.quantization.operators import DEQUANTIZE_ROWS, dequantize_weight, fake_quantize_rows

LSTM = aten.lstm.input


def _is_plain(node: Node) -> bool:
    """Not an LSTM with `proj_size`, whose two states differ in width."""
    return node.target != LSTM or len({shape(state) for state in arguments(node)[1]}) == 1


def split_recurrences(graph: Graph) -> None:
    """Each recurrence becomes single layers that have biases and take the batch first. Not one with projections."""

    def by_layers(kind: Any, x: Tensor, initial: Any, parameters: list[Tensor], *settings: Any) -> tuple[Tensor, ...]:
        has_biases, layers, _, _, is_bidirectional, is_batch_first = settings
        directions, count, finals = 1 + is_bidirectional, 4 if has_biases else 2, []
        each = [parameters[start : start + count] for start in range(0, len(parameters), count)]
        each = each if has_biases else [[*pair, *[pair[0].new_zeros(len(pair[0]))] * 2] for pair in each]
        x = x if is_batch_first else x.transpose(0, 1)
        for start in range(0, layers * directions, directions):
            own = slice(start, start + directions)
            state = [part[own] for part in initial] if kind == LSTM else initial[own]
            weights = [parameter for direction in each[own] for parameter in direction]
            x, *final = kind(x, state, weights, True, 1, 0.0, False, is_bidirectional, True)
            finals.append(final)
        return x if is_batch_first else x.transpose(0, 1), *map(torch.cat, zip(*finals, strict=True))

    for node in graph.calls(*RECURRENCES):
        if _is_plain(node) and has_constant_weights(node):
            graph.replace(node, by_layers, node.target, *node.args)


def _joined(weights: Sequence[Any]) -> Tensor:
    """One matrix of several, each a float constant or the node that dequantizes an int8 one."""
    if isinstance(weights[0], Tensor):
        return torch.cat(list(weights))
    return dequantize_weight(*(torch.cat([weight.args[part] for weight in weights]) for part in range(2)))


@dataclass(frozen=True)
class Cell:
    """A step takes each direction's projected input, then the states, whose rows are one direction after the other."""

    weights: Sequence[Any]  # the recurrent ones, for each direction
    biases: Sequence[Tensor]
    is_dynamic: bool

    def recur(self, hidden: Tensor) -> Tensor:
        rows, products = len(hidden) // len(self.weights), []
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            own = hidden[index * rows : (index + 1) * rows]
            products.append(F.linear(fake_quantize_rows(own) if self.is_dynamic else own, _joined([weight]), bias))
        return torch.cat(products)

    def gate(self, gates: Tensor, index: int) -> Tensor:
        width = shape(self.weights[0])[1]
        return gates[:, index * width : (index + 1) * width]

    def lstm_step(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        *projected, hidden, cell = inputs
        gates = torch.cat(projected) + self.recur(hidden)
        opened = gates.sigmoid()
        cell = self.gate(opened, 1) * cell + self.gate(opened, 0) * self.gate(gates, 2).tanh()
        return self.gate(opened, 3) * cell.tanh(), cell

    def gru_step(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        projected, hidden, recurred = torch.cat(inputs[:-1]), inputs[-1], self.recur(inputs[-1])
        opened = (projected + recurred).sigmoid()
        candidate = (self.gate(projected, 2) + self.gate(opened, 0) * self.gate(recurred, 2)).tanh()
        return (candidate + self.gate(opened, 1) * (hidden - candidate),)


class Loop(nn.Module):
    """Calls a step for each position of N x T x C projected inputs. Gives the outputs and the final states."""

    def __init__(self, step: Graph, directions: int) -> None:
        super().__init__()
        self.step: nn.Module = step.to_module()
        self.examples, self.directions = step.examples(), directions

    def split(self, projected: Tensor) -> list[list[Tensor]]:
        """By direction and position, as slices of one long row, which XNNPACK takes without a reshape for each."""
        flat, size = projected.flatten(1), projected.shape[2] // self.directions
        parts = [flat[:, start : start + size] for start in range(0, flat.shape[1], size)]
        return [parts[direction :: self.directions] for direction in range(self.directions)]

    def join(self, steps: list[Tensor]) -> Tensor:
        return torch.cat(steps, 1).reshape(len(steps[0]), len(steps), -1)

    def forward(self, projected: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        batch, outputs = len(projected), []
        ahead, *back = self.split(projected)
        for inputs in zip(ahead, *map(reversed, back), strict=True):
            states = self.step(*inputs, *states)
            outputs.append(states[0])
        joined = self.join(outputs)
        return torch.cat([joined[:batch], self.join(outputs[::-1])[batch:]], 2) if back else joined, *states


class LoopOnShortAxes(Loop):
    """Never lays the steps out in one row, which could pass the Neural Engine's reported limit of 16,384 an axis."""

    def split(self, projected: Tensor) -> list[list[Tensor]]:
        size = projected.shape[2] // self.directions
        starts, steps = range(0, projected.shape[2], size), range(projected.shape[1])
        return [[projected[:, step, start : start + size] for step in steps] for start in starts]

    def join(self, steps: list[Tensor]) -> Tensor:
        return torch.cat([step[:, None] for step in steps], 1)


def unroll(graph: Graph, node: Node, loop: type[Loop]) -> None:
    x, initial, parameters, *_ = arguments(node)
    input_weights, weights, input_biases, biases = (parameters[index::4] for index in range(4))
    projected = graph.insert(node, lambda x: F.linear(x, _joined(input_weights), torch.cat(input_biases)), x)
    states = [
        graph.insert(node, torch.flatten, state, 0, 1) for state in (initial if node.target == LSTM else [initial])
    ]

    cell, dtype = Cell(weights, biases, is_call(x, DEQUANTIZE_ROWS)), x.meta["val"].dtype
    sizes = [(shape(x)[0], len(bias)) for bias in biases] + [shape(state) for state in states]
    step = Graph.record(
        cell.lstm_step if node.target == LSTM else cell.gru_step, *(torch.zeros(s, dtype=dtype) for s in sizes)
    )
    outputs, *finals = node.meta["val"]
    example = (outputs, *(final.flatten(0, 1) for final in finals))
    result, *last_states = graph.items(
        graph.insert_call(node, loop(step, len(weights)), projected, *states, example=example)
    )
    graph.redirect(
        node, [result, *(graph.insert(node, torch.reshape, state, finals[0].shape) for state in last_states)]
    )


def unroll_recurrences(graph: Graph, loop: type[Loop] = Loop) -> None:
    """For the layers that `split_recurrences` leaves, float or int8. Their inputs are projected outside the loop."""
    for node in graph.calls(*RECURRENCES):
        if is_single_layer(node):
            unroll(graph, node, loop)


def is_single_layer(node: Node) -> bool:
    _, _, parameters, has_biases, layers, *_, is_batch_first = arguments(node)
    are_constant = all(not isinstance(weight, Node) or not weight.all_input_nodes for weight in parameters)
    return _is_plain(node) and are_constant and has_biases and layers == 1 and is_batch_first
