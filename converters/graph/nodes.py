"""Questions about a graph's nodes. An argument that is a Node depends on the image; a Tensor is a constant."""

import math
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate

aten = torch.ops.aten

CONV, LINEAR = aten.conv2d.default, aten.linear.default
PRODUCTS = (aten.matmul.default, aten.bmm.default)
RECURRENCES = (aten.lstm.input, aten.gru.input)
RESIZES = (
    aten.upsample_nearest2d.vec,
    aten._upsample_nearest_exact2d.vec,
    aten.upsample_bilinear2d.vec,
    aten._upsample_bilinear2d_aa.vec,
    aten.upsample_bicubic2d.vec,
    aten._upsample_bicubic2d_aa.vec,
    aten.adaptive_avg_pool2d.default,
)
RESHAPE, PERMUTE = aten.reshape.default, aten.permute.default
ADD, SUB, MUL, DIV = ARITHMETIC = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor)


def arguments(node: Node) -> tuple[Any, ...]:
    """All the operator's positional arguments, with the defaults filled in."""
    return node.args


def shape(value: Any) -> torch.Size:
    return (value.meta["val"] if isinstance(value, Node) else value).shape


def source(node: Node) -> Node:
    """The first input that is not a constant."""
    return node.all_input_nodes[0]


def is_call(value: Any, *targets: Any) -> bool:
    return isinstance(value, Node) and value.target in targets


def is_private_call(value: Any, *targets: Any) -> bool:
    """A call that has one user, so that changing its result concerns nothing else."""
    return is_call(value, *targets) and len(value.users) == 1


def only_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def signature(node: Node) -> tuple[Any, str]:
    """Equal for two calls of one operator on the same nodes and the very same constants."""
    names = map_aggregate((node.args, node.kwargs), lambda x: f"constant {id(x)}" if isinstance(x, torch.Tensor) else x)
    return node.target, repr(names)


def weights_of(node: Node) -> list[Any]:
    """The weight matrices of a convolution, a linear or a recurrence."""
    if node.target in RECURRENCES:
        return [weight for weight in arguments(node)[2] if len(shape(weight)) == 2]
    return [node.args[1]]


def has_constant_weights(node: Node) -> bool:
    parameters = arguments(node)[2] if node.target in RECURRENCES else node.args[1:3]
    return not any(isinstance(parameter, Node) for parameter in parameters)


def multiply_accumulates(node: Node) -> int:
    if node.target in (CONV, LINEAR):
        return shape(node).numel() * shape(node.args[1])[1:].numel()
    if node.target in RECURRENCES:
        return math.prod(shape(node.args[0])[:-1]) * sum(shape(weight).numel() for weight in weights_of(node))
    return shape(node).numel() * shape(node.args[0])[-1] if node.target in PRODUCTS else 0
