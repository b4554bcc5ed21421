"""Rewrites of layer norms and means."""

import torch
from torch import Tensor
from torch.fx import Node

from converters.graph.graph import Graph
from converters.graph.nodes import (
    ADD,
    LINEAR,
    MUL,
    PERMUTE,
    arguments,
    aten,
    has_constant_weights,
    is_call,
    is_private_call,
    shape,
    source,
)

NORM, MEAN = aten.layer_norm.default, aten.mean.dim


def _is_sum_of_tokens(node: Node) -> bool:
    return is_call(node, ADD) and all(isinstance(term, Node) and shape(term) == shape(node) for term in node.args)


def keep_tokens_centred(graph: Graph) -> None:
    """XNNPACK has no layer norm. If all that is added to the tokens has mean zero, a norm only has to scale them.

    A sum or a linear is changed only where nothing but layer norms would see it. Any other input has its mean
    taken off at run time.
    """
    only_normed: set[Node] = set()
    for node in reversed(graph.nodes):
        if all(is_call(user, NORM) or (user in only_normed and _is_sum_of_tokens(user)) for user in node.users):
            only_normed.add(node)
    centred_forms: dict[Node, Node] = {}

    def centred(node: Node) -> Node:
        if node in centred_forms:
            return centred_forms[node]
        centred_forms[node] = node
        if node in only_normed and _is_sum_of_tokens(node):
            node.args = tuple(map(centred, arguments(node)))
        elif node in only_normed and is_call(node, LINEAR) and has_constant_weights(node):
            x, weight, bias = arguments(node)
            node.args = (x, weight - weight.mean(0), None if bias is None else bias - bias.mean())
        else:
            centred_forms[node] = graph.insert(node.next, lambda x: x - x.mean(-1, keepdim=True), node)
        return centred_forms[node]

    def rms_norm(x: Tensor, eps: float) -> Tensor:
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + eps)

    for norm in graph.calls(NORM):
        norm.update_arg(0, centred(source(norm)))
    for norm in graph.calls(NORM):
        graph.replace(norm, rms_norm, source(norm), arguments(norm)[4])


def norms_on_rows(graph: Graph) -> None:
    """In three dimensions ONNX Runtime fuses a sum and a norm into one operator, ten times as slow as the two."""
    for norm in graph.calls(NORM):
        graph.replace(norm, lambda x, *rest: NORM(x.reshape(-1, x.shape[-1]), *rest).reshape(x.shape))


def _are_adjacent(axes: list[int]) -> bool:
    return axes[-1] - axes[0] < len(axes)


def simplify_means(graph: Graph) -> None:
    """A sum becomes a mean, and a mean runs along adjacent axes, with no transpose before it that it does not need."""

    def sum_by_mean(x: Tensor, axes: list[int] | None, keep: bool) -> Tensor:
        means = x.mean(axes, keep)
        return means * (x.numel() // means.numel())

    def mean_then_transpose(x: Tensor, order: list[int], axes: list[int]) -> Tensor:
        return x.mean([order[axis] for axis in axes], keepdim=True).permute(order)

    def mean_of_rows(x: Tensor, axes: list[int], result: torch.Size) -> Tensor:
        others = [axis for axis in range(x.ndim) if axis not in axes]
        return x.permute(others + axes).flatten(len(others)).mean(-1, keepdim=True).reshape(result)

    for node in graph.calls(aten.sum.dim_IntList):
        if source(node).meta["val"].is_floating_point() and not node.kwargs:
            graph.replace(node, sum_by_mean)
    for node in graph.calls(MEAN):
        x, axes, _ = arguments(node)
        if not node.kwargs and is_call(x, PERMUTE) and axes[-1] < len(shape(x)) - 1:
            graph.replace(node, mean_then_transpose, *x.args, axes)
    for node in graph.calls(MEAN):
        if not node.kwargs and not _are_adjacent(arguments(node)[1]):
            graph.replace(node, mean_of_rows, *node.args[:2], shape(node))


def _as_three_axes(x: Tensor, axes: list[int]) -> Tensor:
    """Those before the adjacent `axes`, these, and those after."""
    return x.reshape(x.shape[: axes[0]].numel(), -1, x.shape[axes[-1] + 1 :].numel())


def means_as_products(graph: Graph) -> None:
    """ONNX Runtime's mean down columns is many times as slow as a product with a constant row."""

    def product(x: Tensor, axes: list[int], result: torch.Size) -> Tensor:
        columns = _as_three_axes(x, axes)
        return (torch.full((1, columns.shape[1]), 1 / columns.shape[1], dtype=x.dtype) @ columns).reshape(result)

    for node in graph.calls(MEAN):
        x, axes, _ = arguments(node)
        if not node.kwargs and shape(x)[axes[-1] + 1 :].numel() > 1:
            graph.replace(node, product, x, axes, shape(node))


def means_as_pools(graph: Graph) -> None:
    """The one mean that XNNPACK takes is a global average pool, which is fast down the columns of a matrix.

    It squares as it pools, if the product comes right before it.
    """

    def pool(x: Tensor, axes: list[int], squares: bool, result: torch.Size) -> Tensor:
        if axes == [x.ndim - 1]:
            x, axes = x.permute(-1, *range(x.ndim - 1)), [0]
        channels_last = _as_three_axes(x, axes)[:, None]
        pooled = channels_last * channels_last if squares else channels_last
        return MEAN(pooled.permute(0, 3, 1, 2), [2, 3], True).reshape(result)  # ExecuTorch transposes it back

    for node in graph.calls(MEAN):
        x, axes, _ = arguments(node)
        if not node.kwargs and (len(shape(x)), axes) != (4, [2, 3]):
            squares = is_private_call(x, MUL) and x.args[0] is x.args[1]
            graph.replace(node, pool, source(x) if squares else x, axes, squares, shape(node))
