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

from edge.errors import UnknownOperator
from edge.runtimes.mil_operators import OPERATORS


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
                raise UnknownOperator(operation.op_type)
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
        try:
            result = OPERATORS[operation.op_type](**arguments)
        except NotImplementedError as variant:
            raise UnknownOperator(f"{operation.op_type} with {variant}") from variant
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
