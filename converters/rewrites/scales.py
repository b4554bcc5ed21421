"""Fold constant scales and shifts, such as batch norms and layer norms' weights, into the layers beside them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.fx import Node
from torch.nn import functional as F

from converters.graph.graph import Graph
from converters.graph.nodes import (
    ADD,
    ARITHMETIC,
    CONV,
    LINEAR,
    MUL,
    SUB,
    arguments,
    has_constant_weights,
    is_call,
    is_private_call,
    shape,
    source,
)


class Affine(NamedTuple):
    """x * scale + shift. Both have as many axes as x."""

    scale: Tensor
    shift: Tensor

    def along(self, axis: int, length: int) -> Affine | None:
        """As two vectors, if it varies along no other axis."""
        if self.scale.numel() != self.scale.shape[axis]:
            return None
        return Affine(self.scale.flatten().expand(length), self.shift.flatten().expand(length))


def as_affine(node: Node) -> Affine | None:
    """Where the node adds, subtracts, multiplies or divides by a constant, and keeps its input's shape and type."""
    if not is_call(node, *ARITHMETIC) or all(isinstance(operand, Node) for operand in node.args):
        return None
    left, right = arguments(node)
    constant, value = left if isinstance(right, Node) else right, source(node).meta["val"]
    if not value.is_floating_point() or value.shape != shape(node) or not constant.isfinite().all():
        return None
    ones, zeros = torch.ones_like(constant), torch.zeros_like(constant)
    if node.target == ADD:
        return Affine(ones, constant)
    if node.target == SUB:
        return Affine(ones, -constant) if constant is right else Affine(-ones, constant)
    if node.target == MUL:
        return Affine(constant, zeros)
    return Affine(1 / constant, zeros) if constant is right and constant.all() else None


def fold_into_previous_layer(graph: Graph) -> None:
    """For a scale or shift of each output channel of a convolution or linear that has no other user."""
    for node in graph.calls(*ARITHMETIC):
        layer = source(node)
        if not (is_private_call(layer, CONV, LINEAR) and has_constant_weights(layer) and (affine := as_affine(node))):
            continue
        x, weight, bias, *settings = arguments(layer)
        if channels := affine.along(1 if layer.target == CONV else -1, len(weight)):
            scaled = weight * channels.scale.reshape(-1, *[1] * (weight.ndim - 1))
            layer.args = (x, scaled, channels.shift + (0 if bias is None else bias * channels.scale), *settings)
            graph.redirect(node, layer)


def fold_into_next_linears(graph: Graph) -> None:
    """For a scale or shift of the last axis that only linears read."""
    for node in graph.calls(*ARITHMETIC, last_first=True):
        if not all(is_call(user, LINEAR) and has_constant_weights(user) for user in node.users):
            continue
        if (affine := as_affine(node)) and (features := affine.along(-1, shape(node)[-1])):
            for linear in list(node.users):
                _, weight, bias = arguments(linear)
                linear.args = (node, weight * features.scale, F.linear(features.shift, weight, bias))
            graph.redirect(node, source(node))
