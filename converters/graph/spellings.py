"""One spelling for each computation, so that a rewrite has one pattern to look for.

Each function takes an operator's arguments and computes its result with other operators, or returns NotImplemented to
keep it. They run while a graph is recorded, so whatever they compute from constants is folded.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from converters.graph.nodes import aten

RESHAPES = (
    aten.view.default,
    aten._unsafe_view.default,
    aten.flatten.using_ints,
    aten.unflatten.int,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.unsqueeze.default,
)


def _pair(sizes: list[int]) -> list[int]:
    """One number stands for both axes."""
    return (sizes * 2)[:2]


def as_reshape(operator: Any) -> Callable[..., Tensor]:
    return lambda x, *rest: x.reshape(operator(torch.empty(x.shape), *rest).shape)


def reshape(x: Tensor, size: list[int]) -> Any:
    if list(x.shape) == size:
        return x
    return x.reshape(torch.empty(x.shape).reshape(size).shape) if -1 in size else NotImplemented


def permute(x: Tensor, order: list[int]) -> Any:
    moved = [axis % x.ndim for axis in order if x.shape[axis] > 1]
    if moved == sorted(moved):
        return x.reshape([x.shape[axis] for axis in order])
    return x.permute([axis % x.ndim for axis in order]) if min(order) < 0 else NotImplemented


def transpose(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return x.permute(order)


def slice_(x: Tensor, axis: int, start: int | None, end: int | None, step: int) -> Any:
    bounds = slice(start, end, step).indices(x.shape[axis])
    if bounds == (0, x.shape[axis], 1):
        return x
    return NotImplemented if axis >= 0 and bounds == (start, end, step) else aten.slice(x, axis % x.ndim, *bounds)


def slice_scatter(x: Tensor, values: Tensor, axis: int, start: int | None, end: int | None, step: int) -> Any:
    """What `x[start:end] = values` becomes."""
    start, end, _ = slice(start, end).indices(x.shape[axis])
    parts = aten.slice(x, axis, 0, start), values.to(x.dtype), aten.slice(x, axis, end)
    return torch.cat(parts, axis) if step == 1 else NotImplemented


def select(x: Tensor, axis: int, index: int) -> Tensor:
    index %= x.shape[axis]
    return aten.slice(x, axis, index, index + 1).squeeze(axis)


def split(x: Tensor, sizes: list[int], axis: int) -> list[Tensor]:
    return [aten.slice(x, axis, sum(sizes[:index]), sum(sizes[: index + 1])) for index in range(len(sizes))]


def cat(parts: list[Tensor], axis: int) -> Any:
    filled = [part for part in parts if part.numel()]
    if len(filled) == 1:
        return filled[0]
    return torch.cat(filled, axis % filled[0].ndim) if axis < 0 or len(filled) < len(parts) else NotImplemented


def pad(x: Tensor, widths: list[int], value: float) -> Any:
    """A negative width is a slice."""
    if any(widths) and min(widths) >= 0:
        return NotImplemented
    for index, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        x = aten.slice(x, -1 - index, max(-before, 0), x.shape[-1 - index] + min(after, 0))
    return aten.constant_pad_nd(x, [max(width, 0) for width in widths], value) if max(widths) > 0 else x


def expand(x: Tensor, size: list[int], **_: Any) -> Any:
    expanded = torch.empty(x.shape).expand(size)
    return x.reshape(expanded.shape) if expanded.numel() == x.numel() else NotImplemented


def copy(destination: Tensor, values: Tensor, _: bool) -> Any:
    return values.expand(destination.shape) if values.dtype == destination.dtype else NotImplemented


def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    stride, padding, dilation, is_transposed, _, groups = settings
    if is_transposed or x.ndim > 4:
        return NotImplemented
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    if x.ndim == 3:
        one_row = x[:, :, None], weight[:, :, None], bias, [1, *stride], [0, *padding], [1, *dilation], groups
        return F.conv2d(*one_row).squeeze(2)
    return F.conv2d(x, weight, bias, _pair(stride), _pair(padding), _pair(dilation), groups)


def scale_and_shift(x: Tensor, scale: Tensor | None, shift: Tensor | None, axis: int) -> Tensor:
    """`scale` and `shift` begin at that axis of `x`."""

    def aligned(values: Tensor) -> Tensor:
        return values.reshape(*values.shape, *[1] * (x.ndim - axis - values.ndim))

    scaled = x if scale is None else x * aligned(scale)
    return scaled if shift is None else scaled + aligned(shift)


def batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, *rest: float
) -> Any:
    scale = (1 if weight is None else weight) / (variance + rest[-1]).sqrt()
    return scale_and_shift(x, scale, (0 if bias is None else bias) - mean * scale, 1), None, None


def layer_norm(x: Tensor, size: list[int], weight: Tensor | None, bias: Tensor | None, eps: float, _: bool) -> Any:
    """Over the last axis alone, with its scale and shift as operators of their own."""
    if len(size) == 1 and weight is None and bias is None:
        return NotImplemented
    rows = x.flatten(-len(size))
    return scale_and_shift(
        F.layer_norm(rows, rows.shape[-1:], eps=eps).reshape(x.shape), weight, bias, x.ndim - len(size)
    )


def group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *settings: Any) -> Any:
    *_, groups, eps = settings
    rows = x.reshape(len(x), groups, -1)
    return scale_and_shift(F.layer_norm(rows, rows.shape[-1:], eps=eps).reshape(x.shape), weight, bias, 1), None, None


def instance_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *settings: Any) -> Any:
    """It arrives as a batch norm of one image, by that image's own statistics."""
    return group_norm(x, weight, bias, x.shape[1], settings[-1]) if len(x) == 1 else NotImplemented


def average_pool(x: Tensor, size: list[int], stride: list[int], padding: list[int], *settings: Any) -> Any:
    """Padding that counts in the average is an operator of its own."""
    rounds_up, counts_padding, divisor = settings
    if rounds_up or divisor or not counts_padding:
        return NotImplemented
    rows, columns = _pair(padding)
    return aten.avg_pool2d(
        F.pad(x, (columns, columns, rows, rows)), _pair(size), _pair(stride or size), [0, 0], False, False
    )


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *settings: Any, **options: Any) -> Tensor:
    _, is_causal = settings
    if options.get("enable_gqa"):
        key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
    scores = query * (options.get("scale") or query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
    if is_causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores = scores + (torch.where(mask, 0, -torch.inf) if mask.dtype == torch.bool else mask)
    return scores.softmax(-1) @ value


def softmax(x: Tensor, axis: int, *_: Any) -> Any:
    """Over the last axis."""
    return NotImplemented if axis == -1 else x.transpose(axis, -1).softmax(-1).transpose(axis, -1)


def mean(x: Tensor, axes: list[int] | None, keep: bool, **options: Any) -> Any:
    """Over axes that are counted from the front, and kept."""
    wanted = sorted(axis % x.ndim for axis in axes or range(x.ndim))
    if options.get("dtype") or (keep and axes == wanted):
        return NotImplemented
    means = x.mean(wanted, keepdim=True)
    return means if keep else means.squeeze(wanted)


def variance(x: Tensor, axes: list[int] | None, correction: float | None = None, keepdim: bool = False) -> Tensor:
    """By means, since no mobile runtime has a fast variance."""
    centred = x - x.mean(axes, keepdim=True)
    biased = (centred * centred).mean(axes, keepdim=keepdim)
    count, correction = x.numel() // biased.numel(), 1 if correction is None else correction
    return biased * (count / (count - correction)) if correction else biased


def with_alpha_applied(operator: Any) -> Callable[..., Any]:
    return lambda x, other, alpha=1: NotImplemented if alpha == 1 else operator(x, other * alpha)


SPELLINGS: dict[Any, Callable[..., Any]] = {
    **{operator: as_reshape(operator) for operator in RESHAPES},
    **dict.fromkeys((aten.alias.default, aten.clone.default, aten.detach.default), lambda x, **_: x),
    aten._to_copy.default: lambda x, dtype=None, **_: x if dtype in (None, x.dtype) else NotImplemented,
    aten.reshape.default: reshape,
    aten.permute.default: permute,
    aten.transpose.int: transpose,
    aten.slice.Tensor: slice_,
    aten.slice_scatter.default: slice_scatter,
    aten.select.int: select,
    aten.select_scatter.default: lambda x, values, axis, index: aten.slice_scatter(
        x, values.unsqueeze(axis), axis, index % x.shape[axis], index % x.shape[axis] + 1
    ),
    aten.split_with_sizes.default: split,
    aten.cat.default: cat,
    aten.constant_pad_nd.default: pad,
    aten.pad.default: lambda x, widths, mode, value: (
        aten.constant_pad_nd(x, widths, value or 0) if mode == "constant" else NotImplemented
    ),
    aten.avg_pool2d.default: average_pool,
    aten.expand.default: expand,
    aten.copy.default: copy,
    aten.convolution.default: convolution,
    aten.mm.default: torch.matmul,
    aten.addmm.default: lambda bias, a, b, beta=1, alpha=1: a @ b * alpha + bias * beta,
    aten._native_batch_norm_legit_no_training.default: batch_norm,
    aten._native_batch_norm_legit.no_stats: instance_norm,
    aten.layer_norm.default: layer_norm,
    aten.native_group_norm.default: group_norm,
    aten.scaled_dot_product_attention.default: attention,
    aten._softmax.default: lambda x, axis, _: x.softmax(axis),
    aten.softmax.int: softmax,
    aten.mean.default: lambda x, **options: x.mean(list(range(x.ndim)), **options),
    aten.mean.dim: mean,
    aten.var.correction: variance,
    aten.pow.Tensor_Scalar: lambda x, power: x * x if power == 2 else x.sqrt() if power == 0.5 else NotImplemented,
    aten.add.Tensor: with_alpha_applied(torch.add),
    aten.sub.Tensor: with_alpha_applied(torch.sub),
    aten.rsub.Scalar: lambda x, other, alpha: torch.sub(torch.tensor(other, dtype=x.dtype), x, alpha=alpha),
    aten.add.Scalar: lambda x, other, alpha: x + other * alpha,
    aten.sub.Scalar: lambda x, other, alpha: x - other * alpha,
    aten.mul.Scalar: torch.mul,
    aten.div.Scalar: torch.div,
    aten.reciprocal.default: lambda x: torch.ones((), dtype=x.dtype) / x,
}
