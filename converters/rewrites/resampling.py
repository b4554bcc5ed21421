"""Rewrites of resizing and pooling."""

import torch
from torch import Tensor
from torch.fx import Node
from torch.nn import functional as F

from converters.graph.graph import Graph
from converters.graph.nodes import RESIZES, arguments, aten, shape, source
from converters.rewrites.layouts import apply_call


def means_for_global_pools(graph: Graph) -> None:
    """An adaptive pool that takes each axis to one pixel, or leaves it alone, is a mean."""
    for node in graph.calls(aten.adaptive_avg_pool2d.default):
        before, after = shape(source(node)), shape(node)
        axes = [axis for axis in (-2, -1) if after[axis] != before[axis]]
        if all(after[axis] == 1 for axis in axes):
            graph.replace(node, lambda x, axes: x.mean(axes, keepdim=True) if axes else x, source(node), axes)


def pools_for_maxima(graph: Graph) -> None:
    """XNNPACK takes the greatest of an image's rows or columns as a max pool."""

    def pool(x: Tensor, axes: set[int], result: torch.Size) -> Tensor:
        return F.max_pool2d(x, [x.shape[axis] if axis in axes else 1 for axis in (2, 3)]).reshape(result)

    for node in graph.calls(aten.amax.default):
        x, axes, _ = arguments(node)
        if len(shape(x)) == 4 and axes and (axes := {axis % 4 for axis in axes}) <= {2, 3}:
            graph.replace(node, pool, x, axes, shape(node))


def _matrix(resize: Node, axis: int) -> Tensor | None:
    """From what the operator itself makes of each row or column alone. None where it leaves that axis as it is."""
    image = source(resize).meta["val"]
    unit = torch.eye(image.shape[axis], dtype=image.dtype)
    lines = (unit[:, None, :, None] if axis == -2 else unit[:, None, None, :]).expand(-1, 1, *image.shape[-2:])
    matrix = apply_call(resize, lines)[:, 0].select(-1 if axis == -2 else -2, 0).T
    return None if matrix.shape == unit.shape and matrix.allclose(unit, atol=1e-6) else matrix


def resize_by_matrices(graph: Graph) -> None:
    """A resize is linear along each axis: one constant matrix for the rows and one for the columns.

    Core ML has no bicubic operator, the other runtimes' are slow, and each has its own idea of where a pixel lies.
    """

    def resize(image: Tensor, rows: Tensor | None, columns: Tensor | None) -> Tensor:
        if rows is not None:
            image = F.linear(image.transpose(-1, -2), rows).transpose(-1, -2)
        return image if columns is None else F.linear(image, columns)

    for node in graph.calls(*RESIZES):
        node.meta["module"] = None  # these linears are not layers, so they stay in float
        graph.replace(node, resize, source(node), _matrix(node, -2), _matrix(node, -1))
