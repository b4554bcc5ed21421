"""Swap modules in a copy of a model."""

import copy
from collections.abc import Callable
from typing import TypeVar, cast

from torch import nn

Model = TypeVar("Model", bound=nn.Module)
Part = TypeVar("Part", bound=nn.Module)


def replace_modules(model: Model, kind: type[Part], substitute: Callable[[Part], nn.Module]) -> Model:
    """A copy of `model` in which each module of `kind` has given way to `substitute(module)`, innermost first."""

    def visit(module: nn.Module) -> nn.Module:
        for name, child in module.named_children():
            setattr(module, name, visit(child))
        return substitute(module).train(module.training) if isinstance(module, kind) else module

    return cast(Model, visit(copy.deepcopy(model)))
