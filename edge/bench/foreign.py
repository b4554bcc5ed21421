"""A .onnx or .pte that we did not write. It can be timed on noise, but nothing says what it should give."""

import math
from importlib import import_module
from pathlib import Path

import numpy as np

from edge.contract import parse_any_size
from edge.errors import ForeignModel, InputError
from edge.outputs import bears_our_marks
from edge.runtimes import format_of, read_metadata, runtime_module
from edge.runtimes.artifact import suspecting_damage

Shape = tuple[int, ...]
MAX_INPUT_VALUES = 3 * 4096 * 4096


def is_foreign(path: Path) -> bool:
    """A file of ours is told by its marks, which spares parsing it and importing its runtime."""
    if format_of(path) not in ("executorch", "onnx") or (path.is_file() and bears_our_marks(path.read_bytes())):
        return False
    try:
        read_metadata(path)
    except ForeignModel:
        return True
    return False


def _filled(path: Path, declared: list[int | None], input_size: str | None) -> Shape:
    """An open batch is 1 and open channels are 3. The user gives an open height or width."""
    described = " x ".join(str(size or "?") for size in declared)
    if declared and None not in declared[1:]:
        return tuple(size or 1 for size in declared)
    if len(declared) != 4:
        raise InputError(f"the input of {path} is {described or 'of no stated shape'}. Export it at a fixed shape.")
    is_channels_last = declared[3] in (1, 3) and declared[1] not in (1, 3)
    axes = (1, 2) if is_channels_last else (2, 3)
    shape = [size or (3 if axis else 1) for axis, size in enumerate(declared)]
    if all(declared[axis] for axis in axes):
        return tuple(shape)
    if input_size is None:
        raise InputError(
            f"the input of {path} is {described}. Say at which size to time it: --input-size WIDTHxHEIGHT."
        )
    for axis, size in zip(axes, parse_any_size(input_size), strict=True):
        if declared[axis] not in (None, size):
            raise InputError(f"the input of {path} is {described}, which --input-size {input_size} does not fit.")
        shape[axis] = size
    return tuple(shape)


def input_shape(path: Path, input_size: str | None) -> Shape:
    with suspecting_damage(path):
        inputs = import_module(runtime_module(path)).declared_inputs(path)
    if len(inputs) != 1 or not inputs[0].is_float32:
        kind = "an input that is not float32" if len(inputs) == 1 else f"{len(inputs)} inputs"
        raise InputError(f"{path} takes {kind}. Only a model of one float32 input can be timed.")
    shape = _filled(path, inputs[0].shape, input_size)
    if not 0 < math.prod(shape) <= MAX_INPUT_VALUES:
        raise InputError(f"an input of {shape} for {path} is empty, or over the limit of a 4096x4096 image.")
    return shape


def noise(shape: Shape) -> np.ndarray:
    """One input, in a row of its own."""
    return np.random.default_rng(0).random((1, *shape), np.float32)
