"""Rewrites of matrix products, which is what attention is made of, whether by matmul or by einsum."""

import torch
from torch import Tensor
from torch.fx import Node
from torch.nn import functional as F

from converters.graph.graph import Graph
from converters.graph.nodes import (
    DIV,
    LINEAR,
    MUL,
    PERMUTE,
    PRODUCTS,
    RESHAPE,
    arguments,
    aten,
    has_constant_weights,
    is_call,
    is_private_call,
    multiply_accumulates,
    shape,
    source,
)
from converters.rewrites.scales import as_affine


def _one_matrix(value: Tensor | Node) -> Tensor | None:
    """A constant operand that is the same for the whole batch."""
    if isinstance(value, Node) or value.ndim < 2:
        return None
    first = value.reshape(-1, *value.shape[-2:])[0]
    return first if (value == first).all() else None


def linears_for_constant_products(graph: Graph) -> None:
    """A product with one constant matrix is a linear. It must not enlarge the batch."""
    for node in graph.calls(*PRODUCTS):
        left, right = arguments(node)
        if len(shape(source(node))) < 2 or shape(source(node))[:-2] != shape(node)[:-2]:
            continue
        if (matrix := _one_matrix(right)) is not None:
            graph.replace(node, F.linear, left, matrix.T)
        elif (matrix := _one_matrix(left)) is not None:
            node.meta["module"] = None  # from the left, it is a fixed map such as a spline, and stays in float
            graph.replace(
                node, lambda x, matrix: F.linear(x.transpose(-1, -2), matrix).transpose(-1, -2), right, matrix
            )


def merge_linears(graph: Graph) -> None:
    """Two linears with nothing between them become one, where that is less work."""
    for second in graph.calls(LINEAR):
        first, weight, bias = arguments(second)
        if not (is_private_call(first, LINEAR) and has_constant_weights(first) and has_constant_weights(second)):
            continue
        x, first_weight, first_bias = arguments(first)
        if shape(second).numel() * shape(x)[-1] <= multiply_accumulates(first) + multiply_accumulates(second):
            merged = (weight.double() @ first_weight.double()).to(weight.dtype)  # a spline's large entries cancel
            graph.replace(
                second, F.linear, x, merged, bias if first_bias is None else F.linear(first_bias, weight, bias)
            )


def _before_layouts(node: Node) -> Node:
    while is_private_call(node, RESHAPE, PERMUTE):
        node = source(node)
    return node


def scale_operands(graph: Graph) -> None:
    """A number that scales a product, such as attention's scores, scales a smaller operand instead."""
    for node in graph.calls(MUL, DIV):
        product, affine = _before_layouts(source(node)), as_affine(node)
        if not (affine and affine.scale.numel() == 1 and is_private_call(product, *PRODUCTS)):
            continue
        operand = min(product.all_input_nodes, key=lambda operand: shape(operand).numel())
        if shape(operand).numel() < shape(product).numel() and product.args[0] is not product.args[1]:
            product.replace_input_with(operand, graph.insert(product, torch.mul, operand, affine.scale.item()))
            graph.redirect(node, source(node))


def scale_results(graph: Graph) -> None:
    """A number that scales an operand scales the smaller result instead, as in linear attention's mean over tokens.

    The other operand must come from a linear, which takes the number's root, so that the sum still fits in fp16.
    """
    for product in graph.calls(*PRODUCTS):
        if len(operands := product.all_input_nodes) < 2:
            continue
        for operand, other in operands, operands[::-1]:
            node = _before_layouts(operand)
            affine = as_affine(node) if is_private_call(node, MUL, DIV) else None
            is_worthwhile = shape(product).numel() < shape(node).numel() and is_private_call(
                _before_layouts(other), LINEAR
            )
            if affine and affine.scale.numel() == 1 and affine.scale > 0 and is_worthwhile:
                root = affine.scale.item() ** 0.5
                graph.redirect(node, source(node))
                product.replace_input_with(other, graph.insert(product, torch.mul, other, root))
                graph.append(product, torch.mul, root)
                break


def _both_products(left: Tensor, wide: Tensor, thin: Tensor) -> tuple[Tensor, Tensor]:
    """Transposed, so that the many rows of `left` lie along the axis that fills vector registers."""
    both = torch.cat([wide, thin], -1).transpose(-1, -2) @ left.transpose(-1, -2)
    return both[..., :-1, :].transpose(-1, -2), both[..., -1:, :].transpose(-1, -2)


def merge_sibling_products(graph: Graph) -> None:
    """Linear attention multiplies its queries by a matrix and by a vector. The vector becomes one more column.

    Both must be ready before either product is used.
    """
    for thin in graph.calls(*PRODUCTS):
        left, vector = arguments(thin)
        if not isinstance(left, Node) or min(len(shape(left)), len(shape(vector))) < 2 or shape(vector)[-1] != 1:
            continue
        for wide in left.users:
            is_sibling = wide is not thin and is_call(wide, *PRODUCTS) and wide.args[0] is left
            if not is_sibling or shape(wide.args[1])[:-1] != shape(vector)[:-1] or shape(left)[-2] <= shape(wide)[-1]:
                continue
            if min(*wide.users, *thin.users) > (later := max(wide, thin)):
                products = graph.insert(later, _both_products, left, wide.args[1], vector)
                graph.redirect(wide, products[0])
                graph.redirect(thin, products[1])
                break


def flatten_products(graph: Graph) -> None:
    """Products of matrices, and softmaxes, get three axes, which every runtime takes."""

    def product(left: Tensor, right: Tensor, result: torch.Size) -> Tensor:
        flat = (x.expand(*result[:-2], -1, -1).reshape(-1, *x.shape[-2:]) for x in (left, right))
        return torch.bmm(*flat).reshape(result)

    for node in graph.calls(aten.matmul.default):
        if all(len(shape(operand)) > 1 for operand in node.args):
            graph.replace(node, product, *node.args, shape(node))
    for node in graph.calls(aten.softmax.int):
        if len(shape(node)) > 3:
            graph.replace(node, lambda x: x.flatten(0, -3).softmax(-1).reshape(x.shape), source(node))
