"""Build and combine plain layers."""

from torch import Tensor, nn


def linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight.detach().contiguous())
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach().contiguous())
    return layer


def composed(first: nn.Linear, second: nn.Linear) -> nn.Linear:
    """One layer that does what `first` and then `second` do."""
    return linear(second.weight @ first.weight, second(first.bias))


def as_linear(module: nn.Module) -> nn.Linear:
    """For members of a ModuleList or Sequential, whose type is not known statically."""
    assert isinstance(module, nn.Linear)
    return module


def scaled(module: nn.Module, factor: float) -> nn.Linear:
    return linear(as_linear(module).weight * factor, as_linear(module).bias * factor)
