"""Exact rewrites. Each returns a copy of a model that computes the same outputs, in a form that deploys better."""

from collections.abc import Callable, Iterable

from torch import nn

Rewrite = Callable[[nn.Module], nn.Module]


def apply_rewrites(model: nn.Module, rewrites: Iterable[Rewrite]) -> nn.Module:
    for rewrite in rewrites:
        model = rewrite(model)
    return model.requires_grad_(False)
