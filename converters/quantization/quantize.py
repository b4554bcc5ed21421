"""Make a graph's layers int8.

torchao's `prepare_pt2e` and `convert_pt2e` are not used: they observe and convert a whole graph for one choice of
layers, and ranking the layers tries one choice for each.
"""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from converters.graph.graph import Graph
from converters.graph.nodes import (
    CONV,
    LINEAR,
    RECURRENCES,
    arguments,
    aten,
    has_constant_weights,
    is_call,
    only_user,
    shape,
    source,
    weights_of,
)
from converters.quantization.calibration import Range, Ranges
from converters.quantization.operators import dequantize_weight, fake_quantize, fake_quantize_rows
from converters.quantization.weights import quantize_rows
from converters.rewrites.recurrence import is_single_layer

MIN_WEIGHTS = 32  # a smaller layer, such as one that turns colour into grey, would gain nothing
MIN_RANGE = 1e-3
MAX_RESCALING = 128  # XNNPACK refuses a layer whose sums are scaled up by 256 or more on their way out


@dataclass(frozen=True)
class Recipe:
    """What a runtime's int8 kernels can do."""

    weight_limit: int = 127
    activation_type: torch.dtype = torch.int8
    weights_only: bool = False
    activations: tuple[Any, ...] = ()  # beside ReLU, the operators that it runs on a layer's int8 output
    float_linear_outputs: bool = False  # it has a product of int8 tensors that gives floats
    # These find their input's range at run time, and give floats.
    dynamic_rows: int = 0  # linears of up to this many rows
    min_dynamic_recurrence: float = math.inf  # recurrences with this many recurrent weights in a direction


def layers_of(graph: Graph) -> dict[str, Node]:
    """Those that can be int8, by their module's name. A module's later layers are numbered: `rnn`, `rnn#2`."""
    layers, counts = {}, Counter[str]()
    for node in graph.calls(CONV, LINEAR, *RECURRENCES):
        name = node.meta["module"]
        if not name or not has_constant_weights(node) or shape(weights_of(node)[0]).numel() < MIN_WEIGHTS:
            continue
        if node.target not in RECURRENCES or is_single_layer(node):
            counts[name := "_".join(name.split())] += 1
            layers[name if counts[name] == 1 else f"{name}#{counts[name]}"] = node
    return layers


def quantization_parameters(span: Range, dtype: torch.dtype, min_scale: float = 0) -> tuple[Any, ...]:
    """For `fake_quantize`: 256 values that cover the range, and of which one is zero."""
    low, high, limits = min(span[0], 0.0), max(span[1], 0.0), torch.iinfo(dtype)
    scale = float(torch.tensor(max((high - low) / 255, MIN_RANGE / 255, min_scale)))
    return scale, round(limits.min - low / scale), limits.min, limits.max, dtype


def _clips_at_zero(node: Node) -> bool:
    """ReLU and ReLU6, which a range that starts at zero applies by itself."""
    return is_call(node, aten.relu.default) or (is_call(node, aten.hardtanh.default) and arguments(node)[1] == 0)


@dataclass
class _Quantizer:
    graph: Graph
    recipe: Recipe
    ranges: dict[str, Range]

    def int8_weight(self, layer: Node, weight: Tensor, limit: int, min_scales: Tensor | float = 0) -> Node:
        return self.graph.insert(layer, dequantize_weight, *quantize_rows(weight, limit, min_scales))

    def round_result(self, node: Node, span: Range, min_scale: float = 0) -> None:
        """Where only a pool leads to the next layer, that layer's range serves both, so nothing is rounded twice."""
        if (pool := only_user(node)) and pool.target == aten.max_pool2d.default:
            span = self.ranges.get(pool.name, span)
        parameters = quantization_parameters(span, self.recipe.activation_type, min_scale)
        self.ranges[self.graph.append(node, fake_quantize, *parameters).name] = span

    def recurrence(self, layer: Node) -> None:
        """Its state's rounding at each step is left to the lowering, and so out of simulations."""
        x, state, parameters, *settings = arguments(layer)
        if parameters[1].numel() >= self.recipe.min_dynamic_recurrence:
            x = self.graph.insert(layer, fake_quantize_rows, x)
        rounded = [self.int8_weight(layer, tensor, 127) if tensor.ndim == 2 else tensor for tensor in parameters]
        layer.args = (x, state, rounded, *settings)

    def convolution_or_linear(self, layer: Node) -> None:
        recipe, is_linear = self.recipe, layer.target == LINEAR
        x, weight, bias, *settings = arguments(layer)
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        if recipe.weights_only or (is_linear and shape(x)[:-1].numel() <= recipe.dynamic_rows):
            x = x if recipe.weights_only else self.graph.insert(layer, fake_quantize_rows, x)
            layer.args = (x, self.int8_weight(layer, weight, recipe.weight_limit), bias, *settings)
            return

        parameters = quantization_parameters(self.ranges[source(layer).name], recipe.activation_type)
        rounded = self.graph.insert(layer, fake_quantize, x, *parameters)
        # The bias must fit in 32 bits at the scale of the products.
        int8_weight = self.int8_weight(layer, weight, recipe.weight_limit, bias.abs() / parameters[0] / 2**30)
        layer.args = (rounded, int8_weight, bias, *settings)

        after, min_scale = only_user(layer), parameters[0] * float(arguments(int8_weight)[1].max()) / MAX_RESCALING
        if after and _clips_at_zero(after):
            self.graph.redirect(after, layer)
            self.round_result(layer, self.ranges[after.name], min_scale)
        elif after and after.target in recipe.activations:
            self.round_result(layer, self.ranges[layer.name], min_scale)
            self.round_result(after, self.ranges[after.name])
        elif not (is_linear and recipe.float_linear_outputs):
            self.round_result(layer, self.ranges[layer.name], min_scale)


def quantize(graph: Graph, ranges: Ranges, recipe: Recipe, keep_float: Collection[str] = ()) -> Graph:
    """A copy with quantize and dequantize operators around its layers, and int8 weights scaled per output channel."""
    quantizer = _Quantizer(graph := graph.copy(), recipe, dict(ranges))
    for name, layer in layers_of(graph).items():
        if name not in keep_float:
            (quantizer.recurrence if layer.target in RECURRENCES else quantizer.convolution_or_linear)(layer)
    return graph
