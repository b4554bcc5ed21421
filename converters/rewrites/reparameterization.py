"""Find the blocks that are one convolution in disguise, by their structure: RIRB, RepVGG, RepSR, ECB and the like."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_aggregate
from torch.nn import functional as F

from converters.graph.graph import Graph
from converters.graph.nodes import (
    ADD,
    CONV,
    SUB,
    arguments,
    aten,
    has_constant_weights,
    is_call,
    multiply_accumulates,
    shape,
    source,
)
from converters.rewrites.scales import as_affine

PAD, SLICE, CAT = aten.constant_pad_nd.default, aten.slice.Tensor, aten.cat.default
MAX_RELATIVE_ERROR = 1e-7  # in float64. A block that is not one convolution at its borders is off by far more.


@dataclass(frozen=True)
class Kernel:
    """What a tensor is of the block's input, away from the borders and without its bias. Pairs are (rows, columns)."""

    weight: Tensor  # float64, without groups or dilation
    padding: Tensor  # at the top and on the left
    stride: Tensor

    @classmethod
    def identity(cls, channels: int) -> Kernel:
        return cls(torch.eye(channels).double()[..., None, None], torch.tensor([0, 0]), torch.tensor([1, 1]))

    def shifted(self, axis: int, pixels: int) -> Kernel:
        """After so many pixels are put in front of the tensor along that axis, 2 or 3."""
        return replace(self, padding=self.padding + self.stride * pixels * (torch.arange(2, 4) == axis))

    def convolved(self, conv: Node) -> Kernel:
        _, weight, _, stride, padding, dilation, groups = arguments(conv)
        blocks = weight.double().unflatten(0, (groups, -1))
        dense = torch.einsum("goihw,gk->gokihw", blocks, torch.eye(groups).double()).flatten(0, 1).flatten(1, 2)
        composed = F.conv_transpose2d(dense, self.weight, stride=(self.stride * torch.tensor(dilation)).tolist())
        return Kernel(composed, self.padding + self.stride * torch.tensor(padding), self.stride * torch.tensor(stride))

    def plus(self, other: Kernel, sign: int) -> Kernel:
        padding = self.padding.maximum(other.padding)
        ends = [torch.tensor(kernel.weight.shape[2:]) - kernel.padding for kernel in (self, other)]

        def aligned(kernel: Kernel, end: Tensor) -> Tensor:
            (top, left), (bottom, right) = (padding - kernel.padding).tolist(), (torch.maximum(*ends) - end).tolist()
            return F.pad(kernel.weight, (left, right, top, bottom))

        return Kernel(aligned(self, ends[0]) + sign * aligned(other, ends[1]), padding, self.stride)


def _is_linear(node: Node) -> bool:
    """Whether it is an operator on images that such a block may hold."""
    if not is_call(node, CONV, PAD, SLICE, CAT, ADD, SUB, aten.mul.Tensor, aten.div.Tensor) or len(shape(node)) != 4:
        return False
    if node.target == CONV:
        return has_constant_weights(node)
    if node.target == PAD:
        return len(arguments(node)[1]) <= 4
    if node.target in (SLICE, CAT):
        return arguments(node)[1] >= 2
    if affine := as_affine(node):
        return affine.along(1, shape(node)[1]) is not None
    return node.target in (ADD, SUB) and shape(node.args[0]) == shape(node.args[1])


def _kernel_of(node: Node, known: dict[Node, Kernel]) -> Kernel:
    kernel, args = known[source(node)], arguments(node)
    if node.target == CONV:
        return kernel.convolved(node)
    if node.target == PAD:
        widths = args[1]  # left, right and perhaps top, bottom
        return kernel.shifted(3, widths[0]).shifted(2, widths[2] if len(widths) > 2 else 0)
    if node.target == SLICE:
        return kernel.shifted(args[1], -args[2])
    if node.target == CAT:  # a border is put around the image, which is the largest part
        parts, axis = args
        lengths = [shape(part)[axis] for part in parts]
        index = max(range(len(parts)), key=lambda index: (isinstance(parts[index], Node), lengths[index]))
        return known[parts[index]].shifted(axis, sum(lengths[:index]))
    if affine := as_affine(node):
        return replace(kernel, weight=kernel.weight * affine.scale.double().reshape(-1, 1, 1, 1))
    return known[args[0]].plus(known[args[1]], 1 if node.target == ADD else -1)


@dataclass(frozen=True)
class Block:
    """Linear operators that have one input, and of which only the last is used elsewhere."""

    input: Node
    nodes: list[Node]

    @property
    def convolutions(self) -> list[Node]:
        return [node for node in self.nodes if node.target == CONV]

    @property
    def has_branches(self) -> bool:
        return any(node.target in (ADD, SUB) and len(node.all_input_nodes) == 2 for node in self.nodes)

    def run(self, x: Tensor) -> Tensor:
        """In float64."""
        values = {self.input: x}
        for node in self.nodes:
            args = map_aggregate(
                node.args, lambda a: values[a] if isinstance(a, Node) else a.double() if isinstance(a, Tensor) else a
            )
            values[node] = node.target(*args)  # type: ignore[operator]
        return values[self.nodes[-1]]


def _blocks_ending_at(last: Node) -> Iterator[Block]:
    """From the smallest to the largest."""
    nodes, inputs = list[Node](), {last}
    while _is_linear(node := max(inputs)) and (node is last or node.users.keys() <= set(nodes)):
        nodes.insert(0, node)
        inputs = inputs - {node} | set(node.all_input_nodes)
        if len(inputs) == 1:
            yield Block(max(inputs), list(nodes))


@dataclass(frozen=True)
class Fused:
    weight: Tensor
    bias: Tensor
    stride: list[int]
    padding: list[int]  # left, right, top, bottom
    groups: int
    rim: Tensor | None = None  # where a bias is followed by padding, the border differs by a constant

    def __call__(self, x: Tensor) -> Tensor:
        left, right, top, bottom = self.padding
        if (left, top) != (right, bottom):
            x, left, top = F.pad(x, self.padding), 0, 0
        y = F.conv2d(x, self.weight.to(x.dtype), self.bias.to(x.dtype), self.stride, (top, left), 1, self.groups)
        return y if self.rim is None else y + self.rim.to(x.dtype)


def _as_convolution(block: Block) -> Fused | None:
    """The one convolution that costs no more than the block, and computes the same at every pixel."""
    size, result = shape(block.input), shape(block.nodes[-1])
    known = {block.input: Kernel.identity(size[1])}
    for node in block.nodes:
        known[node] = kernel = _kernel_of(node, known)
    groups = math.gcd(*(arguments(conv)[-1] for conv in block.convolutions))
    weight = torch.cat([rows.chunk(groups, 1)[group] for group, rows in enumerate(kernel.weight.chunk(groups))])
    if result.numel() * weight[0].numel() > sum(map(multiply_accumulates, block.convolutions)):
        return None

    padding = []
    for axis in 3, 2:
        before, stride = int(kernel.padding[axis - 2]), int(kernel.stride[axis - 2])
        least = (result[axis] - 1) * stride + weight.shape[axis] - size[axis] - before
        padding += [before, before if least <= before < least + stride else least]
    constant = block.run(torch.zeros(size).double())
    bias = constant[0, :, result[2] // 2, result[3] // 2]
    rim = constant - bias[:, None, None]
    has_rim = rim.abs().max() > MAX_RELATIVE_ERROR * constant.abs().max()
    fused = Fused(weight, bias, kernel.stride.tolist(), padding, groups, rim if has_rim else None)

    # Two linear maps that agree on a random image agree on all.
    probe = torch.randn(size, generator=torch.Generator().manual_seed(0)).double()
    wanted = block.run(probe)
    return (
        fused if (fused(probe) - wanted).abs().max() <= MAX_RELATIVE_ERROR * (wanted - constant).abs().max() else None
    )


def reparameterize(graph: Graph) -> None:
    """Chains of convolutions with no activation between them, and parallel branches, become one convolution.

    A block is fused only if that is exact, at the borders too, and adds no multiplications. So two padded 3x3
    convolutions stay two, and so do a depthwise and a pointwise one.
    """
    found = []
    for last in reversed(graph.nodes):
        for block in reversed(list(_blocks_ending_at(last))) if last.users else []:
            if not block.convolutions or len(block.nodes) == 1 or not (fused := _as_convolution(block)):
                continue
            is_several_layers = len(block.convolutions) > 1 or block.has_branches
            if is_several_layers:
                parts = ", ".join(dict.fromkeys(str(conv.meta["module"]) for conv in block.convolutions))
                found.append(f"{parts} -> one {fused.weight.shape[3]}x{fused.weight.shape[2]} convolution")
            if is_several_layers or fused.rim is None:
                last.meta["module"] = max(block.convolutions, key=multiply_accumulates).meta["module"]
                graph.replace(last, fused, block.input)
                break
    graph.fused += reversed(found)
