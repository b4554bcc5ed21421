"""Evaluates a saved Core ML program on torch's kernels.

Each operator computes in float32 and its result is rounded to the type that the program gives it. That checks the
conversion and the stored weights; Apple's kernels may round differently inside an operator.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.converters.mil.mil import types
from torch import Tensor
from torch.nn import functional as F

from edge.errors import InputError


def _padding(pad_type: str, pad: list[int]) -> list[int]:
    """MIL lists top, bottom, left, right; torch starts from the last axis."""
    return {"custom": [*pad[2:], *pad[:2]], "valid": [0] * 4}[pad_type]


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
    "add": lambda x, y: x + y,
    "cast": lambda x, dtype: x,  # the rounding to its output's type is all that it does
    "clip": lambda x, alpha, beta: x.clamp(float(alpha), float(beta)),
    "concat": concat,
    "constexpr_affine_dequantize": affine_dequantize,
    "conv": conv,
    "elu": lambda x, alpha: F.elu(x, float(alpha)),
    "expand_dims": expand_dims,
    "floor": lambda x: x.floor(),
    "identity": lambda x: x,
    "layer_norm": layer_norm,
    "leaky_relu": lambda x, alpha: F.leaky_relu(x, float(alpha)),
    "linear": lambda x, weight, bias=None: F.linear(x, weight, bias),
    "matmul": lambda x, y, transpose_x, transpose_y: (x.mT if transpose_x else x) @ (y.mT if transpose_y else y),
    "max_pool": max_pool,
    "mul": lambda x, y: x * y,
    "pixel_shuffle": lambda x, upscale_factor: F.pixel_shuffle(x, upscale_factor),
    "real_div": lambda x, y: x / y,
    "reduce_mean": lambda x, axes, keep_dims: x.mean(axes, keep_dims),
    "relu": lambda x: x.relu(),
    "resample": resample,
    "reshape": lambda x, shape: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)]),
    "sigmoid": lambda x: x.sigmoid(),
    "slice_by_index": slice_by_index,
    "softmax": lambda x, axis: x.softmax(axis),
    "sqrt": lambda x: x.sqrt(),
    "sub": lambda x, y: x - y,
    "tanh": lambda x: x.tanh(),
    "transpose": lambda x, perm: x.permute(perm),
}


def _constant(value: Any) -> Any:
    """Weights become tensors; shapes, axes, flags and names become plain values."""
    array = np.asarray(value)
    is_weight = array.dtype.kind == "f" or array.dtype in (np.int8, np.uint8)
    return torch.from_numpy(array.astype(np.float32)) if is_weight else array.tolist()


class Interpreter:
    def __init__(self, specification: Any, weights: Path) -> None:
        function = load(specification, specification.specificationVersion, str(weights)).functions["main"]
        self.outputs = [output.name for output in function.outputs]
        self.constants: dict[str, Any] = {}
        self.steps = []
        for operation in function.operations:
            name = operation.outputs[0].name
            if operation.op_type == "const":
                self.constants[name] = _constant(operation.outputs[0].val)
            elif operation.op_type not in OPERATORS:
                raise InputError(f"our Core ML interpreter lacks the operator {operation.op_type}. Check it on a Mac.")
            elif operation.op_type.startswith("constexpr"):
                self.constants[name] = self.evaluate(operation, self.constants)
            else:
                self.steps.append(operation)
        self.last_use = {variable.name: step for step in self.steps for variable in step.get_flattened_inputs()}

    @staticmethod
    def evaluate(operation: Any, values: dict[str, Any]) -> Tensor:
        arguments = {
            name: [values[part.name] for part in given] if isinstance(given, list | tuple) else values[given.name]
            for name, given in operation.inputs.items()
        }
        result = OPERATORS[operation.op_type](**arguments)
        return result.half().float() if operation.outputs[0].dtype == types.fp16 else result

    def __call__(self, inputs: dict[str, Tensor], watch: Callable[[Tensor], None] | None = None) -> dict[str, Tensor]:
        """`watch` sees every intermediate result."""
        values = self.constants | inputs
        for step in self.steps:
            values[step.outputs[0].name] = result = self.evaluate(step, values)
            if watch:
                watch(result)
            for variable in step.get_flattened_inputs():
                if self.last_use[variable.name] is step and variable.name not in self.outputs:
                    values.pop(variable.name, None)
        return {name: values[name] for name in self.outputs}
