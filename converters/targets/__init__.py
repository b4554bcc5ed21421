"""One file a format. A target is a list of rewrites, a quantization recipe and a lowering call."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from torch import nn

from converters.quantization.layers import Recipe
from converters.rewrites import Rewrite
from converters.rewrites.activations import leaky_relu_for_prelu, mish_without_softplus
from converters.rewrites.convolutions import fold_batch_norms, shuffle_last
from converters.rewrites.norms import fold_norm_weights, std_norm_by_means
from converters.rewrites.resampling import fold_spline, resize_by_matrices
from converters.rewrites.training import drop_training_parts
from edge.contract import Metadata
from edge.errors import InputError
from edge.models.layers.rirb import reparameterize
from edge.outputs import ARTIFACT_SUFFIXES
from edge.runtimes import missing_coreml

# What helps on every runtime.
COMMON_REWRITES: list[Rewrite] = [
    reparameterize,
    drop_training_parts,
    fold_batch_norms,
    leaky_relu_for_prelu,
    mish_without_softplus,
    shuffle_last,
    resize_by_matrices,
    fold_spline,
    fold_norm_weights,
    std_norm_by_means,
]


@dataclass(frozen=True)
class Lowering:
    """What ExecuTorch's lowering left outside XNNPACK. The other formats have no such split."""

    delegated_share: float | None = None  # of the operators that one image runs
    portable_operators: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Target:
    name: str
    rewrites: list[Rewrite]
    recipe: Recipe
    lower: Callable[[nn.Module, Metadata, Path], Lowering]
    packages: tuple[str, ...]  # whose versions go into the artifact

    @property
    def suffix(self) -> str:
        return ARTIFACT_SUFFIXES[self.name]


def target_named(name: str) -> Target:
    if name == "coreml" and (reason := missing_coreml()):
        raise InputError(reason)
    return import_module(f"converters.targets.{name}").TARGET
