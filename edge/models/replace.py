"""Swap modules in a copy of a model."""

import copy
from collections.abc import Callable
from typing import cast

from torch import nn


def replace_modules[Model: nn.Module, Part: nn.Module](
    model: Model, kind: type[Part], substitute: Callable[[Part], nn.Module]
) -> Model:
    """A copy of `model` in which each module of `kind` has given way to `substitute(module)`, innermost first."""

    def visit(module: nn.Module) -> nn.Module:
        for name, child in module.named_children():
            setattr(module, name, visit(child))
        return substitute(module).train(module.training) if isinstance(module, kind) else module

    return cast(Model, visit(copy.deepcopy(model)))
