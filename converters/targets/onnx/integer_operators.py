"""Int8 layers in the exact forms that ONNX Runtime runs on its integer kernels.

It is meant to find them behind any quantize and dequantize nodes, but with a float bias or a transposed weight it
does not, and then dequantizes the weights at every run.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.onnx.ops import symbolic, symbolic_multi_out

from converters.graph.graph import Graph
from converters.graph.nodes import CONV, LINEAR, arguments, is_call, only_user, shape, source
from converters.quantization.operators import DEQUANTIZE, DEQUANTIZE_ROWS, DEQUANTIZE_WEIGHT, QUANTIZE


def _dequantized(values: Tensor, *parameters: Tensor) -> Tensor:
    return symbolic("DequantizeLinear", (values, *parameters), {"axis": 0}, dtype=torch.float32, shape=values.shape)


def gemm(rows: Tensor, weight: list[Tensor], bias: list[Tensor]) -> Tensor:
    """Of three dequantized inputs, which becomes one integer product with the scale and bias applied."""
    inputs = rows, _dequantized(*weight), _dequantized(*bias)
    return symbolic("Gemm", inputs, {"transB": 1}, dtype=torch.float32, shape=(len(rows), len(weight[0])))


def integer_conv(inputs: list[Tensor], attributes: dict[str, Any], size: list[int]) -> Tensor:
    return symbolic("QLinearConv", inputs, attributes, dtype=torch.uint8, shape=size)


def dynamic_product(x: Tensor, values: Tensor, scales: Tensor, bias: Tensor) -> Tensor:
    """One range serves all the rows. The weights are unsigned, which cannot saturate with all 8 bits."""
    rows, scale, zero_point = symbolic_multi_out(
        "DynamicQuantizeLinear", (x,), dtypes=(torch.uint8, torch.float32, torch.uint8), shapes=(x.shape, (), ())
    )
    inputs = rows, values, zero_point, torch.tensor(128, dtype=torch.uint8)
    sums = symbolic("MatMulInteger", inputs, dtype=torch.int32, shape=(*x.shape[:-1], len(scales)))
    return sums.float() * (scale * scales) + bias


def _scale_and_zero_point(node: Node) -> list[Tensor]:
    return [torch.tensor(node.args[1]), torch.tensor(node.args[2], dtype=torch.uint8)]


def _integer_bias(layer: Node) -> list[Tensor]:
    x, weight, bias, *_ = arguments(layer)
    scales = weight.args[1] * x.args[1]
    return [(bias / scales).round().int(), scales]


def _replace_linear(graph: Graph, layer: Node) -> None:
    x, weight, _ = arguments(layer)
    rows = graph.insert(layer, lambda q: DEQUANTIZE(q.reshape(-1, q.shape[-1]), *x.args[1:]), source(x))
    example = layer.meta["val"].reshape(shape(rows)[0], -1)
    product = graph.insert_call(layer, gemm, rows, weight.args[:3], _integer_bias(layer), example=example)
    if (quantize := only_user(layer)) and quantize.target == QUANTIZE:  # it must follow the Gemm, to become part of it
        graph.replace(quantize, lambda y: QUANTIZE(y, *quantize.args[1:]).reshape(shape(layer)), product)
    else:
        graph.replace(layer, torch.reshape, product, shape(layer))


def _replace_dynamic_linear(graph: Graph, layer: Node) -> None:
    rounded, weight, bias = arguments(layer)
    values, scales, *_ = arguments(weight)
    inputs = source(source(rounded)), (values.T.int() + 128).byte(), scales, bias
    graph.redirect(layer, graph.insert_call(layer, dynamic_product, *inputs, example=layer.meta["val"]))


def _replace_convolution(graph: Graph, layer: Node) -> None:
    x, weight, _, stride, padding, dilation, groups = arguments(layer)
    [quantize] = layer.users
    inputs = [
        source(x),
        *_scale_and_zero_point(x),
        *weight.args[:3],
        *_scale_and_zero_point(quantize),
        _integer_bias(layer)[0],
    ]
    attributes = {"strides": stride, "pads": [*padding, *padding], "dilations": dilation, "group": groups}
    conv = graph.insert_call(layer, integer_conv, inputs, attributes, list(shape(layer)), example=quantize.meta["val"])
    graph.redirect(quantize, conv)


def use_integer_operators(graph: Graph) -> None:
    """For export only: torch cannot run the result."""
    for layer in graph.calls(CONV, LINEAR):
        if not is_call(layer.args[1], DEQUANTIZE_WEIGHT):
            continue
        if is_call(source(layer), DEQUANTIZE_ROWS):
            _replace_dynamic_linear(graph, layer)
        else:
            (_replace_linear if layer.target == LINEAR else _replace_convolution)(graph, layer)
