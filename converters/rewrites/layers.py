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
