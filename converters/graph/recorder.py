"""Run plain PyTorch code on example tensors, and write down the operators that it calls."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate, map_arg
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from converters.graph.nodes import ARITHMETIC, aten
from converters.graph.spellings import SPELLINGS

# Shapes are static, so these give constants.
NEEDS_ONLY_A_SHAPE = (aten.full_like.default, aten.empty_like.default, aten._assert_tensor_metadata.default)


def outline(value: Any) -> Any:
    """Tensors of the same shapes and types that take no memory."""
    return map_aggregate(value, lambda x: x.new_zeros(()).expand(x.shape) if isinstance(x, Tensor) else x)


def _with_defaults(op: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[Any, ...]:
    positional = [argument for argument in op._schema.arguments if not argument.kwarg_only]
    return (*args, *(kwargs.pop(argument.name, argument.default_value) for argument in positional[len(args) :]))


class Recorder(TorchDispatchMode):
    """Adds a node for each operator on a followed tensor. All others simply run, which folds the constants."""

    def __init__(self, graph: fx.Graph, module: str | None = None) -> None:
        super().__init__()
        self.graph, self.module = graph, module
        self.nodes = WeakTensorKeyDictionary()

    def record(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call `function` with an example in place of each node, and give its result with nodes in place again."""
        with torch.inference_mode():  # where operators such as linear arrive whole
            args, kwargs = map_arg((args, kwargs), self._example)
            with self:
                return self._as_nodes(function(*args, **kwargs))

    def _example(self, node: fx.Node) -> Tensor:
        self.nodes[example := node.meta["val"].contiguous().clone()] = node
        return example

    def _as_nodes(self, value: Any) -> Any:
        return map_aggregate(value, lambda x: self.nodes.get(x) or x.detach() if isinstance(x, Tensor) else x)

    def _add(self, target: Any, args: tuple, kwargs: dict[str, Any], result: Any) -> None:
        node = self.graph.call_function(target, args, kwargs)
        node.meta = {"val": outline(result), "module": self.module}
        if isinstance(result, Tensor):
            self.nodes[result] = node
        else:
            for index, part in enumerate(result):
                self._add(operator.getitem, (node, index), {}, part)

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        args = _with_defaults(op, args, kwargs)
        recorded_args, recorded_kwargs = self._as_nodes((args, kwargs))
        inputs: list[fx.Node] = []
        map_arg((recorded_args, recorded_kwargs), inputs.append)
        # Folding a quantized weight would make it float again.
        if op in NEEDS_ONLY_A_SHAPE or not (inputs or op.namespace == "quantized_decomposed"):
            return op(*args, **kwargs)
        if op in SPELLINGS:
            with self:
                if (result := SPELLINGS[op](*args, **kwargs)) is not NotImplemented:
                    return result
        result = op(*args, **kwargs)
        if op in ARITHMETIC and result.is_floating_point():
            recorded_args = tuple(x if isinstance(x, fx.Node) else _like(x, result) for x in recorded_args)
        self._add(op, recorded_args, recorded_kwargs, result)
        return result


def _like(constant: Tensor | float, result: Tensor) -> Tensor:
    """With the result's type and number of axes, so that its own axes mean the same as the result's."""
    constant = torch.as_tensor(constant, dtype=result.dtype)
    return constant.reshape((1,) * (result.ndim - constant.ndim) + constant.shape)
