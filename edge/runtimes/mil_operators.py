"""Core ML's operators on torch's kernels, with their arguments as MIL names them. Truth values are 0 and 1."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def _padding(pad_type: str, pad: list[int]) -> list[int]:
    """MIL lists top, bottom, left, right; torch starts from the last axis."""
    if pad_type not in ("custom", "valid"):
        raise NotImplementedError(f"{pad_type} padding")
    return [*pad[2:], *pad[:2]] if pad_type == "custom" else [0] * 4


def conv(
    x: Tensor,
    weight: Tensor,
    strides: list[int],
    pad_type: str,
    pad: list[int],
    dilations: list[int],
    groups: int,
    bias: Tensor | None = None,
) -> Tensor:
    return F.conv2d(F.pad(x, _padding(pad_type, pad)), weight, bias, strides, 0, dilations, groups)


def max_pool(
    x: Tensor, kernel_sizes: list[int], strides: list[int], pad_type: str, pad: list[int], ceil_mode: bool
) -> Tensor:
    return F.max_pool2d(F.pad(x, _padding(pad_type, pad), value=-torch.inf), kernel_sizes, strides, ceil_mode=ceil_mode)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    strides: list[int],
    pad_type: str,
    pad: list[int],
    dilations: list[int],
    groups: int,
    bias: Tensor | None = None,
    output_shape: list[int] | None = None,
) -> Tensor:
    whole = F.conv_transpose2d(x, weight, bias, strides, 0, 0, groups, dilations)
    return F.pad(whole, [-width for width in _padding(pad_type, pad)])


def avg_pool(
    x: Tensor,
    kernel_sizes: list[int],
    strides: list[int],
    pad_type: str,
    pad: list[int],
    exclude_padding_from_average: bool,
    ceil_mode: bool,
) -> Tensor:
    def pooled(image: Tensor) -> Tensor:
        return F.avg_pool2d(F.pad(image, _padding(pad_type, pad)), kernel_sizes, strides, ceil_mode=ceil_mode)

    return pooled(x) / pooled(torch.ones_like(x)) if exclude_padding_from_average else pooled(x)


def pad(x: Tensor, pad: list[int], mode: str, constant_val: Tensor) -> Tensor:
    widths = [width for start in range(len(pad) - 2, -1, -2) for width in pad[start : start + 2]]
    return F.pad(x, widths, value=float(constant_val)) if mode == "constant" else F.pad(x, widths[:4], mode)


def batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, epsilon: Tensor, gamma: Any = None, beta: Any = None
) -> Tensor:
    return F.batch_norm(x, mean, variance, gamma, beta, eps=max(float(epsilon), 1e-30))


def reduction(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, keep_dims, axes=None: operator(x, axes or list(range(x.ndim)), keep_dims)


def layer_norm(x: Tensor, axes: list[int], epsilon: Tensor, gamma: Tensor | int = 1, beta: Tensor | int = 0) -> Tensor:
    centred = x - x.mean(axes, keepdim=True)
    return centred / (centred.square().mean(axes, keepdim=True) + epsilon).sqrt() * gamma + beta


def slice_by_index(x: Tensor, begin: list[int], end: list[int], **optional: list[int]) -> Tensor:
    def at(name: str, axis: int, default: int = 0) -> int:
        return optional[name][axis] if name in optional else default

    def index(axis: int) -> int | slice:
        start, stop = (
            None if at(f"{name}_mask", axis) else ends[axis] for name, ends in (("begin", begin), ("end", end))
        )
        return start or 0 if at("squeeze_mask", axis) else slice(start, stop, at("stride", axis, 1))

    return x[tuple(map(index, range(x.ndim)))]


def concat(values: list[Tensor], axis: int, interleave: bool) -> Tensor:
    axis %= values[0].ndim
    return torch.stack(values, axis + 1).flatten(axis, axis + 1) if interleave else torch.cat(values, axis)


def expand_dims(x: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
        x = x.unsqueeze(axis)
    return x


def resample(
    x: Tensor,
    coordinates: Tensor,
    sampling_mode: str,
    padding_mode: str,
    padding_value: Tensor,
    coordinates_mode: str,
    align_corners: bool,
) -> Tensor:
    grid = {"normalized_minus_one_to_one": coordinates, "normalized_zero_to_one": 2 * coordinates - 1}[coordinates_mode]
    padding = {"constant": "zeros", "border": "border", "reflection": "reflection"}[padding_mode]
    return F.grid_sample(x - padding_value, grid, sampling_mode, padding, align_corners) + padding_value


def affine_dequantize(quantized_data: Tensor, zero_point: Tensor, scale: Tensor, axis: int) -> Tensor:
    return ((quantized_data.movedim(axis, -1) - zero_point) * scale).movedim(-1, axis)


OPERATORS: dict[str, Callable[..., Tensor]] = {
    **{
        name: lambda x, name=name: getattr(x, name)()
        for name in "abs ceil cos erf exp floor relu sigmoid sin sqrt tanh".split()
    },
    "add": lambda x, y: x + y,
    "avg_pool": avg_pool,
    "batch_norm": batch_norm,
    "cast": lambda x, dtype: (x != 0).float() if dtype == "bool" else x.trunc() if "int" in dtype else x,
    "clip": lambda x, alpha, beta: x.clamp(float(alpha), float(beta)),
    "concat": concat,
    "constexpr_affine_dequantize": affine_dequantize,
    "conv": conv,
    "conv_transpose": conv_transpose,
    "elu": lambda x, alpha: F.elu(x, float(alpha)),
    "expand_dims": expand_dims,
    "gelu": lambda x, mode: (
        x * (1.702 * x).sigmoid()
        if mode.startswith("SIGMOID")
        else F.gelu(x, approximate="none" if mode == "EXACT" else "tanh")
    ),
    "greater": lambda x, y: (x > y).float(),
    "greater_equal": lambda x, y: (x >= y).float(),
    "identity": lambda x: x,
    "inverse": lambda x, epsilon: 1 / (x + epsilon),
    "layer_norm": layer_norm,
    "leaky_relu": lambda x, alpha: F.leaky_relu(x, float(alpha)),
    "less": lambda x, y: (x < y).float(),
    "less_equal": lambda x, y: (x <= y).float(),
    "linear": lambda x, weight, bias=None: F.linear(x, weight, bias),
    "log": lambda x, epsilon: (x + epsilon).log(),
    "matmul": lambda x, y, transpose_x, transpose_y: (x.mT if transpose_x else x) @ (y.mT if transpose_y else y),
    "max_pool": max_pool,
    "maximum": lambda x, y: x.maximum(y),
    "minimum": lambda x, y: x.minimum(y),
    "mul": lambda x, y: x * y,
    "pad": pad,
    "pixel_shuffle": lambda x, upscale_factor: F.pixel_shuffle(x, upscale_factor),
    "pow": lambda x, y: x**y,
    "real_div": lambda x, y: x / y,
    "reduce_log_sum_exp": reduction(torch.logsumexp),
    "reduce_max": reduction(torch.amax),
    "reduce_mean": reduction(torch.mean),
    "reduce_min": reduction(torch.amin),
    "reduce_sum": reduction(torch.sum),
    "relu6": lambda x: F.relu6(x),
    "resample": resample,
    "reshape": lambda x, shape: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)]),
    "reverse": lambda x, axes: x.flip(axes),
    "round": lambda x: x.sign() * (x.abs() + 0.5).floor(),
    "rsqrt": lambda x, epsilon: (x + epsilon).rsqrt(),
    "select": lambda cond, a, b: torch.where(torch.as_tensor(cond) != 0, a, b),
    "sigmoid_hard": lambda x, alpha, beta: (alpha * x + beta).clamp(0, 1),
    "silu": lambda x: F.silu(x),
    "slice_by_index": slice_by_index,
    "softmax": lambda x, axis: x.softmax(axis),
    "softplus": lambda x: F.softplus(x),
    "square": lambda x: x * x,
    "squeeze": lambda x, axes: x.squeeze(axes),
    "sub": lambda x, y: x - y,
    "thresholded_relu": lambda x, alpha: x * (x >= alpha),
    "tile": lambda x, reps: x.repeat(reps),
    "transpose": lambda x, perm: x.permute(perm),
}
