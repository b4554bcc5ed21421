"""Rewrites of layer norms and means."""

import torch
from torch import Tensor
from torch.fx import Node

from converters.graph.graph import Graph
from converters.graph.nodes import ADD, LINEAR, arguments, aten, has_constant_weights, is_call, shape, source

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


def _is_global_pool(node: Node) -> bool:
    return len(shape(node)) == 4 and node.args[1] == [2, 3]


def means_of_rows(graph: Graph) -> None:
    """A mean or a sum runs along the last axis, where the values lie side by side. A global pool stays as it is."""

    def mean_of_rows(x: Tensor, axes: list[int], result: torch.Size) -> Tensor:
        others = [axis for axis in range(x.ndim) if axis not in axes]
        return x.permute(others + axes).flatten(len(others)).mean(-1, keepdim=True).reshape(result)

    def sum_by_mean(x: Tensor, axes: list[int] | None, keep: bool) -> Tensor:
        means = x.mean(axes, keep)
        return means * (x.numel() // means.numel())

    for node in graph.calls(aten.sum.dim_IntList):
        if source(node).meta["val"].is_floating_point() and not node.kwargs:
            graph.replace(node, sum_by_mean)
    for node in graph.calls(MEAN):
        if not node.kwargs and not _is_global_pool(node) and node.args[1] != [len(shape(node)) - 1]:
            graph.replace(node, mean_of_rows, *node.args[:2], shape(node))


def means_as_pools(graph: Graph) -> None:
    """The one mean that XNNPACK takes is a global average pool, so each row becomes a channel of one image."""

    def pool(x: Tensor, result: torch.Size) -> Tensor:
        return MEAN(x.reshape(1, -1, 1, x.shape[-1]), [2, 3], True).reshape(result)

    for node in graph.calls(MEAN):
        if node.args[1] == [len(shape(node)) - 1]:
            graph.replace(node, pool, source(node), shape(node))
