"""Rewrites of the operators that only move values about: reshapes, transposes and pixel shuffles."""

import math
from functools import partial
from itertools import permutations
from typing import Any, cast

import torch
from torch import Tensor
from torch.fx import Node

from converters.graph.graph import Graph
from converters.graph.nodes import (
    ARITHMETIC,
    PERMUTE,
    RESHAPE,
    aten,
    is_call,
    is_private_call,
    shape,
    signature,
    source,
)

SHUFFLE = aten.pixel_shuffle.default
ACTIVATIONS = (
    aten.elu.default,
    aten.gelu.default,
    aten.hardswish.default,
    aten.hardtanh.default,
    aten.leaky_relu.default,
    aten.mish.default,
    aten.relu.default,
    aten.sigmoid.default,
    aten.tanh.default,
)
MAX_AXES = 5  # Core ML's limit


def apply_call(node: Node, x: Tensor) -> Tensor:
    """The node's operator, with `x` in place of its first argument."""
    return node.target(x, *node.args[1:], **node.kwargs)  # type: ignore[operator]


def _positions(size: torch.Size) -> Tensor:
    return torch.arange(size.numel(), dtype=torch.int32).reshape(size)


def _before_layout(constant: Tensor, layout: Node) -> Tensor | None:
    """A constant that meets the layout's result, as it would meet its input. None if it would grow an axis."""
    size = shape(source(layout))
    if constant.numel() == 1:
        return constant.reshape([1] * len(size))
    moved = constant.new_empty(size.numel())
    moved[apply_call(layout, _positions(size)).flatten()] = constant.expand(shape(layout)).flatten()
    moved = moved.reshape(size)
    for axis in range(len(size)):
        if (moved == (first := moved.narrow(axis, 0, 1))).all():
            moved = first
    return moved.clone() if moved.squeeze().ndim <= constant.squeeze().ndim else None


def _is_transposed_alike(node: Node, transpose: Node) -> bool:
    return node.target == transpose.target == PERMUTE and bool(node.args[1] == transpose.args[1])


def _is_cheap_to_transpose_back(node: Node, layout: Node) -> bool:
    is_small = len(shape(node)) == len(shape(layout)) and shape(node).numel() < shape(layout).numel()
    return _is_transposed_alike(node, layout) or (layout.target == PERMUTE and is_small)


def _hoist(graph: Graph, node: Node) -> Node | None:
    """Swap a pointwise operator with the layout before it. Returns the operator in its new place."""
    layout, *others = node.all_input_nodes
    if not is_private_call(layout, RESHAPE, PERMUTE, SHUFFLE) or shape(layout) != shape(node):
        return None
    constants = {id(x): _before_layout(x, layout) for x in node.args if isinstance(x, Tensor)}
    if any(x is None for x in constants.values()) or not all(_is_cheap_to_transpose_back(x, layout) for x in others):
        return None

    def moved(x: Any) -> Any:
        if not isinstance(x, Node):
            return constants.get(id(x), x)
        if x is layout or _is_transposed_alike(x, layout):
            return source(x)
        return graph.insert(node, torch.permute, x, torch.tensor(layout.args[1]).argsort().tolist())

    hoisted = graph.insert(node, partial(cast(Any, node.target), **node.kwargs), *map(moved, node.args))
    graph.replace(node, partial(apply_call, layout), hoisted)
    return hoisted


def pointwise_before_layouts(graph: Graph) -> None:
    """An activation or a scale moves up to the layer that feeds it, where it can be folded or run in int8.

    Layouts then follow one another, and can be merged. A layout that has other users stays where it is.
    """
    for node in graph.calls(*ACTIVATIONS, *ARITHMETIC):
        hoisted: Node | None = node
        while hoisted:
            hoisted = _hoist(graph, hoisted)


def _as_one_transpose(positions: Tensor) -> tuple[list[int], list[int]] | None:
    """The fewest axes, and their order, with which one transpose takes 0, 1, 2... to `positions`."""
    sizes, strides, rest = list[int](), list[int](), positions.flatten()
    while len(rest) > 1:
        breaks = (rest.diff() != rest[1]).nonzero()
        sizes.insert(0, int(breaks[0]) + 1 if len(breaks) else len(rest))
        strides.insert(0, int(rest[1]))
        rest = rest[:: sizes[0]]
    by_stride = sorted(range(len(sizes)), key=lambda axis: -strides[axis])
    size, order = [sizes[axis] for axis in by_stride], [by_stride.index(axis) for axis in range(len(sizes))]
    if math.prod(size) != positions.numel():
        return None
    return (size, order) if _positions(torch.Size(size)).permute(order).flatten().equal(positions.flatten()) else None


def _transposed(x: Tensor, size: list[int], order: list[int], result: torch.Size) -> Tensor:
    return (x.reshape(size).permute(order) if len(order) > 1 else x).reshape(result)


def _chain_up_to(last: Node) -> list[Node]:
    chain = [last]
    while is_call(source(chain[0]), RESHAPE, PERMUTE):
        chain.insert(0, source(chain[0]))
    return chain


def _positions_after(chain: list[Node]) -> Tensor:
    positions = _positions(shape(source(chain[0])))
    for node in chain:
        positions = apply_call(node, positions)
    return positions


def merge_layouts(graph: Graph) -> None:
    """A chain of reshapes and transposes becomes at most one transpose, of as few axes as can be.

    A lone transpose keeps its axes, since runtimes cancel those that they recognise.
    """
    for last in graph.calls(RESHAPE, PERMUTE):
        if all(is_call(user, RESHAPE, PERMUTE) for user in last.users):
            continue
        chain = _chain_up_to(last)
        is_lone = sum(is_call(node, PERMUTE) for node in chain) <= 1
        if is_lone and all(len(shape(node)) <= MAX_AXES for node in chain):
            continue
        if transpose := _as_one_transpose(_positions_after(chain)):
            graph.replace(last, _transposed, source(chain[0]), *transpose, shape(last))
    for node in graph.calls(RESHAPE):
        if is_call(source(node), RESHAPE):
            graph.replace(node, torch.reshape, source(source(node)), shape(node))


def transpose_operands_once(graph: Graph) -> None:
    """Where one transpose can give a batched product its operand, such as attention's heads, no reshape follows it.

    ONNX Runtime then makes the transpose part of the product.
    """
    for product in graph.calls(aten.bmm.default):
        for operand in [node for node in product.all_input_nodes if is_call(node, RESHAPE)]:
            positions = _positions_after(chain := _chain_up_to(operand))
            for order in map(list, permutations(range(3))):
                size = torch.Size(positions.shape[order.index(axis)] for axis in range(3))
                if _positions(size).permute(order).equal(positions):
                    graph.replace(operand, _transposed, source(chain[0]), size, order, positions.shape)
                    break


def merge_duplicates(graph: Graph) -> None:
    """What is computed twice is computed once."""
    known: dict[Any, Node] = {}
    for node in graph.nodes:
        if node.op == "call_function" and (first := known.setdefault(signature(node), node)) is not node:
            graph.redirect(node, first)


def transpose_for_shuffle(graph: Graph) -> None:
    """XNNPACK has no pixel shuffle, but it has the transpose that one is."""

    def shuffle(x: Tensor, factor: int) -> Tensor:
        *batch, _, height, width = x.shape
        phases = x.reshape(-1, factor, factor, height, width).permute(0, 3, 1, 4, 2)
        return phases.reshape(*batch, -1, factor * height, factor * width)

    for node in graph.calls(SHUFFLE):
        graph.replace(node, shuffle)


def expand_by_sum(graph: Graph) -> None:
    """XNNPACK cannot repeat a tensor, but its sums broadcast. For floats."""

    def expand(x: Tensor, size: torch.Size) -> Tensor:
        padded = (1,) * (len(size) - x.ndim) + x.shape
        zeros = torch.zeros([1 if old == new else new for old, new in zip(padded, size, strict=True)], dtype=x.dtype)
        return x.reshape(padded) + zeros

    for node in graph.calls(aten.expand.default):
        if node.meta["val"].is_floating_point():
            graph.replace(node, expand, source(node), shape(node))
